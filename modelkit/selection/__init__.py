"""Choosing terms: searches, and the scorers through which they see a model family."""
