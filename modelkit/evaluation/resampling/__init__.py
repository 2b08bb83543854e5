"""Building a model again on other rows, with every choice made afresh: cross-validation and the bootstrap."""
