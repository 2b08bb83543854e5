"""What every layer shares: errors, the result protocol and its display."""
