"""One repository's objects: reading them, snapshotting uncommitted work, and writing a tree to disk."""

import contextlib
import functools
import os
import shutil
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from perfgate.errors import PerfgateError
from perfgate.repo.command import Git, GitError
from perfgate.repo.token import ServerToken
from perfgate.system.scratch import Scratch

# With sparse checkout off, `git add` includes files outside the sparse patterns. Files that are absent from disk keep
# their skip-worktree bit, so they do not count as deleted.
_SNAPSHOT = ("core.sparseCheckout=false", "core.safecrlf=false", "core.looseCompression=0")
_CHECKOUT = ("core.sparseCheckout=false", "core.symlinks=true")
_LARGEST_REMEMBERED = 16 * 1024
_PARTIAL_CLONE_ADVICE = "this is a partial clone, so git must be able to fetch from its remote"
_LFS_ADVICE = "let Git LFS reach its server, or list the files that no kernel reads in lfs.fetchexclude"


class Store:
    def __init__(self, git_dir: Path, work_tree: Path | None, scratch: Scratch) -> None:
        self.git_dir, self.work_tree, self._scratch = git_dir, work_tree, scratch
        place = work_tree or scratch.folder("bare")
        self.git = Git(place, {"GIT_DIR": str(git_dir), "GIT_WORK_TREE": str(place), **scratch.mark})
        """Runs git on the user's repository. It does not see the objects of a snapshot."""
        self.common_dir = (place / self.git.text("rev-parse", "--git-common-dir")).resolve()
        self._snapshot_objects = self.private_objects()
        self._has_snapshot = False
        self._reader: Any = None
        self._small_blobs: dict[str, bytes] = {}
        self._lock = threading.Lock()
        self._credentials: dict[str, str] = {}

    @functools.cached_property
    def is_partial(self) -> bool:
        """Whether this is a partial clone, in which git fetches an object when a command first needs it."""
        return bool(self.git.attempt("config", "--get-regexp", r"^(remote\..*\.promisor|extensions\.partialclone)$"))

    def use_token(self, token: ServerToken) -> None:
        """A checkout may download Git LFS files. In a partial clone, any command may download objects."""
        self.close()
        self._credentials = token.environment(self.git)
        if self.is_partial:
            self.git = self.git.using(None, **self._credentials)

    @property
    def objects(self) -> Git:
        """Like `git`, but also sees a snapshot's objects, which are in scratch space."""
        return self.git.using(GIT_OBJECT_DIRECTORY=str(self._snapshot_objects)) if self._has_snapshot else self.git

    @property
    def object_folders(self) -> list[Path]:
        return [self.common_dir / "objects", *([self._snapshot_objects] if self._has_snapshot else [])]

    @functools.cached_property
    def tags(self) -> bytes:
        """In the format of a packed-refs file."""
        return self.git.run("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")

    def private_objects(self) -> Path:
        """A new object folder in scratch space, through which git still sees the repository's own objects."""
        folder = self._scratch.folder("objects")
        (folder / "info").mkdir()
        (folder / "info/alternates").write_bytes(os.fsencode(self.common_dir / "objects") + b"\n")
        return folder

    def has_commit(self, commit: str) -> bool:
        """Unlike `commit`, this never makes a partial clone fetch it, which would bring its whole history."""
        return self.git.using(GIT_ALLOW_PROTOCOL="").attempt("cat-file", "-e", f"{commit}^{{commit}}") is not None

    def commit(self, revision: str) -> str | None:
        """The id of the commit that the revision names, or None if it names none."""
        if revision.startswith("-"):  # Git would take it for an option.
            return None
        # This takes two steps, since a ^{commit} suffix would become part of a revision such as ":/message".
        found = self.git.attempt("rev-parse", "--verify", "--quiet", revision)
        if not found or not found.isalnum():
            return None
        return self.git.attempt("rev-parse", "--verify", "--quiet", f"{found}^{{commit}}")

    def read(self, blob: str) -> bytes:
        """Small files are remembered, since both sides read them several times and asking git is the main cost."""
        if blob in self._small_blobs:
            return self._small_blobs[blob]
        content = self._read_from_git(blob)
        if len(content) <= _LARGEST_REMEMBERED:
            self._small_blobs[blob] = content
        return content

    def _read_from_git(self, blob: str) -> bytes:
        with self._lock:
            self._reader = self._reader or self.objects.start("cat-file", "--batch")
            process = self._reader.proc
            process.stdin.write(f"{blob}\n".encode())
            process.stdin.flush()
            header = process.stdout.readline().split()
            if len(header) != 3:
                raise self._unreadable(blob)
            return bytes(process.stdout.read(int(header[2]) + 1)[:-1])

    def _unreadable(self, blob: str) -> PerfgateError:
        errors = self._stop_reader()
        if not self.is_partial:
            return PerfgateError(f"git cannot read object {blob} in {self.git_dir}; fetch it, or run git fsck")
        reason = GitError("cat-file", 1, errors).reason
        return PerfgateError(f"git cannot fetch object {blob[:7]}: {reason}; {_PARTIAL_CLONE_ADVICE}")

    def snapshot(self) -> str:
        """Writes the tree that `git add -A` would commit to scratch space, and returns its id."""
        self.close()
        self._has_snapshot = True
        index = self._scratch.folder("index") / "index"
        # Starting from the real index keeps force-added and sparse entries. Its time stamp lets git notice an edit
        # made in the same instant as the last `git add`.
        with contextlib.suppress(FileNotFoundError):
            shutil.copy2(self.git_dir / "index", index)
        git = self.objects.using(GIT_INDEX_FILE=str(index))
        _reveal_edits(git)
        paths = "\0".join([".", *(f":(exclude,literal){path}" for path in _unborn_repositories(git))])
        options = ("--all", "--pathspec-from-file=-", "--pathspec-file-nul")
        git.using(GIT_LITERAL_PATHSPECS="0").run("add", *options, config=_SNAPSHOT, stdin=os.fsencode(paths))
        return git.text("write-tree")

    def check_out(self, tree: str, destination: Path) -> None:
        """Unlike `git archive` or `git worktree`, this ignores export and sparse settings and fires no hook."""
        with self._checking_out(destination) as git:
            # With submodule.recurse set, git would otherwise repoint the user's submodules at the destination.
            git.run("read-tree", "--reset", "-u", "--no-recurse-submodules", tree, config=_CHECKOUT)

    def check_out_files(self, entries: Mapping[str, tuple[str, str]], wanted: list[str], destination: Path) -> None:
        """`entries` has the mode and blob of the wanted files, and of the .gitattributes files above them."""
        listing = "".join(f"{mode} {blob}\t{path}\0" for path, (mode, blob) in entries.items())
        with self._checking_out(destination) as git:
            git.run("update-index", "-z", "--index-info", config=_CHECKOUT, stdin=os.fsencode(listing))
            if self.is_partial:  # A diff fetches the missing files together, and checkout-index one at a time.
                empty_tree = git.text("hash-object", "-t", "tree", "--stdin")
                git.run("diff-index", "--cached", "--shortstat", empty_tree, "--", config=_CHECKOUT)
            names = os.fsencode("\0".join(wanted))
            git.run("checkout-index", "--force", "-z", "--stdin", config=_CHECKOUT, stdin=names)

    @contextlib.contextmanager
    def _checking_out(self, destination: Path) -> Iterator[Git]:
        """Yields a git whose working tree is `destination`, and adds the remedy to a download that fails."""
        destination.mkdir(parents=True, exist_ok=True)
        index = self._scratch.folder("index") / "index"
        env = {"GIT_WORK_TREE": str(destination), "GIT_INDEX_FILE": str(index), **self._credentials}
        try:
            yield self.objects.using(destination, **env)
        except GitError as error:
            if "git-lfs" in error.reason:
                error.args = (f"{error}; {_LFS_ADVICE}",)
            elif self.is_partial:
                error.args = (f"{error}; {_PARTIAL_CLONE_ADVICE}",)
            raise

    def close(self) -> None:
        self._stop_reader()

    def _stop_reader(self) -> bytes:
        """Returns what it wrote to standard error."""
        reader, self._reader = self._reader, None
        if reader is not None:
            with contextlib.suppress(OSError, ValueError):
                reader.proc.kill()
                return bytes(reader.proc.communicate()[1])
        return b""


def _reveal_edits(git: Git) -> None:
    """Clears the assume-unchanged and skip-worktree bits, since they would hide an edit from the gate."""
    assumed_unchanged, skipped = [], []
    listing = os.fsdecode(git.run("ls-files", "-v", "-z", config=_SNAPSHOT))
    for entry in listing.split("\0")[:-1]:
        # The tag is S for skip-worktree, and in lower case for assume-unchanged.
        tag, path = entry[0], entry[2:]
        if tag in "hs":
            assumed_unchanged.append(path)
        if tag in "Ss" and os.path.lexists(git.cwd / path):
            skipped.append(path)
    _update_index(git, "--no-assume-unchanged", assumed_unchanged)
    _update_index(git, "--no-skip-worktree", skipped)


def _update_index(git: Git, option: str, paths: list[str]) -> None:
    if paths:
        git.run("update-index", option, "-z", "--stdin", config=_SNAPSHOT, stdin=os.fsencode("\0".join(paths)))


def _unborn_repositories(git: Git) -> list[str]:
    """Untracked repositories with no commit, which make `git add` give up."""
    nested = (path for path in git.fields("ls-files", "--others", "--exclude-standard", "-z") if path.endswith("/"))
    return [path[:-1] for path in nested if not Git(git.cwd / path).attempt("rev-parse", "--verify", "HEAD")]
