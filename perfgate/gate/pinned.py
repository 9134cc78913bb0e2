"""A kernel as its baseline pins it, and what to say when that version cannot be raced."""

from collections.abc import Iterator

import msgspec

from perfgate.baselines import stored
from perfgate.errors import UnmeasurableError, UsageError
from perfgate.gate import catalog
from perfgate.gate.catalog import Version
from perfgate.gate.pairs import Pair
from perfgate.repo.repository import Repository
from perfgate.results import Machine, Note, Row

UNAVAILABLE = "pin-unavailable"


def version_at(repository: Repository, pin: str, kernel: Version) -> Version:
    tree = repository.tree(pin)
    found = catalog.discover(tree, catalog.settings_or_defaults(tree), kernel.settings.kernels)
    version = found.get(kernel.name) or next((each for each in found.values() if each.folder == kernel.folder), None)
    if version is None:
        raise UnmeasurableError(f"{pin[:7]} has no kernel {kernel.name}")
    if version.problem:
        raise UnmeasurableError(str(version.problem))
    return version


def unavailable(pair: Pair, pin: str | None, reason: str, timed: list[Row], machine: Machine) -> Row:
    """`timed` are this run's rows for the kernel, to set against the stored times."""
    text = f"the baseline could not be raced, so creep is unmeasured: {reason}; perfgate baseline record pins it anew"
    row = pair.row("unmeasured", Note(UNAVAILABLE, text), *_advisory(pair, timed, machine))
    return msgspec.structs.replace(row, pin=pin)


def is_unavailable(row: Row) -> bool:
    return any(note.code == UNAVAILABLE for note in row.notes)


def fingerprint(machine: Machine, version: Version) -> Machine:
    """Only what the kernel ran on: a CPU kernel's baseline does not depend on the GPU beside it."""
    return machine if version.spec.on_gpu else Machine(machine.cpu, machine.cpu)


def _advisory(pair: Pair, timed: list[Row], machine: Machine) -> Iterator[Note]:
    holder = pair.base or pair.head
    machine = fingerprint(machine, pair.head)
    path = stored.path_of(holder.name, machine)
    if (data := holder.tree.read(path)) is None:
        yield Note("advisory", f"no times are stored for {machine.name} to compare with instead")
        return
    try:
        cases = stored.parse(data, path).cases.values()
    except UsageError as error:
        yield Note("advisory", str(error))
        return
    changes = []
    for row in timed:
        medians = {each.clock: each.head_median_ns for each in row.clocks}
        medians |= {row.clock: row.head.median_ns} if row.clock and row.head else {}
        for case in cases:
            if case.values.items() <= row.values.items() and case.clock in medians and case.median_ns:
                changes.append(f"{row.case} {medians[case.clock] / case.median_ns - 1:+.1%}")
                break
    if changes:
        text = f"against the times stored in {path}: {', '.join(changes)} (advisory: separate runs can differ widely)"
        yield Note("advisory", text)
