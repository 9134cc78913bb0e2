"""Questions about the commits before one."""

import re

from perfgate.repo.repository import Repository


def last_change(repository: Repository, commit: str, folder: str) -> str | None:
    """The newest first-parent commit that changed a file directly inside the folder."""
    pattern = ":(top,glob)" + re.sub(r"([][*?\\])", r"\\\1", folder) + "/*"
    git = repository.git.using(GIT_LITERAL_PATHSPECS="0")
    return git.text("rev-list", "--max-count=1", "--first-parent", commit, "--", pattern) or None


def is_cut_off(repository: Repository, commit: str) -> bool:
    """Whether a shallow clone lacks the commit's parents, which makes it seem to add every file."""
    header = repository.git.run("cat-file", "commit", commit).partition(b"\n\n")[0]
    return b"\nparent " in header and repository.store.commit(f"{commit}^") is None
