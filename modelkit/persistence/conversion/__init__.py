"""Between models and the schema: a `save_` and a `load_` function for each kind. Only this code knows both."""
