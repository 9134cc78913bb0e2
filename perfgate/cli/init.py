"""perfgate init"""

import os
from pathlib import Path

import click

from perfgate.cli import templates
from perfgate.cli.templates import action as actions
from perfgate.errors import UsageError
from perfgate.gate import catalog
from perfgate.repo.repository import Repository, open_repository
from perfgate.repo.revisions import default_branch
from perfgate.report.table import plain
from perfgate.spec.settings import load_settings
from perfgate.system.files import write_atomically

_ABOUT_GPUS = """\
The gate needs a self-hosted runner with the label gpu. It runs the pull request's code there and is no sandbox:
if this repository can be forked, first require approval for workflows from all external contributors."""


@click.command("init")
@click.option("--hook", is_flag=True, help="Install the pre-push hook.")
@click.option("--github", is_flag=True, help="Write the workflows of the pull request check.")
@click.option(
    "--action",
    metavar="OWNER/REPO@COMMIT",
    help="The copy of perfgate on GitHub that the workflows use. [default: the one you installed]",
)
def command(hook: bool, github: bool, action: str | None) -> None:
    """Set up the gate in this repository.

    It never overwrites a workflow, and is safe to run again.
    """
    if not (hook or github):
        raise UsageError(
            "say what to set up: --hook for the pre-push hook, --github for the pull request check, or both"
        )
    if action is not None and not github:
        raise UsageError("--action only applies to the workflows; add --github")
    if github:
        with open_repository() as repository:
            _write_workflows(repository, action)
    if hook:
        from perfgate.cli.hook import install_here

        install_here()


def _write_workflows(repository: Repository, action: str | None) -> None:
    root, runner = repository.root, _runner(repository)
    action = actions.installed() if action is None else actions.checked(action)
    files = {root / name: text for name, text in templates.workflows(action, _branch(repository), runner).items()}
    missing = [path for path in files if not os.path.lexists(path)]
    if differing := [_shown(path) for path in files if path not in missing and not _holds(path, files[path])]:
        raise UsageError(
            f"nothing was changed, because init would overwrite {' and '.join(differing)}; "
            "keep your version, or move it away and run this again"
        )
    for path, text in files.items():
        if path in missing:
            write_atomically(path, text.encode())
        click.echo(f"Wrote {_shown(path)}" if path in missing else f"{_shown(path)} is up to date")
    if missing:
        click.echo(f"They use {action}. Commit them, and make perfgate a required check.")
        if runner == templates.GPU_RUNNER:
            click.echo(_ABOUT_GPUS)


def _runner(repository: Repository) -> str:
    """One job gates every kernel, so that none that is added later can fall between two jobs' patterns."""
    tree = repository.working_tree()
    settings = load_settings(tree.read)
    if not (kernels := catalog.discover(tree, settings)):
        raise UsageError(
            f"there is no kernel.toml below {settings.kernels}/; add a kernel first: it decides the runner"
        )
    return templates.GPU_RUNNER if any(each.spec.on_gpu for each in kernels.values()) else templates.HOSTED_RUNNER


def _branch(repository: Repository) -> str:
    name = default_branch(repository) or repository.git.attempt("symbolic-ref", "--quiet", "--short", "HEAD")
    return (name or "main").removeprefix("origin/")


def _holds(path: Path, text: str) -> bool:
    """git may have converted the line endings."""
    return path.is_file() and path.read_bytes().splitlines() == text.encode().splitlines()


def _shown(path: Path) -> str:
    return plain(os.path.relpath(path))
