"""Reading TOML as people save it, with errors that name the file and the key."""

import codecs
import difflib
import math
import tomllib
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

from perfgate.errors import UsageError

MAX_BYTES = 256 * 1024


def decode(data: bytes) -> str:
    """Honours byte-order marks. Bytes of a legacy encoding, in a comment say, do not stop the reading."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = data.decode("utf-16", errors="replace")
    else:
        try:
            text = data.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = data.removeprefix(codecs.BOM_UTF8).decode("cp1252", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def suggest(word: str, known: Iterable[str]) -> str | None:
    by_lower = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower()[:100], by_lower, n=1)
    return f"did you mean {by_lower[close[0]]!r}?" if close else None


def fraction(value: object, where: str) -> float:
    """Takes "2%" or 0.02. A bare 2 could mean either, so it is refused."""
    text = str(value).strip()
    try:
        number = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        number = math.nan
    if not 0 < number < math.inf:
        raise UsageError(f'{where}: {value!r:.60} is not a positive share; write it like "2%" or 0.02')
    if number >= 1 and not text.endswith("%"):
        raise UsageError(f'{where}: {text} is ambiguous; write "{text}%" or "{number * 100:g}%"')
    return number


@dataclass(frozen=True)
class Table:
    """A TOML table that knows where it came from."""

    data: dict[str, Any]
    file: str
    prefix: str = ""

    @classmethod
    def parse(cls, data: bytes, file: str) -> "Table":
        if len(data) > MAX_BYTES:
            raise UsageError(f"{file}: the file has {len(data):,} bytes; the limit is {MAX_BYTES:,}")
        text = decode(data)
        try:
            return cls(tomllib.loads(text), file)
        except (ValueError, RecursionError) as error:
            if "\n<<<<<<< " in f"\n{text}":
                raise UsageError(f"{file}: the file holds merge conflict markers; resolve the conflict") from None
            raise UsageError(f"{file}: not valid TOML: {error}; correct the syntax") from None

    def where(self, key: str) -> str:
        return f"{self.file}: {self.prefix}{key}"

    def error(self, key: str, problem: str) -> UsageError:
        return UsageError(f"{self.where(key)}: {problem}")

    def allow(self, keys: Collection[str]) -> None:
        for key in self.data:
            if key not in keys:
                raise self.error(key, f"unknown key; {suggest(key, keys) or 'use one of ' + ', '.join(keys)}")

    def table(self, key: str) -> "Table":
        return Table(self._typed(key, dict, "a table") or {}, self.file, f"{self.prefix}{key}.")

    def text(self, key: str, choices: Collection[str] = ()) -> str | None:
        value: str | None = self._typed(key, str, "text in quotes")
        if value is not None and choices and value not in choices:
            advice = suggest(value, choices) or f"use one of {', '.join(choices)}"
            raise self.error(key, f"{value!r:.60} is not known; {advice}")
        return value

    def texts(self, key: str) -> tuple[str, ...]:
        value = self.data.get(key, [])
        items = value if isinstance(value, list) else [value]
        if not all(isinstance(item, str) and item and "\0" not in item for item in items):
            raise self.error(key, f'expected text or a list of text, such as ["a", "b"], found {value!r:.60}')
        return tuple(items)

    def flag(self, key: str) -> bool:
        return bool(self._typed(key, bool, "true or false"))

    def number(self, key: str, *, zero: bool = False) -> float | None:
        if key not in self.data:
            return None
        try:
            number = float(str(self.data[key]))
        except ValueError:
            number = math.nan
        if not (0 < number < math.inf or (zero and number == 0)):
            raise self.error(key, f"expected a positive number, found {self.data[key]!r:.60}")
        return number

    def fraction(self, key: str) -> float | None:
        return fraction(self.data[key], self.where(key)) if key in self.data else None

    def _typed(self, key: str, kind: type, expected: str) -> Any:
        value = self.data.get(key)
        if value is not None and not isinstance(value, kind):
            raise self.error(key, f"expected {expected}, found {value!r:.60}")
        return value
