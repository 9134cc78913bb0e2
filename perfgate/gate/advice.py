"""The commands that a reader of the report is likely to want next."""

import math
import re
import shlex
from collections.abc import Iterator, Sequence

from perfgate.baselines import pins
from perfgate.gate.options import Options
from perfgate.gate.pairs import Pair
from perfgate.repo.revisions import WORKING_TREE, Span
from perfgate.results import FAILED, PASSED, Note, Row

_NEW_WORKLOAD = {"mismatch", "unwritten", "input-changed", "out-of-bounds"}


def next_steps(rows: Sequence[Row], pairs: list[Pair]) -> Iterator[Note]:
    gains = []
    for pair in pairs:
        mine = [row for row in rows if row.kernel == pair.name]
        blocking = [row for row in mine if row.exit_code != PASSED]
        yield from _accept(pair, blocking)
        yield from _stranded(pair)
        if not blocking and not pair.moves_pin and any(row.verdict == "faster" for row in mine):
            gains += ["-k", pair.name]
    if gains:
        yield Note("record", f"to lock in the speed-up: {shlex.join(['perfgate', 'baseline', 'record', *gains])}")


def reproductions(rows: Sequence[Row], command: list[str], options: Options) -> Iterator[Note]:
    """For each kernel that fails, a command that runs just its failing cases. `command` names the two sides."""
    words = [*command, "--seed", str(options.seed)]
    for name in ("threshold", "timeout", "arch", "gpu"):
        words += [f"--{name}", str(value)] if (value := getattr(options, name)) else []
    words += [f"--{name}" for name in ("force", "sanitize") if getattr(options, name)]
    for kernel in dict.fromkeys(row.kernel for row in rows if row.exit_code == FAILED):
        failed = [row for row in rows if row.kernel == kernel and row.exit_code == FAILED]
        sizes = {re.sub(r" \(head('s workload)?\)$", "", row.case): row.values for row in failed if row.case}
        cases = [word for case in sizes for word in ("--case", case)] if all(row.case for row in failed) else []
        spelled = {
            case: ",".join(f"{name}={value}" for name, value in values.items()) for case, values in sizes.items()
        }
        legend = "; ".join(f"{case} has {text}" for case, text in spelled.items() if text not in (case, ""))
        text = f"to reproduce{f' ({legend})' if legend else ''}: {shlex.join([*words, '-k', kernel, *cases])}"
        yield Note("reproduce", text)


def sides(span: Span) -> list[str]:
    """The revisions, as arguments that will mean the same later."""
    head = [] if span.head.name == WORKING_TREE else [span.head.commit[:12]]
    # With no base, the only way to run a kernel is against itself.
    return [span.base.commit[:12], *head] if span.base.commit else [*head, *head, "--force"]


def _accept(pair: Pair, blocking: list[Row]) -> Iterator[Note]:
    flags = []
    if slow := [row for row in blocking if row.verdict == "slower" and row.interval]:
        # Room for the next measurement to differ a little.
        limit = max(1.15 * row.interval[1] + (row.threshold or 0) for row in slow if row.interval)
        flags += ["--up-to", f"{math.ceil(100 * limit)}%"]
    codes = {note.code for row in blocking for note in row.notes}
    # Failing an unchanged reference is a bug, whatever is accepted.
    redeclared = codes & (_NEW_WORKLOAD | {"derived"}) and not (pair.same_workload and pair.head.spec.reference)
    extreme = any((row.case or "").startswith("inputs=") for row in blocking)
    if pair.base and not pair.new_outputs and (redeclared or "incomparable" in codes or extreme):
        flags.append("--outputs")
    if flags:
        name = pair.name
        words = [name, *flags, "--reason", "WHY"] if name[0] != "-" else [*flags, "--reason", "WHY", "--", name]
        yield Note("accept", f"if the change to {name} is deliberate: {shlex.join(['perfgate', 'accept', *words])}")


def _stranded(pair: Pair) -> Iterator[Note]:
    base, head = pair.base, pair.head
    if base and pins.contents(base.tree, base.name) and not pins.contents(head.tree, head.name):
        old, new = pins.folder_of(base.name), pins.folder_of(head.name)
        remedy = f"move {old} to {new}" if pins.contents(head.tree, base.name) else f"{old} was deleted"
        yield Note("baseline-lost", f"{head.name} loses its baseline, so creep will go unseen; {remedy}")
