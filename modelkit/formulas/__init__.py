"""From formula text to columns of numbers. The only home of patsy."""
