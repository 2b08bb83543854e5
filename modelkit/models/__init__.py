"""Model families and their fitted results."""
