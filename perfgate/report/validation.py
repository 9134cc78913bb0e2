"""What `perfgate validate` prints. The records' fields are its JSON format."""

import msgspec

from perfgate.capture.validation import Mismatch, Validation
from perfgate.report.cells import duration, plain


class Variant(msgspec.Struct, frozen=True):
    command: str
    status: str
    exit_code: int
    summary: str
    is_valid: bool = False
    num_arrays_validated: int = 0
    num_mismatches: int = 0
    mismatches: list[Mismatch] = []
    success_rate: float = 0.0
    execution_time_ms: float | None = None

    @classmethod
    def of(cls, command: str, exit_code: int, found: Validation, milliseconds: float) -> "Variant":
        figures = (found.num_arrays_validated, found.num_mismatches, found.mismatches, found.success_rate)
        return cls(command, found.status, exit_code, found.summary(), found.is_valid, *figures, milliseconds)


class Report(msgspec.Struct, frozen=True):
    kernel: str
    reference: str
    launches: int
    execution_time_ms: float
    exit_code: int
    variants: list[Variant]


def render(report: Report) -> str:
    launches = f"{report.launches:,} launch{'es' * (report.launches != 1)}"
    lines = [
        report.kernel.removeprefix("void "),
        f"Reference {report.reference}: {launches}, {duration(report.execution_time_ms * 1e6)} each",
    ]
    for each in report.variants:
        time = f": {duration(each.execution_time_ms * 1e6)} each" if each.execution_time_ms else ""
        lines += ["", f"{each.command}{time}", *(f"  {line}" for line in each.summary.split("\n"))]
    return "".join(f"{line[: len(line) - len(line.lstrip(' '))]}{plain(line).lstrip()}\n" for line in lines)
