"""Samples to a verdict. No input or output."""
