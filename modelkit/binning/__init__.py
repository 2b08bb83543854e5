"""Weight-of-evidence bins, found from counts alone."""
