"""Fitting on blocks of numbers, with no knowledge of names or formulas."""
