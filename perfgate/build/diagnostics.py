"""Reads the error messages of compilers and linkers."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from perfgate.errors import UnmeasurableError

_DIAGNOSTIC = re.compile(r"^(.+?)(?::(\d+)(?::\d+)?|\((\d+)\)): (?:fatal |catastrophic )?error[^:\n]*: (.*)", re.M)
# The lines that lead from an error in a system header back to the kernel: gcc's, clang's and nvcc's.
_CONTEXTS = (
    re.compile(r"^(?P<file>[^/\s].*?):(?P<line>\d+):\d+: +(?:required from|note:)", re.M),
    re.compile(r' at line (?P<line>\d+) of "?(?P<file>[^/"].*?)"? *$', re.M),
    re.compile(r"^(?:In file included| +) from (?P<file>[^/].*?):(?P<line>\d+)", re.M),
)
_MISSING_SYMBOL = re.compile(r"(?:[Uu]ndefined reference to (?:symbol )?[`']|undefined symbol: )([^'\n]+)")
_MOST_SYMBOLS = 8
_LINK_ERROR = re.compile(r"(?:multiple definition of|cannot find -l)[^;\n]*")
_OTHER_ERROR = re.compile(r"^.*\b(?:fatal|error)\b.*", re.M | re.I)
_CAUSES = (
    _DIAGNOSTIC,
    re.compile(rf"^.*(?:undefined reference|{_LINK_ERROR.pattern})", re.M),
    re.compile(r"^(?!-- ).*(?:\berror\b|not found$)", re.M | re.I),  # CMake begins its status lines with two dashes.
)
_MACHINE_FAULT = re.compile(
    r"No space left on device|Disk quota exceeded|File size limit exceeded|Killed signal terminated|"
    r"virtual memory exhausted|out of memory allocating|Unsupported gpu architecture|unsupported GNU version|"
    r"Failed to preprocess host compiler properties|cannot execute .cc1|"
    r"fatbinary fatal.*'keyword=value' format"  # A comma in TMPDIR.
)


class Diagnostic(NamedTuple):
    file: str
    line: int
    message: str


def machine_fault(output: str) -> UnmeasurableError | None:
    line = next((line for line in output.splitlines() if _MACHINE_FAULT.search(line)), None)
    return UnmeasurableError(f"the compiler cannot work on this machine: {line.strip()}") if line else None


def first_located_error(output: str) -> Diagnostic | None:
    found = _DIAGNOSTIC.search(output)
    return Diagnostic(found[1], int(found[2] or found[3]), found[4]) if found else None


def start_of_cause(log: str) -> int | None:
    """Returns the offset of the line that best says why a build failed. Earlier lines may report harmless failures."""
    return next((found.start() for pattern in _CAUSES if (found := pattern.search(log))), None)


def places_leading_to_error(output: str) -> Iterator[tuple[str, int]]:
    """Yields the relative paths and lines through which the compiler came to an error in a system header."""
    for pattern in _CONTEXTS:
        for context in pattern.finditer(output):
            yield context["file"], int(context["line"])


def summary(output: str) -> str:
    """Returns one line for a failure that has no place in a source, such as the linker's."""
    if missing := list(dict.fromkeys(_MISSING_SYMBOL.findall(output))):
        return _about_missing(missing)
    other = _LINK_ERROR.search(output) or _OTHER_ERROR.search(output)
    return (other[0] if other else output.strip().rpartition("\n")[2]).strip()


def first_error_line(output: str) -> str:
    """Returns all the output if no line mentions an error."""
    return next((line for line in output.splitlines() if "error" in line), output)


def _about_missing(symbols: list[str]) -> str:
    listed = ", ".join(f"`{name:.120}`" for name in symbols[:_MOST_SYMBOLS])
    rest = f" and {len(symbols) - _MOST_SYMBOLS} more" if len(symbols) > _MOST_SYMBOLS else ""
    return (
        f"undefined reference to {listed}{rest}; list the file that defines it under `source`, or its library under "
        "`flags`, or define it in `prelude`"
    )
