"""One repository's objects: reading them, snapshotting uncommitted work, and writing a tree to disk."""

import contextlib
import os
import shutil
import threading
from pathlib import Path
from typing import Any

from perfgate.errors import PerfgateError
from perfgate.repo.command import Git
from perfgate.system.scratch import Scratch


class Store:
    def __init__(self, git_dir: Path, work_tree: Path | None, scratch: Scratch) -> None:
        self.git_dir, self.work_tree, self._scratch = git_dir, work_tree, scratch
        place = work_tree or scratch.folder("bare")
        self.git = Git(place, {"GIT_DIR": str(git_dir), "GIT_WORK_TREE": str(place), **scratch.mark})
        """Acts on the repository itself."""
        self.common_dir = Path(self.git.text("rev-parse", "--path-format=absolute", "--git-common-dir"))
        self._private = scratch.folder("objects")
        (self._private / "info").mkdir()
        (self._private / "info/alternates").write_bytes(os.fsencode(self.common_dir / "objects") + b"\n")
        self._snapshots = False
        self._reader: Any = None
        self._lock = threading.Lock()

    @property
    def objects(self) -> Git:
        """Also sees the objects of a snapshot, which live in scratch space and not in the user's repository."""
        return self.git.using(GIT_OBJECT_DIRECTORY=str(self._private)) if self._snapshots else self.git

    def commit(self, revision: str) -> str | None:
        # Two steps, since a suffix would become part of a revision such as ":/message".
        found = self.git.attempt("rev-parse", "--verify", "--quiet", "--end-of-options", revision)
        if not found or not found.isalnum():
            return None
        return self.git.attempt("rev-parse", "--verify", "--quiet", f"{found}^{{commit}}")

    def read(self, blob: str) -> bytes:
        with self._lock:
            self._reader = self._reader or self.objects.start("cat-file", "--batch")
            process = self._reader.proc
            process.stdin.write(f"{blob}\n".encode())
            process.stdin.flush()
            header = process.stdout.readline().split()
            if len(header) != 3:
                raise PerfgateError(f"git cannot read object {blob} in {self.git_dir}; fetch it, or run git fsck")
            return bytes(process.stdout.read(int(header[2]) + 1)[:-1])

    def snapshot(self) -> str:
        """The tree that `git add -A` would commit."""
        self.close()
        self._snapshots = True
        index = self._scratch.folder("index") / "index"
        # Starting from the real index keeps force-added and sparse entries. Its time stamp lets git notice an edit
        # made in the same instant as the last `git add`.
        with contextlib.suppress(FileNotFoundError):
            shutil.copy2(self.git_dir / "index", index)
        git = self.objects.using(GIT_INDEX_FILE=str(index))
        # An assume-unchanged mark would hide an edit from the gate.
        assumed = [entry[2:] for entry in git.fields("ls-files", "-v", "-z") if entry[0] == "h"]
        if assumed:
            git.run("update-index", "--no-assume-unchanged", "-z", "--stdin", stdin=os.fsencode("\0".join(assumed)))
        git.run("add", "--all", config=["core.safecrlf=false", "advice.addEmbeddedRepo=false"])
        return git.text("write-tree")

    def check_out(self, tree: str, destination: Path) -> None:
        """Unlike `git archive` or `git worktree`, this ignores export and sparse settings and fires no hook."""
        destination.mkdir(parents=True, exist_ok=True)
        index = self._scratch.folder("index") / "index"
        git = self.objects.using(destination, GIT_WORK_TREE=str(destination), GIT_INDEX_FILE=str(index))
        # With submodule.recurse set, git would otherwise repoint the user's submodules at the destination.
        git.run("read-tree", "--reset", "-u", "--no-recurse-submodules", tree, config=["core.sparseCheckout=false"])

    def close(self) -> None:
        if self._reader is not None:
            with contextlib.suppress(OSError, ValueError):
                self._reader.proc.kill()
                self._reader.proc.communicate()
            self._reader = None
