"""Curves fitted by least squares, interpolants, and their comparison."""
