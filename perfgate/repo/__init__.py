"""The only code that runs git. Nothing here changes the user's working files, index or refs.

Only `hook_files` touches their hooks, and only `fetching` adds to their objects.
"""
