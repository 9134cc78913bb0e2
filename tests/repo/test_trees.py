import os
import subprocess
import tempfile

import pytest
from sides import contents, fingerprint, span_of

from perfgate.demo import authoring
from perfgate.errors import PerfgateError, UsageError
from perfgate.repo.command import GitError
from perfgate.repo.repository import open_repository
from projects import Project

EDITED = ({"k/a": "1", "top": "1"}, {"k/a": "2", "top": "1"})


def edit(project):
    project.commit(EDITED[0])
    project.write(EDITED[1])


def test_the_working_tree_is_what_is_on_disk_and_not_ignored(project):
    project.commit({".gitignore": "*.o\n", "edited": "1", "deleted": "1", "staged": "1"})
    assert not span_of(project.path).head.dirty
    project.write({"staged": "2", "forced.o": "2", "intended": "2"})
    project.git("add", "--force", "staged", "forced.o")
    project.git("add", "--intent-to-add", "intended")
    project.write({"edited": "2", "deleted": None, "staged": "3", "new/untracked": "2", "ignored.o": "2"})
    base, head = contents(project.path)
    assert base == {"edited": "1", "deleted": "1", "staged": "1"}
    assert head == {"edited": "2", "staged": "3", "forced.o": "2", "intended": "2", "new/untracked": "2"}
    assert span_of(project.path).head.dirty
    assert not span_of(project.path, "main", "HEAD").head.dirty


@pytest.mark.parametrize("marks", ["assume-unchanged", "skip-worktree", "assume-unchanged skip-worktree"])
def test_no_mark_in_the_index_hides_an_edit(project, marks):
    edit(project)
    for mark in marks.split():
        project.git("update-index", f"--{mark}", "k/a")
    assert contents(project.path) == EDITED


def test_a_conflict_is_read_as_it_stands(project):
    project.commit({"a": "1"})
    project.git("branch", "other")
    project.commit({"a": "2"})
    project.git("switch", "other")
    project.commit({"a": "3"})
    assert subprocess.run(["git", "merge", "main"], cwd=project.path, capture_output=True).returncode == 1
    project.write({"a": "4"})
    assert contents(project.path) == ({"a": "2"}, {"a": "4"})


def test_an_empty_repository_nearby_is_no_obstacle(project):
    edit(project)
    Project(project.path / "k/[new]")
    assert contents(project.path) == EDITED


def test_scratch_space_inside_the_checkout_is_not_uncommitted_work(project, monkeypatch):
    project.commit({"a": "1"})
    monkeypatch.setattr(tempfile, "tempdir", str(project.path))
    assert not span_of(project.path).head.dirty


def test_sha256(tmp_path):
    project = Project(tmp_path, "--object-format=sha256")
    edit(project)
    assert contents(project.path) == EDITED
    assert len(span_of(project.path).base.commit) == 64


def test_a_subfolder_and_a_linked_worktree_also_under_a_hook(project, tmp_path, monkeypatch):
    project.commit(EDITED[0])
    project.git("worktree", "add", tmp_path / "linked")
    linked = Project(tmp_path / "linked")
    linked.write(EDITED[1])
    git_dir = linked.git("rev-parse", "--absolute-git-dir")
    monkeypatch.chdir(linked.path / "k")
    assert contents(None) == EDITED
    monkeypatch.setenv("GIT_DIR", git_dir)
    assert contents(None) == EDITED


def test_inherited_variables_neither_mislead_nor_get_written_through(project, tmp_path, monkeypatch):
    edit(project)
    other = Project(tmp_path / "other")
    other.commit({"other": "1"})
    before = fingerprint(tmp_path)
    monkeypatch.chdir(other.path)
    for name, value in {"GIT_DIR": ".git", "GIT_INDEX_FILE": ".git/index", "GIT_WORK_TREE": "."}.items():
        monkeypatch.setenv(name, str(other.path / value))
    assert contents(project.path) == EDITED
    monkeypatch.setenv("GIT_DIR", ".git")
    assert contents(None) == ({"other": "1"},) * 2
    assert fingerprint(tmp_path) == before


def test_a_bare_repository_compares_commits(project, tmp_path):
    edit(project)
    project.commit()
    project.git("clone", "--bare", ".", tmp_path / "bare")
    assert contents(tmp_path / "bare", "main~", "main") == EDITED
    with pytest.raises(UsageError, match="name two commits"):
        span_of(tmp_path / "bare")


@pytest.mark.parametrize("option", ["--no-cone", "--cone", "--sparse-index"])
def test_a_sparse_checkout_gives_whole_trees(project, option):
    whole = {"k/a": "1", "away/b": "1", "far/c": "1"}
    project.commit(whole)
    project.git("sparse-checkout", "set", option, "k")
    assert not (project.path / "away").exists()
    changes = {"k/a": "2", "far/c": "2", "beyond/d": "2"}
    project.write(changes)
    before = fingerprint(project.path)
    assert contents(project.path) == (whole, whole | changes)
    assert fingerprint(project.path) == before


def test_export_attributes_do_not_apply(project):
    project.commit({".gitattributes": "a export-ignore\nb export-subst\n", "a": "1", "b": "$Format:%H$"})
    assert contents(project.path) == ({"a": "1", "b": "$Format:%H$"},) * 2


def test_odd_names(tmp_path):
    project = Project(tmp_path / "a b:(c) $HOME 核")
    names = ["a b (1).c", "核/函数", "-rf", ":(top)*", 'q"\\', "tab\tline\n", os.fsdecode(b"caf\xe9"), "$HOME"]
    project.commit(dict.fromkeys(names, "1"))
    project.git("--literal-pathspecs", "update-index", "--assume-unchanged", "--", *names)
    project.write(dict.fromkeys(names, "2"))
    assert contents(project.path) == (dict.fromkeys(names, "1"), dict.fromkeys(names, "2"))


def test_links_are_followed_as_the_file_system_would(project):
    project.write({"real/deep/a": "deep", "real/b": "real", "b": "top"})
    links = {"dir": "real/deep", "file": "dir/a", "loop": "loop", "out": "../b", "absolute": "/absent/b"}
    for name, target in links.items():
        (project.path / name).symlink_to(target)
    commit = project.commit()
    project.git("config", "core.symlinks", "false")
    with open_repository(project.path) as repository:
        tree = repository.tree(commit)
        assert [tree.read(path) for path in ("file", "dir/a", "dir/../b")] == [b"deep", b"deep", b"real"]
        assert [tree.read(path) for path in ("loop", "out", "absolute", "real")] == [None] * 4
        assert tree.is_folder("dir") is True
        assert tree.is_folder("file") is False
        assert tree.names_in("real") == ["b"]
        assert {name: os.readlink(tree.checkout() / name) for name in links} == links


def test_renames_include_uncommitted_moves(project):
    text = "".join(f"line {number}\n" for number in range(20))
    commit = project.commit({"old/a b": text, "gone": "unlike"})
    project.write({"old/a b": None, "gone": None, "new/核": text + "more\n"})
    with open_repository(project.path) as repository:
        assert repository.renames(repository.tree(commit), repository.working_tree()) == {"old/a b": "new/核"}


def test_only_small_files_are_remembered_between_reads(project):
    commit = project.commit({"small": "1", "large": "2" * 100_000})
    with open_repository(project.path) as repository:
        tree = repository.tree(commit)
        assert (tree.read("small"), tree.read("large")) == (b"1", b"2" * 100_000)
        repository.store.close()
        for blob in map(tree.blob, ("small", "large")):
            (project.path / ".git/objects" / blob[:2] / blob[2:]).unlink()
        assert tree.read("small") == b"1"
        with pytest.raises(PerfgateError, match="git cannot read object"):
            tree.read("large")


def test_the_repository_is_untouched(project, tmp_path):
    edit(project)
    project.git("update-index", "--split-index", "--untracked-cache")
    hooks = ("post-checkout", "post-index-change", "reference-transaction", "pre-auto-gc", "fsmonitor")
    for hook in hooks:
        project.write({f".git/hooks/{hook}": f"#!/bin/sh\ntouch '{tmp_path}/{hook}'\n"})
        (project.path / ".git/hooks" / hook).chmod(0o755)
    for name, value in {"fsmonitor": project.path / ".git/hooks/fsmonitor", "splitIndex": "true"}.items():
        project.git("config", f"core.{name}", value)
    project.write({".git/index.lock": ""})
    before = fingerprint(tmp_path)
    assert contents(project.path) == EDITED
    assert fingerprint(tmp_path) == before


def test_authoring_needs_no_identity(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    authoring.create(tmp_path)
    for text in "12":
        (tmp_path / "a").write_text(text)
        authoring.commit_all(tmp_path, "Change a")
        authoring.branch(tmp_path, f"after-{text}")
    assert contents(tmp_path, "main", "HEAD") == ({"a": "1"}, {"a": "2"})


def test_a_commit_that_could_not_be_listed_is_not_taken_for_an_empty_one(project):
    project.commit({"a": "1"})
    with open_repository(project.path) as repository:
        for _ in range(2):
            with pytest.raises(GitError):
                repository.tree("1" * 40)
