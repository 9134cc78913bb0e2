"""The wording of every note. Calling a message with its fields makes the note."""

from dataclasses import dataclass

import msgspec

from perfgate.causes import Cause
from perfgate.results import BufferFacts, Note, Side


@dataclass(frozen=True)
class Message:
    cause: Cause
    template: str

    def __call__(
        self,
        *,
        file: str | None = None,
        line: int | None = None,
        detail: str | None = None,
        command: str | None = None,
        buffer: BufferFacts | None = None,
        **fields: object,
    ) -> Note:
        # A side that goes unnamed leaves a space at the start.
        text = self.template.format(command=command, buffer=buffer, **fields).lstrip(" ")
        return Note(self.cause.value, text, file, line, detail, command, buffer)


@dataclass(frozen=True)
class SideNames:
    """What the notes of one comparison call its two sides."""

    base: str = "base"
    head: str = "head"
    """Empty where each row is about a single version, as in `bench`."""

    def attribute(self, side: Side, note: Note) -> Note:
        """Puts the name of the side in front of a note about its failure."""
        name = self.base if side == "base" else self.head
        return msgspec.structs.replace(note, text=f"{name}: {note.text}") if name else note


# Building
HEAD_DOES_NOT_BUILD = Message(Cause.BUILD, "{head} does not build: {error}")
BASE_DOES_NOT_BUILD = Message(Cause.BASE_BUILD, "{base} does not build: {error}")
UNREADABLE_DECLARATION = Message(Cause.BUILD, "{error}")
UNUSABLE_DECLARATION = Message(Cause.DECLARATION, "{error}")
BUILDS_FOR = Message(Cause.BUILT, "{head} builds for {arch}")
NO_TOOLCHAIN = Message(Cause.TOOLCHAIN, "{error}")
BUILD_LEAK = Message(Cause.WORKING_TREE_LEAK, "{error}")
SAME_BINARY = Message(Cause.SAME_BINARY, "the source changed, but it compiles to the same code")
OTHER_ARCHS = Message(Cause.ARCHS, "runs on {archs}, and this GPU is {arch}")

# The machine
CANNOT_RUN = Message(Cause.NO_GPU, "{error}")
CAN_ONLY_BUILD = Message(Cause.NO_GPU, '{error}; to only build it, pass --arch or set arch = "sm_90" in .perfgate.toml')
PROGRAM_WITHOUT_GPU = Message(
    Cause.NO_GPU,
    "{error}; if the program needs none, remove `entry` to gate it as a whole; to only build it, pass --arch",
)
NO_GPU = Message(Cause.NO_GPU, "{problem}; run it on a machine with a GPU")
GPU_UNUSABLE = Message(Cause.NO_GPU, "CuPy cannot use the GPU ({error}); run perfgate doctor")
NO_CUPY = Message(Cause.NO_CUPY, "CuPy cannot be imported ({error}); install perfgate with its {extra} extra")
NO_CAPTURE = Message(Cause.NO_CAPTURE, "{error}")
NO_SHARING = Message(
    Cause.NO_SHARING, "cannot {action} ({error}); set PERFGATE_SHARING=0 to run the sides one at a time"
)
NO_MODULE = Message(Cause.NO_MODULE, "needs the module {name!r}; install it where perfgate runs")
REFERENCE_LACKS_MODULE = Message(
    Cause.NO_MODULE, "the reference needs the module {name!r}; install it where perfgate runs"
)
SCRATCH_CANNOT_EXECUTE = Message(
    Cause.TOOLCHAIN, "{folder} is mounted with noexec, so nothing built there can run; set TMPDIR to another folder"
)
OUT_OF_MEMORY = Message(Cause.MEMORY, "this machine ran out of memory; use smaller cases or a larger machine")
CASE_TOO_LARGE = Message(
    Cause.MEMORY,
    "the buffers hold {size:,.1f} GB and checking them takes {needed:,.1f} GB of {memory}, but {free:,.1f} GB is "
    "free; use a smaller case or a larger machine",
)
WORKER_KILLED = Message(
    Cause.KILLED, "the worker was killed, most likely for lack of memory; use smaller cases or a larger machine"
)
SIDE_KILLED = Message(Cause.KILLED, "was killed, most likely for lack of memory; use smaller cases")
WORKER_ENDED = Message(Cause.WORKER, "the worker ended with {ending}; run perfgate doctor")
CLUSTER_WORKERS_DIED = Message(Cause.WORKER, "every worker that took it died; see the cluster's logs")
INTERNAL_ERROR = Message(Cause.INTERNAL, "a fault in perfgate: {error!r:.300}; please report it")
CLOCK_FAILED = Message(Cause.NO_CLOCK, "{error}")
CLOCKS_DIFFER = Message(
    Cause.NO_CLOCK, "only one side could use CUPTI ({reason}); set PERFGATE_CLOCK=events to time both without it"
)
EVENT_TIMER = Message(
    Cause.EVENTS,
    "device time is from CUDA events, which include launch overhead and miss changes under 1 µs ({reason})",
)
SEPARATE_PROCESSES = Message(
    Cause.SEPARATE_PROCESSES,
    "two processes cannot share buffers here, so the sides alternated in fresh processes, one sample from each; "
    "that is slower and less sensitive",
)
SIDES_EXCLUDE_EACH_OTHER = Message(
    Cause.SEPARATE_PROCESSES,
    "a kernel's two sides cannot be loaded at once, as when both lock one file, so they alternated in fresh "
    "processes; that is slower and less sensitive",
)
LOCK_TIMEOUT = Message(Cause.LOCK_TIMEOUT, "another perfgate run kept {device} too long, so the two overlapped")
THROTTLED = Message(
    Cause.THROTTLED, "the GPU was throttled by {reasons}; both sides ran under it, but the times may not be typical"
)
SHARED_GPU = Message(
    Cause.SHARED_GPU, "another process was using the GPU; both sides ran under it, but the times may not be typical"
)

# One side's failure. `SideNames.attribute` puts the side's name in front of these.
CRASHED = Message(Cause.CRASH, "crashed with {ending}")
EXITED = Message(Cause.CRASH, "ended the process with {ending}")
SIDE_EXITED = Message(Cause.CRASH, "ended its process with {ending}")
DAMAGED_PROCESS = Message(Cause.CRASH, "damaged the process, which crashed with {ending} just after its call")
PROGRAM_FAILED = Message(Cause.CRASH, "{error}")
HUNG = Message(Cause.HANG, "did not return in {limit:g} s; if it is only slow, raise --timeout")
HUNG_EARLIER = Message(Cause.HANG, "hung on smaller cases, and was not run on this one")
NOT_LOADED = Message(Cause.LOAD, "could not be loaded: {error}")
CUDA_ERROR = Message(Cause.CUDA_ERROR, "raised {error}")
CUDA_ERROR_IGNORED = Message(Cause.CUDA_ERROR, "ignored {error}")
TOO_MUCH_SHARED_MEMORY = Message(Cause.CUDA_ERROR, "cannot have {size:,} bytes of shared memory: {error}")
RETURNED_FALSE = Message(Cause.STATUS, "returned false, which counts as failure")
RETURNED_STATUS = Message(
    Cause.STATUS, "returned status {status}; anything but 0 counts as failure, unless `returns` names a buffer for it"
)
SETUP_RETURNED = Message(Cause.STATUS, "left its `setup` with a return statement, and so never made the call")
RAISED = Message(Cause.EXCEPTION, "raised {error}")
EXTENSION_NOT_BUILT = Message(
    Cause.EXCEPTION, 'raised {error}; {file_name} is in no commit, so make it with build = "..." in kernel.toml'
)
RETURNED_NO_ARRAY = Message(Cause.RETURNED, "returned {found} for {buffer.name}, and not a plain array")
RETURNED_OTHER_DTYPE = Message(
    Cause.RETURNED, "returned {buffer.name} as {buffer.dtype}, but it is declared as {declared}"
)
RETURNED_OTHER_SHAPE = Message(
    Cause.RETURNED, "returned {buffer.name} with the shape {buffer.shape}, but it is declared as {declared}"
)
RETURNED_OTHER_COUNT = Message(Cause.RETURNED, "returned {count} values for {outputs}")
RETURNED_STRIDED = Message(Cause.RETURNED, "returned {name} with the strides of a view")
RETURNED_ALIAS = Message(Cause.RETURNED, "returned {name} in the memory of its argument {argument}")
LOADED_FROM_WORKING_TREE = Message(
    Cause.WORKING_TREE_LEAK,
    "loaded {path} from the working tree, and not from its commit; remove the path that leads there",
)
READ_FROM_WORKING_TREE = Message(
    Cause.WORKING_TREE_LEAK, "read {path} from the working tree, and not from its commit; find it through __file__"
)
IMPORTED_INSTALLED_COPY = Message(
    Cause.WORKING_TREE_LEAK,
    "imported the installed copy of {name}, and not its commit's; add the folder that holds it to include",
)
SHADOWS_OWN_LIBRARY = Message(Cause.WORKING_TREE_LEAK, "is part of {name}, which perfgate itself has loaded")
MISMATCH = Message(Cause.MISMATCH, "{difference}")
FAILS_CHECK = Message(Cause.MISMATCH, "fails check(): {problem}")
BIASED = Message(Cause.MISMATCH, "{name} is {bias} than {against}'s, which is more than rounding explains")
ONLY_NAN = Message(Cause.UNDEFINED, "gives nothing but NaN in {name}")
UNWRITTEN = Message(Cause.UNWRITTEN, "{difference}")
NEVER_WRITTEN = Message(
    Cause.UNWRITTEN,
    '{buffer.name}: never written; if it accumulates, give it init = "zeros"; if it is changed in place, '
    'role = "inout"; if it is no output, role = "in" or "scratch"',
)
DIFFERS_FROM_ITSELF = Message(Cause.UNSTABLE, "gives different results for the same inputs: {difference}")
WRONG_AND_UNSTABLE = Message(
    Cause.UNSTABLE, "gives different results for the same inputs (a race, or state kept between calls): {difference}"
)
WRONG_ON_LATER_CALL = Message(
    Cause.UNSTABLE, "was right at first and wrong on call {number} with the same inputs: {difference}"
)
WRONG_WHEN_TIMED = Message(
    Cause.WRONG_WHEN_TIMED,
    "passed its check, then was wrong while timed on fresh values (a cached result, skipped work or a race): "
    "{difference}",
)
READS_OUT_OF_BOUNDS = Message(Cause.OUT_OF_BOUNDS, "reads {place} of {buffer.name}: {difference}")
WRITES_OUT_OF_BOUNDS = Message(
    Cause.OUT_OF_BOUNDS, "wrote {values} {place} of {buffer.name}, first at index {index} of {size:,}"
)
CHANGED_INPUT = Message(
    Cause.INPUT_CHANGED,
    'changed {values} of its input {buffer.name}, first at index {index}; if intended, set role = "inout"',
)
OUTPUTS_UNDEFINED = Message(Cause.UNDEFINED, "has outputs that are unwritten or not finite")
IGNORES_END_OF_INPUT = Message(Cause.UNDEFINED, "ignores the end of an input")
DEPENDS_ON_GUARD = Message(Cause.UNDEFINED, "reads outside an input")
BAD_REFERENCE = Message(Cause.REFERENCE, "{problem}")

# Checking
INCOMPARABLE = Message(Cause.INCOMPARABLE, "nothing to compare: {reason}")
NO_BASE_FOR_CASE = Message(Cause.INCOMPARABLE, "nothing to compare with: {reason}")
OTHER_INPUTS = Message(Cause.INCOMPARABLE, "nothing to compare: head's inputs differ from base's: {differences}")
OTHER_KIND = Message(Cause.INCOMPARABLE, "nothing to compare: {base} is {old}, and head is {new}")
UNCAPTURABLE = Message(Cause.UNCAPTURABLE, "{error}")
CAPTURE_LIMIT = Message(Cause.CAPTURE, "{limit}")
NO_CASE_SELECTED = Message(Cause.NO_CASE, "--case selects nothing that {base} can run; the cases are {names}")
HEAD_ONLY = Message(Cause.HEAD_ONLY, "{base} cannot run it: {reason}")
BASE_FAILS_TOO = Message(Cause.BASE_TOO, "{base} fails here too: {failure}")
BASE_PASSES_ALONE = Message(Cause.BASE_UNSTABLE, "{base} does not fail on its own, so head may be damaging the process")
BASE_REFERENCE_FAILED = Message(Cause.BASE_REFERENCE, "base's reference failed, and was not used: {error}")
OLD_REFERENCE = Message(Cause.OLD_REFERENCE, "this is base's reference; the changed one applies once it is accepted")
NO_REFERENCE = Message(Cause.NO_REFERENCE, "there is no reference, so nothing says that its values are right")
BASE_MAY_BE_WRONG = Message(
    Cause.NO_REFERENCE, "base may be the side that is wrong; a reference (*_ref.py) would decide"
)
NO_OTHER_PROGRAM = Message(
    Cause.NO_REFERENCE, "there is nothing to compare it with, so nothing says that its values are right"
)
OUTPUTS_CHANGED = Message(Cause.OUTPUTS_DIFFER, "the outputs have changed; {difference}")
WRITES_MORE = Message(
    Cause.WRITES_MORE,
    "writes values of {name} that the version it is compared with leaves unwritten, so one of the two is wrong",
)
PARTLY_WRITTEN = Message(
    Cause.PARTLY_WRITTEN, "{name}: {count:,} of {size:,} values are never written; is its shape too large?"
)
LESS_ACCURATE = Message(
    Cause.LESS_ACCURATE,
    "{name} is within tolerance but {factor:.0f}x less accurate than base: RMS relative error {new:.1e} against "
    "{old:.1e}",
)
ZEROS_WOULD_PASS = Message(
    Cause.ZEROS_PASS,
    "{name}: an output of all zeros would pass (atol {atol:.3g}, rtol {rtol:.3g}); tighten the tolerance or change "
    "the inputs",
)
CHECK_PASSES_ZEROS = Message(Cause.ZEROS_PASS, "check() would pass outputs of all zeros; make it stricter")
CHECK_PASSES_UNWRITTEN = Message(
    Cause.NOTHING_CHECKED,
    "nothing was checked, because check() passes outputs that the kernel has not written; make it raise on those, in "
    "which floats are NaN",
)
NOTHING_FINITE = Message(
    Cause.NOT_FINITE, "{name}: no expected value is finite, so the check proves little; change the inputs' init"
)
NOTHING_CHECKED = Message(
    Cause.NOTHING_CHECKED,
    "nothing was checked, because {base} gives only zeros or NaN, or leaves its outputs as they were; see whether it "
    "needs a set-up call or other inputs, or add a reference",
)
BOTH_UNSTABLE = Message(
    Cause.BOTH_FAIL,
    "cannot be checked, because neither side agrees with itself; seed it, or add a reference. {failure}",
)
UNUSED_CASE_VALUE = Message(Cause.UNUSED, "nothing uses the value {name}{advice}")
DERIVED_CASE = Message(Cause.DERIVED, "this case is derived from the declared ones, and base passes it")
DERIVED_CASES_CUT = Message(Cause.DERIVED_CUT, "{count} derived cases were not tried, for lack of time; raise --budget")
DERIVED_SIZES_CRASH = Message(
    Cause.DERIVED_CUT,
    "{count} derived sizes were not tried, because {base} crashed or hung on others; say which sizes it takes with "
    "`requires`",
)
DERIVED_CASE_WAIVED = Message(Cause.WAIVED, "head no longer passes {case}, as base did: {failure}")
OTHER_TIE_BREAK = Message(Cause.TIES, "head breaks ties between equal values in another way than base did")
FITTING_REQUIRES = Message(
    Cause.REQUIRES,
    'head passes where `{condition}`; if that is deliberate, declare requires = "{condition}" and accept it',
)
RECOMPILES = Message(
    Cause.RECOMPILES,
    "head seems to compile again for every new size: its first call on one takes {first:,.1f} ms, and the next "
    "{later:,.2f} ms; base's first takes {base:,.2f} ms",
)

# Calling conditions
NARROWED = Message(
    Cause.NARROWED,
    'head no longer supports `{condition}` ({meaning}), as base did: {failure}; supports = ["{condition}"] would block '
    "this",
)
OTHER_AT_INFINITY = Message(Cause.NARROWED, "where an input is minus infinity, head's {name} differs from base's")
CONDITION_REQUIRED = Message(Cause.DERIVED, "`supports` lists `{condition}` ({meaning}), and base passes it")
CONDITION_NOT_MET = Message(Cause.UNSUPPORTED, "`supports` lists `{condition}`, which was not tried on head: {reason}")
IGNORES_STREAM = Message(
    Cause.DERIVED, "some of head's work is not on the stream that the caller gave it, as all of base's was"
)

# Suites
COMMAND_FAILED = Message(Cause.CRASH, "`{shell}` ended with {ending}")
SUITE_HUNG = Message(Cause.HANG, "made no progress in {limit:g} s; if it is only slow, raise the suite's timeout")
BENCHMARK_VANISHED = Message(Cause.CRASH, "its process ended in the middle of the benchmark")
BENCHMARK_NOT_REPEATED = Message(Cause.NO_CASE, "a second run of the command did not come to this benchmark")
BOTH_FAIL = Message(Cause.BOTH_FAIL, "fails on both sides: {failure}")
SUITE_LACKS_MODULE = Message(
    Cause.NO_MODULE, "needs the module {name!r}; install it for the Python that the suite runs"
)
SUITE_LEAK = Message(
    Cause.WORKING_TREE_LEAK,
    "read {path}, and not its commit's copy; use a relative path, or put the package's folder on PYTHONPATH",
)
TEST_FAILED = Message(Cause.TEST, "its test, `{shell}`, ended with {ending}")
TEST_FAILS_ON_BOTH = Message(Cause.TEST, "the test `{shell}` fails on both sides, so it checks nothing")
CHECK_FAILED = Message(Cause.TEST, "failed its check: {error}")
NO_BENCHMARK_PAIRS = Message(
    Cause.INCOMPARABLE, "nothing to compare: this is new, and none of base's benchmarks like it is left"
)
NO_BENCHMARK_SELECTED = Message(Cause.NOT_SELECTED, "--case selects no benchmark; the first of them are {names}")
NO_ROOM_TO_COMPARE = Message(Cause.MEMORY, "{difference}, for lack of disk space; free some, or set TMPDIR")
BENCHMARK_UNSTABLE = Message(
    Cause.UNCHECKED, "could not be checked, because {name} differs from one run of base to the next; give it a test"
)
OUTPUT_UNREADABLE = Message(Cause.UNCHECKED, "could not be checked in full, because {name} cannot be read")
NO_OUTPUTS = Message(
    Cause.UNCHECKED, "could not be checked, because it returns nothing and changes nothing; return its result"
)
SCRIPT_CHANGED = Message(
    Cause.SCRIPT_CHANGED, "{path} changed and the benchmark's inputs cannot be seen, so its work may have changed too"
)
SIDES_ALTERNATED = Message(
    Cause.SEPARATE_PROCESSES, "a suite's two sides ran one after the other, which is slower and less sensitive"
)
NO_BENCHMARK_LEFT = Message(Cause.INCOMPARABLE, "nothing to compare: head runs none of base's benchmarks")

# Suites of native programs
SAME_PROGRAM = Message(Cause.SAME_BINARY, "the program, its libraries and all that it reads are the same")
BENCHMARK_FAILED = Message(Cause.STATUS, "reported an error: {error:.300}")
BENCHMARK_SKIPPED = Message(Cause.SKIPPED, "skips itself: {reason:.300}")
SKIPPED_BY_HEAD = Message(Cause.INCOMPARABLE, "nothing to compare: base runs it, and head skips it: {reason:.300}")
ALL_SKIPPED = Message(Cause.SKIPPED, "every benchmark skips itself; the first says: {reason:.300}")
NO_HARNESS_REPORT = Message(
    Cause.NO_CASE, "`{shell}` wrote no {harness} report; if it is no such program, set `harness` in the suite's table"
)
HARNESS_BESIDE_TIMERS = Message(
    Cause.NO_CASE, "the command also starts `{program}`, which was not measured; give that a suite of its own"
)
KERNELS_UNSEEN = Message(
    Cause.NO_CAPTURE, 'its kernels could not be timed: {reason}; harness = "process" times the whole command'
)
SELF_PACED = Message(
    Cause.SELF_PACED,
    "`{program}` decides by the clock how often to repeat its work, so its wall time does not show its speed; "
    "give it a fixed number of iterations, or declare the function with `perfgate init FILE`",
)
NEW_KERNEL_WITHOUT_TOTAL = Message(
    Cause.INCOMPARABLE, "nothing to compare: only head launches this, and launch counts vary, so there is no total"
)
PROGRAM_LEAK = Message(
    Cause.WORKING_TREE_LEAK,
    "ran {path}, which is outside its checkout; have `build` make it there, and name it by a relative path",
)
CHECKOUT_UNUSED = Message(
    Cause.WORKING_TREE_LEAK, "the command used no file of its checkout; name what `build` makes by a relative path"
)

# Timing
UNCONFIRMED = Message(
    Cause.UNCONFIRMED,
    "looked {verdict} at first, which fresh processes did not confirm (the timing runs gave {changes})",
)
SLOW_CALLS = Message(
    Cause.SLOW_CALLS, "some of {side}'s calls are much slower than the rest, so the change compares means"
)
TOO_FEW_REPEATS = Message(
    Cause.TOO_FEW, "--repeat {count} is too few to reach significance, whatever the times; it takes at least {least}"
)
OUT_OF_BUDGET = Message(Cause.BUDGET, "after {count:,} {unit} a side, {change} in {metric} could be hiding; {advice}")
CALL_TIME = Message(
    Cause.CALL_TIME, "the time of the whole call, host work included; device time changed {change:+.1%}"
)
INTERRUPTED = Message(Cause.INTERRUPTED, "the run was interrupted")

# Explaining
RESOURCES_CHANGED = Message(Cause.RESOURCES, "{kernel}: {changes}")
SPILLS_CHANGED = Message(Cause.SPILLS, "{kernel}: {changes}")
LAUNCH_CHANGED = Message(Cause.LAUNCH, "{kernel}: {changes}")
ACTIVITY_CHANGED = Message(Cause.ACTIVITY, "per call: {changes}")
LARGEST_CHANGE = Message(Cause.TIME_SPLIT, "device time changed most in {name}: {old} → {new}")
PYTHON_TIME_CHANGED = Message(Cause.PYTHON_TIME, "under a profiler, time changed most in {name}: {old} → {new}")
MACHINE_CODE_CHANGED = Message(Cause.MACHINE_CODE, "machine code of {kernel}: {changes}")
MACHINE_CODE_REARRANGED = Message(
    Cause.MACHINE_CODE, "machine code of {kernel}: as many instructions of each class, with other operands or order"
)
NO_MACHINE_CODE = Message(Cause.NO_MACHINE_CODE, "the machine code was not compared: {error}")
NO_COUNTERS = Message(Cause.NO_COUNTERS, "--explain: {error}")
NO_CAUSE = Message(Cause.NO_CAUSE, "no hardware counter stands out as the cause")


def _cause(text: str) -> Message:
    return Message(Cause.LIKELY_CAUSE, f"likeliest cause: {text}")


CAUSE_ON_HOST = _cause(
    "the host, as after a synchronisation: a call's time beyond its device work went from {old:,.1f} to {new:,.1f} µs"
)
CAUSE_TENSOR_CORES = _cause("lost tensor cores: they were busy {old:.0f}% of the time, and are now {new:.0f}%")
CAUSE_FP64 = _cause("double precision: the FP64 units were busy {old:.0f}% of the time, and are now {new:.0f}%")
CAUSE_SPILLS = _cause("spills, or an array in local memory: local loads and stores rose from {old} to {new}")
CAUSE_CONTENTION = _cause("contended atomics: the busiest atomic unit went from {old:.0f}% to {new:.0f}% of its peak")
CAUSE_ATOMICS = _cause("atomics: their number rose from {old} to {new}")
CAUSE_BANK_CONFLICTS = _cause("shared-memory bank conflicts rose from {old} to {new}")
CAUSE_UNCOALESCED = _cause("uncoalesced global accesses: a warp's request touched {old:.1f} sectors, and now {new:.1f}")
CAUSE_DIVERGENCE = _cause("divergence: a warp had {old:.1f} active threads on average, and now {new:.1f}")
CAUSE_LAUNCHES = _cause("extra launches: a call made {old}, and now makes {new}")
CAUSE_OCCUPANCY = _cause("lost occupancy: it fell from {old:.0f}% to {new:.0f}%")
CAUSE_TRAFFIC = _cause("more memory traffic: it rose from {old:,.1f} to {new:,.1f} MB")
CAUSE_INSTRUCTIONS = _cause("more instructions: those executed rose from {old} to {new}")
ALIGNMENT_CHANGED = Message(
    Cause.ALIGNMENT,
    "the machine code is the same, and only its alignment changed: {function} starts at byte {old} → {new} of a cache "
    "line; build with -falign-functions=64 to rule that out",
)
ABOVE_ROOF = Message(
    Cause.ABOVE_ROOF,
    "faster than this processor's measured roof allows; check flops and bytes, and whether it skips work or uses "
    "tensor cores",
)
NO_CEILINGS = Message(Cause.NO_CEILINGS, "there is no roofline, because the ceilings could not be measured: {error}")
SANITIZER_FOUND = Message(Cause.SANITIZER, "compute-sanitizer: {finding}")
SANITIZER_CLEAN = Message(Cause.SANITIZER_CLEAN, "compute-sanitizer's {tool} found nothing")
NO_LINE_KNOWN = Message(Cause.NO_SANITIZER, "no line is known, because {error}")
CANNOT_SANITIZE = Message(Cause.NO_SANITIZER, "--sanitize: {error}")

# Peak memory
LARGER = Message(
    Cause.LARGER,
    "peak memory grew from {base:,.1f} MiB to {head:,.1f} MiB, by more than the threshold of {threshold:g}%",
)
PEAK_UNKNOWN = Message(Cause.NO_PEAK, "peak memory has a threshold, but could not be measured: {reason}")
MORE_MEMORY_THAN_ACCEPTED = Message(Cause.OVER_ACCEPTED, "only up to {limit:.1%} more memory was accepted")

# Baselines and acceptances
ACCEPTED = Message(Cause.ACCEPTED, "accepted: {reason}")
MORE_THAN_ACCEPTED = Message(Cause.OVER_ACCEPTED, "only a slowdown of up to {limit:.1%} was accepted")
CREEP = Message(Cause.CREEP, "creep since the baseline, to which this change adds {change:+.2%} in a finer comparison")
DRIFT_UNCONFIRMED = Message(
    Cause.DRIFT, "{case} has drifted {change:+.1%} since its baseline, {pin:.7}, though that could not be confirmed"
)
DRIFT_FORGOTTEN = Message(
    Cause.DRIFT,
    "{case} has drifted {change:+.1%} since its baseline, {pin:.7}; this change moves the pin, so the gate will "
    "forget that drift",
)
DRIFT_FROM_EARLIER = Message(
    Cause.DRIFT,
    "{case} has drifted {change:+.1%} since its baseline, {pin:.7}; this change does not measurably add to it",
)
PIN_UNAVAILABLE = Message(
    Cause.PIN_UNAVAILABLE,
    "the baseline could not be timed, so creep is unmeasured: {reason}; perfgate baseline record pins it anew",
)
STORED_TIMES = Message(
    Cause.ADVISORY, "against the times stored in {path}: {changes} (advisory: separate runs can differ widely)"
)
NO_STORED_TIMES = Message(Cause.ADVISORY, "no times are stored for {machine} to compare with instead")
STORED_TIMES_UNREADABLE = Message(Cause.ADVISORY, "{error}")
BASELINE_LEFT_BEHIND = Message(
    Cause.BASELINE_LOST, "{kernel} loses its baseline, so creep will go unseen; move {old} to {new}"
)
BASELINE_DELETED = Message(
    Cause.BASELINE_LOST, "{kernel} loses its baseline, so creep will go unseen; {old} was deleted"
)
UNPINNED = Message(Cause.NO_BASELINE, "not checked, for lack of a committed baseline: {kernels}")

# What was compared, and where
HEAD_IS_ANCESTOR = Message(
    Cause.MERGE_BASE,
    "{head} is an ancestor of {base} and adds nothing to it; swap them, or pass --exact to compare them",
)
FROM_MERGE_BASE = Message(
    Cause.MERGE_BASE,
    "{base} has {commits} that {head} lacks, so the comparison starts from their merge base, {fork:.7}; "
    "--exact compares them as they are",
)
PUSH_FROM_FORK_POINT = Message(
    Cause.MERGE_BASE, "{name} is at {tip:.7}, which this clone lacks, so the comparison starts from {fork:.7}"
)
PUSH_WITHOUT_MERGE_BASE = Message(
    Cause.MERGE_BASE, "no merge base with the remote's default branch was found, so only what the push adds is compared"
)
ALREADY_MERGED = Message(Cause.MERGE_BASE, "{head} is already part of {target}, and adds nothing to it")
NOTHING_ON_REMOTE = Message(Cause.NO_BASE, "no earlier version is known to be on the remote, so every kernel is new")
FIRST_PUSH = Message(Cause.NO_BASE, "nothing came before this push, so every kernel is new")
BASE_GONE = Message(Cause.BASE_GONE, "the force push replaced {commit:.7}, which cannot be fetched, so {instead}")
BORROWED = Message(Cause.BORROWED, "{sides} borrowed {items} from {lender}")
TABLE_NOT_USED = Message(
    Cause.OLD_TABLE,
    "head changes {keys} in [suites.{suite}], but both sides ran by base's table; to run them by head's: "
    "perfgate accept {suite} --outputs --reason WHY",
)
LOOSER_TABLE_NOT_USED = Message(
    Cause.OLD_TABLE, "head loosens {keys} in [suites.{suite}], which applies from the next change on"
)
RENAMED = Message(Cause.RENAMED, "renamed from {name}")
MAYBE_RENAMED = Message(
    Cause.UNMATCHED,
    "{new} was not compared with {old}, since git sees no source renamed; if it is the same kernel, merge the "
    "rename before the rewrite",
)
SUBMODULE_MISSING = Message(
    Cause.SUBMODULE, "submodule {path} changed and is not in this clone; run: git submodule update --init --recursive"
)
LOCK_FILE_CHANGED = Message(
    Cause.LOCK_FILE, "{paths} changed; both sides ran in one environment, so that change was not measured"
)
HEADER_SHADOWED = Message(
    Cause.SHADOWED,
    "{path} changed, but the build takes <{name}> from outside the repository, so that change was not measured; add "
    "{folder} to include",
)
WRAPPER_CHANGED = Message(
    Cause.SCRIPT_CHANGED, "{path} changed, so the two sides may have asked the project's code for different work"
)
WITH_OLD_WRAPPER = Message(Cause.SCRIPT_CHANGED, "this is head's code as base's {path} calls it")
BUILD_KEYS_CHANGED = Message(
    Cause.SCRIPT_CHANGED, "head changes {keys} in its declaration, and each side was built by its own"
)
CALL_CHANGED = Message(
    Cause.SCRIPT_CHANGED, "head changes how it is called, so the two sides may have been asked for different work"
)
BASE_CALL_UNUSABLE = Message(
    Cause.SCRIPT_CHANGED,
    "head changes how it is called, and base's call no longer fits its code, so the two sides may have been asked for "
    "different work",
)
WITH_BASE_CALL = Message(Cause.SCRIPT_CHANGED, "this is head's code as base's kernel.toml calls it")
SHARD = Message(Cause.SHARD, "shard {index} of {count} has {own} of {total} kernels; perfgate report merges them")
MACHINE = Message(Cause.MACHINE, "{name}")
CLUSTER_WORKER = Message(Cause.CLUSTER, "that machine is the cluster's worker on {host}")
MEASURED_ELSEWHERE = Message(Cause.MEASURED_ELSEWHERE, "{name} was not measured on {machine}: {reason}")
STOPPED = Message(Cause.STOPPED, "{error}")
REF_DELETED = Message(Cause.DELETED, "this push deletes its branch or tag")

# Commands to run next
HOW_TO_RECORD = Message(Cause.RECORD, "to lock in the speed-up: {command}")
HOW_TO_REPRODUCE = Message(Cause.REPRODUCE, "to reproduce {subject}: {command}")
HOW_TO_ACCEPT = Message(Cause.ACCEPT, "if the change to {kernel} is deliberate: {command}")
HOW_TO_ACCEPT_INPUTS = Message(Cause.ACCEPT, "if {kernel} need not handle such inputs: {command}")
MORE_COMMANDS = Message(Cause.REPRODUCE, "--verbose shows {count} for the other kernels")
HOW_TO_RESUME = Message(Cause.RESUME, "to search only that range, which cannot show a spread beyond it: {command}")

# bench
FASTEST = Message(Cause.WINNER, "the fastest")
TIED = Message(Cause.TIE, "not measurably ahead of {others}")
REFERENCE_ON_CPU = Message(Cause.REFERENCE_CLOCK, "the reference ran on the CPU, and has its wall time")
UNUSED_VALUE = Message(Cause.UNUSED, "--{name} is no option, and nothing uses a value of that name")
CORRECT_DTYPE = Message(Cause.SHAPE, "its type was a guess; correct it with --dtype {setting}")
CORRECT_SHAPE = Message(Cause.SHAPE, "its shape was a guess; correct it with --shape {setting}")
CORRECT_A_GUESS = Message(
    Cause.SHAPE, "a guess above may be the cause; correct it, such as --shape {example}, or with --dtype or --init"
)
NEEDS_KERNEL_TOML = Message(Cause.INIT, "to set that, write a kernel.toml: perfgate init {target}")

# history and bisect
NOT_IN_COMMIT = Message(Cause.REMOVED, "the kernel is not there")
NOT_AT_ANCHOR = Message(
    Cause.NO_ANCHOR, "{commit:.7} has no {kernels} to compare with; start the range at the commit that adds it"
)
UNREADABLE_AT_ANCHOR = Message(
    Cause.NO_ANCHOR, "{kernel} cannot be read at the anchor, so start the range at another commit: {error}"
)
FAILS_AT_ANCHOR = Message(
    Cause.NO_ANCHOR, "{kernel} fails at the anchor, so start the range at another commit: {reason}"
)
COMMIT_LIMIT = Message(Cause.LIMIT, "{kernel} stops at the limit of {limit} measured commits; {advice}")
HISTORY_INTERRUPTED = Message(Cause.INTERRUPTED, "interrupted, so later commits are missing")
NEVER_CHANGED = Message(Cause.UNCHANGED, "no commit in the range changed {kernels}")
NEVER_RECORDED = Message(Cause.NO_BASELINE, "no baseline is committed for {kernels}")
SHALLOW_CLONE = Message(Cause.SHALLOW, "this shallow clone may lack older times; run: git fetch --unshallow")
CAME_WITH_MERGE = Message(Cause.MERGE, "it came in with the merge {commit:.7}: {subject}")
MERGE_ALONE = Message(Cause.MERGE, "{commit:.7} is a merge, and the branch alone does not show it")
MERGE_UNDECIDED = Message(Cause.MERGE, "{commit:.7} is a merge, and the search of its branch was not decisive")
NEWER_CASES = Message(Cause.NEW_CASES, "{kernel}: only the good commit's cases ran, and it lacks {cases}")
MORE_ELSEWHERE = Message(
    Cause.REMAINDER,
    "the two ends differ by {total}, so other commits add {rest} more; to find them, bisect before or after this one",
)
PARTLY_WON_BACK = Message(
    Cause.REMAINDER,
    "the two ends differ by {total}, so other commits won back part of it; if it was reverted, bisect again from "
    "the revert",
)
CULPRIT_ACCEPTED = Message(Cause.ACCEPTED, "the change was accepted: {reason}")
