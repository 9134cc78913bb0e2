"""Writing perfgate's own files."""

import contextlib
import os
import secrets
import shutil
from pathlib import Path


def write_atomically(path: Path, data: bytes) -> None:
    """A reader sees the old contents or the new, never half of them."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists() and not path.is_file():  # A device or a pipe, such as /dev/stdout, must not be replaced.
        path.write_bytes(data)
        return
    path = path.resolve()
    draft = path.with_name(f".perfgate-{secrets.token_hex(6)}.tmp")
    try:
        draft.write_bytes(data)
        if path.exists():
            shutil.copymode(path, draft)
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def hide_from_git(folder: Path) -> None:
    """CI often puts TMPDIR or the cache inside the checkout, where it would count as uncommitted work."""
    with contextlib.suppress(OSError):
        if not (folder / ".gitignore").exists():
            write_atomically(folder / ".gitignore", b"*\n")
