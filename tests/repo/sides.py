"""What the two sides of a comparison hold."""

import hashlib
import os

from perfgate.repo.repository import open_repository
from perfgate.repo.revisions import resolve


def span_of(path, base=None, head=None, exact=False):
    with open_repository(path) as repository:
        return resolve(repository, base, head, exact)


def contents(path, base=None, head=None):
    """Each side's files as checked out, which must also be what the tree reads without a checkout."""
    with open_repository(path) as repository:
        span = resolve(repository, base, head)
        return _checked_out(span.base_tree), _checked_out(span.head_tree)


def fingerprint(folder):
    return {
        path: (path.lstat().st_mode, hashlib.sha256(path.read_bytes()).digest() if path.is_file() else None)
        for path in folder.rglob("*")
    }


def _checked_out(tree):
    root = tree.checkout()
    files = {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*") if path.is_file()}
    assert files == {name: data for name in tree.files if (data := tree.read(name)) is not None}
    return {name: os.fsdecode(data) for name, data in files.items() if not os.path.basename(name).startswith(".git")}
