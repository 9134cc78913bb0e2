"""The causes that a note can report. Code decides by these, and never by a note's text, which is in messages.py."""

from collections.abc import Iterable
from enum import StrEnum

from perfgate.results import Note, Row


class Cause(StrEnum):
    """Each value is a note's `code` in the JSON format, so it can never be renamed or removed."""

    # Head or base does not build, crashes or hangs.
    BASE_BUILD = "base-build"
    BUILD = "build"
    CRASH = "crash"
    CUDA_ERROR = "cuda-error"
    EXCEPTION = "exception"
    HANG = "hang"
    LOAD = "load"
    STATUS = "status"
    TEST = "test"

    # Its outputs are wrong.
    INPUT_CHANGED = "input-changed"
    MISMATCH = "mismatch"
    OUT_OF_BOUNDS = "out-of-bounds"
    RETURNED = "returned"
    UNDEFINED = "undefined"
    UNSTABLE = "unstable"
    UNWRITTEN = "unwritten"
    WRITES_MORE = "writes-more"
    WRONG_WHEN_TIMED = "wrong-when-timed"

    # This machine cannot run it.
    ARCHS = "archs"
    KILLED = "killed"
    MEMORY = "memory"
    NO_CAPTURE = "no-capture"
    NO_CUPY = "no-cupy"
    NO_GPU = "no-gpu"
    NO_MODULE = "no-module"
    NO_SANITIZER = "no-sanitizer"
    NO_SHARING = "no-sharing"
    SUBMODULE = "submodule"
    TOOLCHAIN = "toolchain"

    # It could not be compared for another reason.
    BOTH_FAIL = "both-fail"
    BASE_UNSTABLE = "base-unstable"
    DECLARATION = "declaration"
    INCOMPARABLE = "incomparable"
    INTERNAL = "internal"
    INTERRUPTED = "interrupted"
    NO_CASE = "no-case"
    NOT_SELECTED = "not-selected"
    NOTHING_CHECKED = "nothing-checked"
    PIN_UNAVAILABLE = "pin-unavailable"
    REFERENCE = "reference"
    SELF_PACED = "self-paced"
    SHADOWED = "shadowed"
    WORKING_TREE_LEAK = "stray"
    UNCAPTURABLE = "uncapturable"
    WORKER = "worker"

    # What the check covered, and what it left out.
    BASE_REFERENCE = "base-reference"
    BASE_TOO = "base-too"
    BUILT = "built"
    CAPTURE = "capture"
    DERIVED = "derived"
    DERIVED_CUT = "derived-cut"
    HEAD_ONLY = "head-only"
    LESS_ACCURATE = "less-accurate"
    NARROWED = "narrowed"
    NO_REFERENCE = "no-reference"
    NOT_FINITE = "not-finite"
    OLD_REFERENCE = "old-reference"
    OUTPUTS_DIFFER = "outputs-differ"
    PARTLY_WRITTEN = "partly-written"
    RECOMPILES = "recompiles"
    REQUIRES = "requires"
    SAME_BINARY = "same-binary"
    SCRIPT_CHANGED = "script-changed"
    SKIPPED = "skipped"
    TIES = "ties"
    UNCHECKED = "unchecked"
    UNSUPPORTED = "unsupported"
    WAIVED = "waived"
    ZEROS_PASS = "zeros-pass"

    # How a time was measured and judged.
    SEPARATE_PROCESSES = "apart"
    BUDGET = "budget"
    CALL_TIME = "call-time"
    EVENTS = "events"
    LOCK_TIMEOUT = "no-turn"
    SHARED_GPU = "shared-gpu"
    SLOW_CALLS = "slow-calls"
    THROTTLED = "throttled"
    TOO_FEW = "too-few"
    UNCONFIRMED = "unconfirmed"

    # Peak memory.
    LARGER = "larger"
    NO_PEAK = "no-peak"

    # Why a row changed.
    ABOVE_ROOF = "above-roof"
    ACTIVITY = "activity"
    ALIGNMENT = "alignment"
    LAUNCH = "launch"
    NO_CEILINGS = "no-ceilings"
    RESOURCES = "resources"
    LIKELY_CAUSE = "cause"
    MACHINE_CODE = "machine-code"
    NO_CAUSE = "no-cause"
    NO_CLOCK = "no-clock"
    NO_COUNTERS = "no-counters"
    NO_MACHINE_CODE = "no-machine-code"
    PYTHON_TIME = "python-time"
    SANITIZER = "sanitizer"
    SANITIZER_CLEAN = "sanitizer-clean"
    SPILLS = "spills"
    TIME_SPLIT = "time-split"

    # Baselines and acceptances.
    ACCEPTED = "accepted"
    ADVISORY = "advisory"
    BASELINE_LOST = "baseline-lost"
    CREEP = "creep"
    DRIFT = "drift"
    NO_BASELINE = "no-baseline"
    OVER_ACCEPTED = "over-accepted"

    # What was compared, and where.
    BASE_GONE = "base-gone"
    BORROWED = "borrowed"
    CLUSTER = "cluster"
    DELETED = "deleted"
    LOCK_FILE = "lock-file"
    MACHINE = "machine"
    MEASURED_ELSEWHERE = "measured-elsewhere"
    MERGE_BASE = "merge-base"
    NO_BASE = "no-base"
    OLD_TABLE = "old-table"
    REMOVED = "removed"
    RENAMED = "renamed"
    SHARD = "shard"
    STOPPED = "stopped"
    UNMATCHED = "unmatched"

    # Commands to run next.
    ACCEPT = "accept"
    INIT = "init"
    RECORD = "record"
    REPRODUCE = "reproduce"
    RESUME = "resume"

    # `bench`.
    REFERENCE_CLOCK = "reference-clock"
    SHAPE = "shape"
    TIE = "tie"
    UNUSED = "unused"
    WINNER = "winner"

    # `history` and `bisect`.
    LIMIT = "limit"
    MERGE = "merge"
    NEW_CASES = "new-cases"
    NO_ANCHOR = "no-anchor"
    REMAINDER = "remainder"
    SHALLOW = "shallow"
    UNCHANGED = "unchanged"


BLAMES_MACHINE = (
    Cause.KILLED,
    Cause.MEMORY,
    Cause.NO_CAPTURE,
    Cause.NO_CUPY,
    Cause.NO_GPU,
    Cause.NO_MODULE,
    Cause.NO_SHARING,
    Cause.SUBMODULE,
    Cause.TOOLCHAIN,
)
"""Another machine could measure the row. Any other unmeasured row would be unmeasured everywhere."""

BLAMES_PERFGATE = (Cause.INTERNAL, Cause.WORKER)

_INFORMATIONAL = (
    Cause.BASE_REFERENCE,
    Cause.BUILT,
    Cause.CAPTURE,
    Cause.CLUSTER,
    Cause.DERIVED_CUT,
    Cause.LESS_ACCURATE,
    Cause.MACHINE,
    Cause.NARROWED,
    Cause.NO_REFERENCE,
    Cause.NOT_FINITE,
    Cause.PARTLY_WRITTEN,
    Cause.RECOMPILES,
    Cause.RENAMED,
    Cause.SCRIPT_CHANGED,
    Cause.TIES,
    Cause.UNCHECKED,
    Cause.UNSUPPORTED,
    Cause.UNUSED,
    Cause.WAIVED,
    Cause.ZEROS_PASS,
)
"""These can accompany any verdict, and explain none."""


def find(notes: Iterable[Note], *causes: Cause) -> Note | None:
    """Returns the first note that has one of the causes."""
    return next((note for note in notes if note.code in causes), None)


def has(row: Row, *causes: Cause) -> bool:
    return find(row.notes, *causes) is not None


def reason_for(row: Row) -> Note | None:
    """Returns the note that says why a row has no measured change, if one does."""
    return next((note for note in row.notes if note.code not in _INFORMATIONAL), None)
