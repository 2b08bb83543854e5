"""Validating, cutting off and monitoring a scorecard, all from counts."""
