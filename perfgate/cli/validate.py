"""perfgate validate"""

import contextlib
import os
import shlex
from pathlib import Path
from typing import Any

import click

from perfgate.capture import snapshot, validator
from perfgate.capture.snapshot import Snapshot
from perfgate.capture.validator import Validator
from perfgate.cli import output
from perfgate.cli.shared_options import table_or_json
from perfgate.errors import BrokenProgramError, PerfgateError, UnmeasurableError, UsageError
from perfgate.report import validation
from perfgate.report.validation import Report, Variant
from perfgate.results import FAILED, MISUSED, PASSED, UNKNOWN

_CODES = {"valid": PASSED, "wrong": FAILED, "inputs-differ": UNKNOWN}


@click.command("validate")
@click.option("--kernel-name", required=True, metavar="NAME", help="Such as scale, ns::scale or 'scale<float>'.")
@click.option("--ref-binary", required=True, metavar="COMMAND", help="The reference program, or a saved snapshot.")
@click.option("--opt-binary", "variants", multiple=True, metavar="COMMAND", help="One to check. Repeatable.")
@click.option("--atol", "--tolerance", type=float, help="[default: 1e-6; less for values under 1e-4]")
@click.option("--rtol", type=float, help="[default: 1e-5; more for 16-bit types]")
@click.option("--equal-nan", is_flag=True, help="Let a NaN match a NaN.")
@click.option(
    "--timeout", type=float, default=validator.TIMEOUT, metavar="SECONDS", help="For a program. [default: 30]"
)
@click.option("--working-dir", type=Path, default=Path(), metavar="FOLDER", help="Where the programs run.")
@click.option("--signature", metavar="TEXT", help="The parameters, such as 'const float *x, float *y, int n'.")
@click.option("--ignore", multiple=True, metavar="ARGUMENT", help="Do not compare this one. Repeatable.")
@click.option("--launches", type=int, metavar="N", help="Capture only the first N. [default: all]")
@click.option("--save", type=click.Path(dir_okay=False, path_type=Path), help="Keep the reference's snapshot here.")
@table_or_json
def command(
    kernel_name: str,
    ref_binary: str,
    variants: tuple[str, ...],
    timeout: float,
    working_dir: Path,
    save: Path | None,
    format_name: str,
    **rest: Any,
) -> int:
    """Compare one CUDA kernel's outputs in programs that are run as they are.

    Exits 0 if all match, 1 if one is wrong or crashes, 2 on bad input, and 3 if it could not tell, as when the inputs
    differ.
    """
    if not variants and not save:
        raise UsageError("there is nothing to compare with; add --opt-binary, or --save to keep the reference")
    limits = {name: rest.pop(name) for name in ("atol", "rtol", "equal_nan")}
    validator.Limits(limits["atol"], limits["rtol"])
    judge = Validator(ref_binary, kernel_name, working_dir, **rest)
    saved = {each: path for each in (ref_binary, *variants) if (path := _saved(each, working_dir))}
    programs = [Path(validator.words_of(each, working_dir)[0]) for each in (ref_binary, *variants) if each not in saved]
    if save and save.exists() and any(map(save.samefile, (*programs, *saved.values()))):
        raise UsageError(f"--save: {save} is one of the things to compare; choose another name")
    if save:
        output.check_writable(save)

    def take(source: str) -> Snapshot:
        return judge.load_snapshot(saved[source]) if source in saved else judge.capture_snapshot(source, timeout)

    try:
        reference = take(ref_binary)
    except BrokenProgramError as error:
        last = f" (its last line: {error.log.splitlines()[-1]})" if error.log else ""
        raise UnmeasurableError(f"the reference: {error}{last}") from None
    if save:
        reference.save(save)
    found = []
    for source in variants:
        try:
            other = take(source)
            result = judge.compare_snapshots(reference, other, **limits)
            found.append(Variant.of(source, _CODES[result.status], result, other.execution_time_ms))
        except BrokenProgramError as error:
            found.append(Variant(source, "broken", FAILED, "\n  ".join([f"Broken: {error}", *error.log.splitlines()])))
        except PerfgateError as error:
            code = MISUSED if isinstance(error, UsageError) else UNKNOWN
            found.append(Variant(source, "unmeasured", code, f"Not compared: {error}"))
    code = min((each.exit_code for each in found if each.exit_code), default=PASSED)
    record = snapshot.record_of(reference)
    report = Report(record.kernel, ref_binary, len(record.times_ns), reference.execution_time_ms, code, found)
    output.show(report, validation.render(report), format_name)
    return code


def _saved(source: str, folder: Path) -> Path | None:
    """By its first bytes, so that a snapshot that was cut short is called that."""
    names = [source]
    with contextlib.suppress(ValueError):
        names += words if len(words := shlex.split(source)) == 1 else []
    paths = (path for name in names for path in (Path(name), folder / name) if os.path.isfile(path))
    if (path := next(paths, None)) is None:
        return None
    with path.open("rb") as file:
        return path if file.read(4) == b"PK\x03\x04" else None
