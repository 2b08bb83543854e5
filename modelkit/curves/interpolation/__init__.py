"""Curves and surfaces that pass through every point."""
