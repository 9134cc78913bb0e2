"""The only code that runs git. Nothing here changes the user's files, index, refs or hooks."""
