"""Curves and surfaces that pass through every point, and the parts that fitted curves share with them."""
