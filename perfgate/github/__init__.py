"""GitHub Actions: what an event asks to compare, and where the result is shown. Nothing here changes a verdict."""
