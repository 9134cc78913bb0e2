"""Decides what sort of program each side's command runs."""

import os
from collections.abc import Mapping
from dataclasses import dataclass

from perfgate.injected.protocol import RUN_HARNESS_VARIABLE
from perfgate.kinds.suite.environment import SideEnvironment
from perfgate.kinds.suite.failures import SideError
from perfgate.kinds.suite.native.cuda_program import CudaProgram
from perfgate.kinds.suite.native.google_benchmark import GoogleBenchmark
from perfgate.kinds.suite.native.harness import Harness
from perfgate.kinds.suite.native.launcher import Invocation, Launcher
from perfgate.kinds.suite.native.nvbench import NvBench
from perfgate.kinds.suite.native.probe import CommandProbe
from perfgate.kinds.suite.native.whole_process import WholeProcess
from perfgate.results import Side

HARNESSES: dict[str, type[Harness]] = {
    "google-benchmark": GoogleBenchmark,
    "nvbench": NvBench,
    "cuda": CudaProgram,
    "process": WholeProcess,
}
"""By the value of `harness` in a suite's table."""
_WHOLE_COMMAND = ("cuda", "process")
Recognised = Mapping[Side, list[Harness] | SideError]


@dataclass(frozen=True)
class SideCommand:
    text: str
    environment: SideEnvironment
    probe: CommandProbe
    launcher: Launcher

    def as_harness(self, name: str) -> list[Harness]:
        """Treats the whole command as one program of that sort."""
        invocation = Invocation.of_shell(self.text, self.environment, takes_arguments=name not in _WHOLE_COMMAND)
        return [HARNESSES[name](invocation, self.launcher)]

    def run_with_probe(self, let_harnesses_run: bool = False) -> SideError | None:
        variables = self.probe.recognising | ({RUN_HARNESS_VARIABLE: "1"} if let_harnesses_run else {})
        try:
            self.launcher.run(Invocation.of_shell(self.text, self.environment), variables=variables)
        except SideError as error:
            return error
        return None

    @property
    def opened_gpu_driver(self) -> bool:
        return any(os.path.basename(path).startswith("libcuda.so") for path in self.probe.loaded())


def as_told(command: SideCommand, name: str) -> list[Harness] | SideError:
    if name in _WHOLE_COMMAND:
        return command.as_harness(name)
    found = _harnesses(command, command.run_with_probe())
    if isinstance(found, SideError):
        return found
    return [each for each in found if isinstance(each, HARNESSES[name])] or command.as_harness(name)


def recognise(
    commands: Mapping[Side, SideCommand], errors: Mapping[Side, SideError | None]
) -> dict[Side, list[Harness] | SideError]:
    """Each command has run once with its probe, and `errors` has how that ended."""
    failed = [side for side in commands if errors[side]]
    if len(commands) == 2 and len(failed) == 1:
        # The sides ran at once, and the other may have held a lock or a port. So this one runs again alone.
        [side] = failed
        commands[side].probe.take_harnesses()  # Otherwise each would be reported twice.
        errors = {**errors, side: commands[side].run_with_probe()}
    # If either side uses the GPU, both must be read in the same way.
    otherwise = "cuda" if any(each.opened_gpu_driver for each in commands.values()) else "process"
    recognised: dict[Side, list[Harness] | SideError] = {}
    for side, command in commands.items():
        found = _harnesses(command, errors[side])
        recognised[side] = found or command.as_harness(
            "google-benchmark" if command.probe.missed_google_benchmark else otherwise
        )
    return recognised


def is_whole_command(found: list[Harness] | SideError) -> bool:
    return isinstance(found, list) and isinstance(found[0], CudaProgram | WholeProcess)


def _harnesses(command: SideCommand, error: SideError | None) -> list[Harness] | SideError:
    found = command.probe.take_harnesses()
    if found and error:
        # The probe ended each harness at its start, and a script may have needed its results to go on to the next.
        error = command.run_with_probe(let_harnesses_run=True)
        found = command.probe.take_harnesses()
    return error or [HARNESSES[name](invocation, command.launcher) for name, invocation in found]
