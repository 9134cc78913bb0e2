import pytest
from sides import contents, fingerprint, span_of

from perfgate.repo.repository import open_repository
from projects import Project

OLD = {"lib/h": "1", "lib/inner/i": "1"}
NEW = {"lib/h": "2", "lib/inner/i": "2"}


@pytest.fixture
def pinned(project, tmp_path):
    """Two commits, which pin different commits of lib and of lib/inner."""
    for name, file in (("inner", "i"), ("lib", "h")):
        upstream = Project(tmp_path / name)
        if name == "lib":
            upstream.git("submodule", "add", tmp_path / "inner", "inner")
        upstream.commit({file: "1"})
    project.git("submodule", "add", "--name", "a.library", tmp_path / "lib", "lib")
    project.git("submodule", "update", "--init", "--recursive")
    project.commit()
    Project(project.path / "lib/inner").commit({"i": "2"})
    Project(project.path / "lib").commit({"h": "2"})
    project.commit()
    return project


def test_each_side_has_its_own_pins_and_the_checkout_is_untouched(pinned):
    pinned.git("config", "submodule.recurse", "true")
    before = fingerprint(pinned.path)
    assert contents(pinned.path, "HEAD~", "HEAD") == contents(pinned.path, "HEAD~") == (OLD, NEW)
    assert not span_of(pinned.path).head.dirty
    assert fingerprint(pinned.path) == before


def test_uncommitted_work_in_a_submodule_counts(pinned):
    pinned.git("config", "submodule.a.library.ignore", "all")
    pinned.write({"lib/inner/i": "3", "lib/new": "3"})
    assert contents(pinned.path) == (NEW, NEW | {"lib/inner/i": "3", "lib/new": "3"})
    assert span_of(pinned.path).head.dirty


def test_a_moved_submodule(pinned):
    pinned.git("mv", "lib", "moved")
    pinned.write({"moved/h": "3"})
    with open_repository(pinned.path) as repository:
        assert repository.tree(pinned.git("rev-parse", "HEAD~")).read("lib/inner/i") == b"1"
        assert repository.working_tree().read("moved/h") == b"3"


def test_a_submodule_that_is_not_checked_out_is_read_from_the_store(pinned, tmp_path):
    pinned.git("worktree", "add", tmp_path / "linked")
    assert contents(tmp_path / "linked", "HEAD~") == (OLD, NEW)
    pinned.git("submodule", "deinit", "--force", "--all")
    assert contents(pinned.path, "HEAD~") == (OLD, NEW)


def test_a_submodule_that_was_never_fetched_is_known_to_be_missing(pinned, tmp_path):
    pinned.git("clone", ".", tmp_path / "clone")
    span = span_of(tmp_path / "clone", "HEAD~")
    assert span.base_tree.missing == {"lib": pinned.git("rev-parse", "HEAD~:lib")}
    assert span.head_tree.missing == {"lib": pinned.git("rev-parse", "HEAD:lib")}
    assert span.head_tree.may_hold("lib/h")
    assert not span.head_tree.may_hold("library/h")
