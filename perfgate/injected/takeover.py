"""What a timer calls in place of its own timing: it pauses the script, and lets the gate run the benchmark."""

import contextlib
import dataclasses
import json
import os
import socket
import sys
import traceback
from collections.abc import Iterator
from types import FrameType
from typing import IO, Any

from perfgate.injected import labels, seeding
from perfgate.injected.benchmark import Benchmark, BenchmarkError, Measured
from perfgate.injected.isolation import Isolation
from perfgate.injected.protocol import ADDRESS_VARIABLE, PROBE_TEXTS_VARIABLE, Arrival, Raised, SideConfig


class Takeover:
    def __init__(self, config: SideConfig, isolation: Isolation) -> None:
        self._config, self._isolation = config, isolation

    def applies(self) -> bool:
        """It does not inside a benchmark, nor to an autotuner, whose timing is part of the code under test."""
        return ADDRESS_VARIABLE in os.environ and not any(map(_is_autotuner, _frames()))

    @contextlib.contextmanager
    def suspended(self) -> Iterator[str]:
        """Lets timers do their own timing, here and in any process started meanwhile. Yields the gate's address."""
        hidden = {name: os.environ.pop(name) for name in (ADDRESS_VARIABLE, PROBE_TEXTS_VARIABLE) if name in os.environ}
        try:
            yield hidden[ADDRESS_VARIABLE]
        finally:
            os.environ.update(hidden)

    def is_project_code(self, frame: FrameType) -> bool:
        file = frame.f_code.co_filename
        if file in ("<string>", "<stdin>"):
            return frame.f_globals.get("__name__") == "__main__"
        if file.startswith("<") or "-packages/" in file:
            return False
        return (
            os.path.abspath(file).startswith(f"{self._config.root}/") or frame.f_globals.get("__name__") == "__main__"
        )

    def run(self, benchmark: Benchmark) -> Measured:
        """Returns when the gate is done with the benchmark. Raises whatever the benchmark raised."""
        from perfgate.injected import allocator
        from perfgate.injected.paused import PausedBenchmark

        allocator.keep_freed_memory()
        callers = [frame for frame in _frames() if self.is_project_code(frame)]
        try:
            paused = PausedBenchmark(benchmark, callers, self._config, self._isolation)
            with self.suspended() as address, socket.socket(socket.AF_UNIX) as connection:
                connection.settimeout(None)
                connection.connect(f"\0{address}")
                with connection.makefile("rw", encoding="utf-8") as stream:
                    _send(stream, self._arrival(benchmark, callers))
                    return _serve(stream, paused)
        finally:
            seeding.reseed(self._config.seed)

    def _arrival(self, benchmark: Benchmark, callers: list[FrameType]) -> Arrival:
        from perfgate.injected import gpu

        root = self._config.root
        found = labels.flattened(benchmark.labels, root)
        if not benchmark.is_named:
            found = {**found, **labels.of_callers(callers, root, reserved=found)}
        files = (os.path.relpath(frame.f_code.co_filename, root) for frame in callers)
        return Arrival(
            title=labels.cleaned(benchmark.title or labels.title_of(callers), root),
            labels=found,
            is_named=benchmark.is_named,
            callee=labels.cleaned(benchmark.callee or labels.callee_of(benchmark.function), root),
            files=[labels.cleaned(file, root) for file in dict.fromkeys(files)],
            device_only=benchmark.device_only,
            has_check=benchmark.check is not None,
            rtol=benchmark.rtol,
            atol=benchmark.atol,
            gpu=gpu.describe(),
        )


def _serve(stream: IO[str], paused: Any) -> Measured:
    for line in stream:
        method, arguments = json.loads(line)
        try:
            reply = getattr(paused, method)(*arguments)
        except BenchmarkError as failure:
            # The script may expect this, as when it tries sizes until one does not fit.
            _send(stream, None, _describe(failure.error))
            raise failure.error from failure.error.__cause__
        except Exception as error:
            _send(stream, None, _describe(error, is_ours=True))
            if method == "finish":
                raise
            continue
        if isinstance(reply, Measured):
            _send(stream, None)
            return reply
        _send(stream, reply)
    raise SystemExit("perfgate has ended")


def _send(stream: IO[str], reply: object, raised: Raised | None = None) -> None:
    stream.write(json.dumps([reply, raised], default=dataclasses.asdict) + "\n")
    stream.flush()


def _describe(error: BaseException, is_ours: bool = False) -> Raised:
    from perfgate.devices.cuda.cupti import CuptiError

    first_line = f"{type(error).__name__}: {error}".strip().partition("\n")[0]
    texts = (first_line[:300], "".join(traceback.format_exception(error)))
    summary, detail = (text.encode(errors="replace").decode() for text in texts)
    return Raised(summary, detail, is_ours, is_ours and isinstance(error, CuptiError))


def _frames() -> Iterator[FrameType]:
    """Yields the callers, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


def _is_autotuner(frame: FrameType) -> bool:
    module = str(frame.f_globals.get("__name__"))
    packages = module.split(".")
    in_library = len(packages) > 1 and any(name.lstrip("_").startswith("autotun") for name in packages)
    return in_library or module.startswith("torch._inductor")
