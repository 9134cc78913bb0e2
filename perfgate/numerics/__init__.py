"""Arrays to a mismatch. No input or output."""
