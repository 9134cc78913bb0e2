"""The method, from two revisions to a result."""
