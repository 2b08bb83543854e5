"""Judging fits on data, and against each other."""
