"""A result as people and programs read it. Nothing here decides anything."""
