"""Timing: the sides take turns in shuffled rounds, on the same buffers, and every timed call is verified."""

import gc
import itertools
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from perfgate import messages
from perfgate.devices.base import Timer
from perfgate.devices.cpu.timer import WallTimer
from perfgate.results import Clock, Side, TimeSeries
from perfgate.worker import own_check
from perfgate.worker.checks import confirmed_disagreement
from perfgate.worker.isolated.side_process import SideProcess
from perfgate.worker.loaded_case import LoadedCase
from perfgate.worker.protocol import Sample

SLACK = 4
"""A factor on the tolerance. Two right answers may each be a tolerance off, and many rounds meet rarer roundings."""
_COPIES, _SHORT_NS = 7, 100_000
"""The page of memory that its code lands on can cost a CPU call half a microsecond, so short calls rotate
through several copies of the library."""
_CALLS_A_PROCESS = 15
_BASE_REPEATS = 4
_WINDOW = 4
_MOST_WARMING = 0.1


def sample(case: LoadedCase, timer: Timer, request: Sample) -> dict[Clock, TimeSeries]:
    rng = np.random.default_rng(request.seed)
    deadline = time.monotonic() + request.seconds
    order: list[Side] = []
    durations: list[int] = []
    gc.disable()
    try:
        with timer.recording():

            def run_round(sides: tuple[Side, ...]) -> None:
                order.extend(sides)
                case.copy = (case.copy + 1) % case.copies
                durations.extend(_round(case, timer, sides, rng, request.agree))

            if request.warm:
                for _ in _warming(request, durations, len(request.sides)):
                    run_round(request.sides)
                in_process = isinstance(timer, WallTimer)
                if in_process and durations and statistics.median(durations[-2 * _WINDOW :]) < _SHORT_NS:
                    case.copies = _COPIES
                    for _ in range(_COPIES):
                        run_round(request.sides)
            warming = len(order)
            deadline = min(deadline, time.monotonic() + request.pause)
            # Each side goes first equally often.
            for flipped in rng.permutation(request.rounds) % 2:
                run_round(request.sides[::-1] if flipped else request.sides)
                if time.monotonic() > deadline:
                    break
    finally:
        gc.enable()
    series = {}
    for clock, times in timer.collect(durations).items():
        timed = list(zip(order, times, strict=True))[warming:]
        by_side = {side: [each for who, each in timed if who == side] for side in request.sides}
        series[clock] = TimeSeries(timer.resolutions[clock], by_side)
    return series


def sample_in_fresh_processes(case: LoadedCase, timer: Timer, request: Sample) -> dict[Clock, TimeSeries]:
    """The sides cannot take turns call by call, so each sample is the median of a fresh process."""
    rng = np.random.default_rng(request.seed)
    medians: dict[Clock, dict[Side, list[int]]] = defaultdict(lambda: defaultdict(list))
    for flipped in rng.permutation(request.rounds) % 2:
        sides, seed = request.sides[::-1] if flipped else request.sides, int(rng.integers(2**32))
        for side in sides:
            process = case.entry(side)
            assert isinstance(process, SideProcess)
            process.stop()
            case.draw(seed)
            case.call(side)
            alone = Sample((side,), _CALLS_A_PROCESS, request.seconds, seed, True, False, request.warmup)
            for clock, series in sample(case, timer, alone).items():
                medians[clock][side].append(round(statistics.median(series.times[side])))
            # Both sides end on the same fresh values, so their outputs can be compared.
            case.draw(seed + 1)
            if side == sides[0]:
                case.call(side)
                outputs = case.copied_outputs()
            elif request.agree:
                for buffer in case.buffers.outputs:
                    case.memory.write(buffer.live, outputs[buffer.plan.name])
                case.adopt(sides[0])
                case.call(side)
                _verify(case, *sides)
    return {clock: TimeSeries(timer.resolutions[clock], dict(times)) for clock, times in medians.items()}


def _warming(request: Sample, durations: list[int], sides: int) -> Iterator[None]:
    """Yields once for each round that warms. `durations` grows meanwhile."""
    if request.warmup is not None:
        yield from itertools.repeat(None, request.warmup)
        return
    limit = time.monotonic() + min(_MOST_WARMING, request.seconds / 10)
    yield
    while time.monotonic() < limit and not _steady(durations, sides):
        yield


def _steady(durations: list[int], sides: int) -> bool:
    """Whether the last few rounds were no quicker than the few before them, on every side."""
    if len(durations) < 2 * _WINDOW * sides:
        return False
    series = (durations[index::sides] for index in range(sides))
    return all(
        statistics.median(times[-_WINDOW:]) > 0.97 * statistics.median(times[-2 * _WINDOW : -_WINDOW])
        for times in series
    )


def _round(case: LoadedCase, timer: Timer, sides: tuple[Side, ...], rng: np.random.Generator, agree: bool) -> list[int]:
    case.refresh(rng)
    first = case.call(sides[0], timer.time)
    if len(sides) == 1:
        return [first]
    case.adopt(sides[0])
    second, is_equal = case.call_and_compare(sides[1], timer.time)
    if agree and not is_equal:
        _verify(case, sides[0], sides[1])
    return [first, second]


def _require_stable_base(case: LoadedCase) -> None:
    """A base that disagrees with itself cannot show that head is wrong."""
    for _ in range(_BASE_REPEATS):
        case.call("base")
        if found := confirmed_disagreement(case, "base", SLACK):
            difference = found[1].describe(found[0].plan.name, "its timed call")
            raise case.blame("base", messages.DIFFERS_FROM_ITSELF(difference=difference))


def _verify(case: LoadedCase, first: Side, second: Side) -> None:
    if case.checker:
        own_check.verify_timed(case, first, second)
        return
    if case.disagreement(SLACK) is None:
        return
    outputs = {
        second: case.copied_outputs(),
        first: {
            each.plan.name: np.array(case.memory.read(each.expected, each.dtype))
            for each in case.buffers.outputs
            if each.expected
        },
    }

    def restore(side: Side) -> None:
        for buffer in case.buffers.outputs:
            case.memory.write(buffer.live, outputs[side][buffer.plan.name])

    if case.reference:
        case.consult_reference()
    else:
        restore("base")
        case.adopt("base")
        case.widen_scales(outputs["base"])
        _require_stable_base(case)
    for side in ("head", "base"):
        restore(side)
        if found := confirmed_disagreement(case, side, SLACK):
            buffer, mismatch = found
            difference = mismatch.describe(buffer.plan.name, case.expected_from or "")
            raise case.blame(side, messages.WRONG_WHEN_TIMED(difference=difference))
