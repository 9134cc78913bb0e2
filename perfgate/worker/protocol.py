"""The requests that a worker takes. Each is answered with its own type of reply, or with a `Fault`."""

import math
from typing import Generic, Literal, TypeVar

import msgspec

from perfgate.devices.records import Activity, Gpu
from perfgate.injected.protocol import CodeProfile
from perfgate.results import Ceilings, Clock, Note, Side, TimeSeries, Verdict
from perfgate.spec.model import Arrays
from perfgate.spec.workload import Checkout, Manner, Workload
from perfgate.worker.heartbeat import Party

R = TypeVar("R")


class Binary(msgspec.Struct, frozen=True):
    """One side's built code, and how a worker is to load it."""

    path: str
    loader: str
    """The `Entry` class, as module:name. Naming it spares perfgate's own process the import."""
    symbol: str
    returns: str
    device: str
    isolated: bool = False
    """It needs a process of its own, because two versions of its modules or libraries would collide."""
    compiles_when_called: bool = False
    arrays: Arrays | None = None
    checkout: Checkout | None = None
    caches: str = ""
    """A folder of this side's own, for whatever it compiles as it runs."""
    tuning: str = ""
    """A folder that both sides have, for their autotuners' trials."""
    library: str = ""
    """A shared library that must be loaded first."""


class Fault(msgspec.Struct, frozen=True, tag=True):
    party: Party
    verdict: Verdict
    note: Note
    fatal: bool = False
    """The process can no longer be trusted."""


class FaultError(Exception):
    def __init__(self, fault: Fault) -> None:
        super().__init__(fault.note.text)
        self.fault = fault


def fault(party: Party, verdict: Verdict, note: Note, fatal: bool = False) -> FaultError:
    return FaultError(Fault(party, verdict, note, fatal))


class Done(msgspec.Struct, frozen=True, tag=True):
    """The reply to a request that has no result."""


class Primed(msgspec.Struct, frozen=True, tag=True):
    sides_exclude_each_other: bool


class Probed(msgspec.Struct, frozen=True, tag=True):
    gpu: Gpu | None
    visible: int


class Opened(msgspec.Struct, frozen=True, tag=True):
    gpu_clock: Literal["cupti", "events"] | None = None
    notes: tuple[Note, ...] = ()
    can_share: bool = True
    """Whether several processes can use the same buffers."""


class SidePassed(msgspec.Struct, frozen=True, tag=True):
    notes: tuple[Note, ...] = ()
    scales: dict[str, float] = {}
    """Each output's typical magnitude."""
    errors: dict[str, float] = {}
    """With a reference: each output's relative error."""
    unwritten: dict[str, int] = {}
    """With no reference: how many values of each output the side left alone."""
    seen: tuple[str, ...] = ()
    """The paths in their checkouts that Python entries have looked at since the last such reply."""
    peak_bytes: int | None = None
    is_blank: bool = False
    """The expected outputs are a side's, and hold only zeros, NaN or what they started with."""
    writes_poison: tuple[str, ...] = ()
    durations: tuple[int, ...] = ()
    """Of each of its calls on this case so far."""


class Sampled(msgspec.Struct, frozen=True, tag=True):
    series: dict[Clock, TimeSeries]
    notes: tuple[Note, ...] = ()
    """About the state of the machine."""


class Profiled(msgspec.Struct, frozen=True, tag=True):
    activities: dict[Side, Activity]


class CodeProfiled(msgspec.Struct, frozen=True, tag=True):
    profiles: dict[Side, CodeProfile]


class CeilingsMeasured(msgspec.Struct, frozen=True, tag=True):
    ceilings: Ceilings


class Request(msgspec.Struct, Generic[R], frozen=True, tag=True):
    """`R` is the type of its reply."""


class Probe(Request[Probed], frozen=True):
    """Asks which GPU there is. The answer needs none of the slow imports, so that builds can start early."""


class Open(Request[Opened], frozen=True):
    one_side_at_a_time: bool = False
    """The worker stays off the device, and lets one side's process at a time have it."""


class MeasureCeilings(Request[CeilingsMeasured], frozen=True):
    compiler: tuple[str, ...]


class Prepare(Request[Done], frozen=True):
    """Allocates and fills the buffers of a case. A binary is loaded when it is first called."""

    workload: Workload
    binaries: dict[Side, Binary]
    seed: int
    scales: dict[str, float] = {}
    """The outputs' typical magnitudes, where a check has already found them."""
    writes_poison: tuple[str, ...] = ()
    """The outputs among whose real values a check has found the poison."""


class CountMemory(msgspec.Struct, frozen=True):
    """Asks for the peak memory of a call."""

    counter: str | None
    """The path of the library that counts host memory."""


class CheckSide(Request[SidePassed], frozen=True):
    """Checks one side against the reference, or against the first side checked if there is none."""

    side: Side
    calls: int = 3
    redraw: bool = False
    """First put other values into the same buffers."""
    slack: float = 1
    """A factor on the tolerance."""
    accuracy: bool = False
    """Also report the error against the reference or, with none, what is left unwritten."""
    require_defined: bool = False
    """Fail unless the expected outputs are complete and finite, and do not look for a failure's cause."""
    require_last_element: bool = False
    """Fail unless the last element of every input affects the outputs."""
    require_in_bounds: bool = False
    """Fail if what lies beside an input affects the outputs."""
    allows_ties: bool = False
    """Pass with a note if the sides differ only in which of equal values they choose, or in a value at infinity."""
    manner: Manner = "plain"
    """The expected outputs always come from a plain call."""
    seconds: float | None = None
    """A time limit for each call, if shorter than the run's."""
    count_memory: CountMemory | None = None
    """Also report the peak memory of the calls after the first."""
    compares: bool = True
    """Without this, any outputs pass."""


class Prime(Request[Primed], frozen=True):
    """Lets the isolated sides compile and tune themselves, in fresh processes if theirs ran an earlier attempt."""

    attempt: int
    later_attempts: int = 0
    """How many more are likely to follow."""


class Sample(Request[Sampled], frozen=True):
    sides: tuple[Side, ...]
    """In the order in which they are loaded."""
    rounds: int
    seconds: float
    seed: int
    warm: bool
    agree: bool
    """Whether the sides' outputs must match."""
    warmup: int | None = None
    """How many calls warm each side, if not as many as it takes."""
    pause: float = math.inf
    """After how many seconds of timed rounds to report back, even if some are left."""


class Profile(Request[Profiled], frozen=True):
    """Asks what each side does on the device."""


class ProfileCode(Request[CodeProfiled], frozen=True):
    """Asks what code each Python side runs."""


class TimeReference(Request[Sampled], frozen=True):
    """The reference's times stand in the reply as base's."""

    calls: int
    seconds: float


class ForgetSides(Request[Done], frozen=True):
    """Ends the side processes and frees the buffers. The fork servers stay."""


AnyRequest = (
    Probe
    | Open
    | MeasureCeilings
    | Prepare
    | CheckSide
    | Prime
    | Sample
    | Profile
    | ProfileCode
    | TimeReference
    | ForgetSides
)
AnyReply = Fault | Done | Primed | Probed | Opened | SidePassed | Sampled | Profiled | CodeProfiled | CeilingsMeasured
