"""The commands that a reader of the report is likely to want next."""

import math
import re
import shlex
from collections.abc import Iterator, Sequence

from perfgate.baselines import pins
from perfgate.gate.options import Options
from perfgate.gate.pairs import Pair
from perfgate.repo.revisions import WORKING_TREE, Span
from perfgate.results import FAILED, PASSED, Note, Row, by_kernel

REASON = "WHY"
_NEW_WORKLOAD = {"mismatch", "unwritten", "input-changed", "out-of-bounds"}


def next_steps(rows: Sequence[Row], pairs: list[Pair]) -> Iterator[Note]:
    gains, own = [], by_kernel(rows)
    for pair in pairs:
        mine = own[pair.name]
        blocking = [row for row in mine if row.exit_code != PASSED]
        yield from _accept(pair, blocking)
        yield from _stranded(pair)
        if not blocking and not pair.moves_pin and any(row.verdict == "faster" for row in mine):
            gains += ["-k", pair.name]
    if gains and all(row.exit_code == PASSED for row in rows):
        yield _command("record", "to lock in the speed-up", shlex.join(["perfgate", "baseline", "record", *gains]))


def reproductions(rows: Sequence[Row], command: list[str], span: Span, options: Options) -> Iterator[Note]:
    """For each kernel that fails, a command that runs just its failing cases."""
    words = ["perfgate", *command, *_sides(span), *(["--exact"] if command == ["compare"] else [])]
    words += ["--seed", str(options.seed)]
    fetch = f"git fetch origin {span.head.commit} && " if span.head_is_remote else ""
    for name in ("threshold", "timeout", "arch", "gpu", "warmup", "repeat"):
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
        purpose = f"to reproduce {kernel}" + f" ({legend})" * bool(legend)
        yield _command("reproduce", purpose, fetch + shlex.join([*words, "-k", kernel, *cases]))


def _command(code: str, purpose: str, command: str) -> Note:
    return Note(code, f"{purpose}: {command}", command=command)


def _sides(span: Span) -> list[str]:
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
    excusable = _NEW_WORKLOAD if not pair.same_workload else set() if pair.head.spec.reference else {"mismatch"}
    redeclared = codes & excusable or ("derived" in codes and not pair.same_workload)
    extreme = "mismatch" in codes and any((row.case or "").startswith("inputs=") for row in blocking)
    if pair.base and not pair.new_outputs and (redeclared or "incomparable" in codes or extreme):
        flags.append("--outputs")
    if flags:
        name = pair.name
        words = [name, *flags, "--reason", REASON] if name[0] != "-" else [*flags, "--reason", REASON, "--", name]
        purpose = f"if {name} need not handle such inputs" if extreme else f"if the change to {name} is deliberate"
        yield _command("accept", purpose, shlex.join(["perfgate", "accept", *words]))


def _stranded(pair: Pair) -> Iterator[Note]:
    base, head = pair.base, pair.head
    if base and pins.contents(base.tree, base.name) and not pins.contents(head.tree, head.name):
        old, new = pins.folder_of(base.name), pins.folder_of(head.name)
        remedy = f"move {old} to {new}" if pins.contents(head.tree, base.name) else f"{old} was deleted"
        yield Note("baseline-lost", f"{head.name} loses its baseline, so creep will go unseen; {remedy}")
