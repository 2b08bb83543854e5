"""Curves fitted by least squares: the usual forms, any nonlinear formula, and their comparison."""
