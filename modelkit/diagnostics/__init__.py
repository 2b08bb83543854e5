"""Checks on the inputs before a fit, and on the fit after it."""
