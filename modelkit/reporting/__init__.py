"""Results, prose, tables and figures as one HTML page."""
