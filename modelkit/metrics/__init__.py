"""Measures of predictive quality, from counts and scores."""
