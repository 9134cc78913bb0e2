"""What the caller asked for, and the terms that follow from it and from both sides' settings."""

import math
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Protocol

from perfgate.errors import UsageError
from perfgate.results import Samples
from perfgate.spec.documents import fraction
from perfgate.spec.kernel_toml import ARCH
from perfgate.spec.settings import Settings

MOST_REPEATS = 100_000


class Progress(Protocol):
    def __call__(self, text: str, done: int, total: int, samples: Samples | None = None, /) -> None:
        """Told what is happening, how many of that step's items are done of how many, and a race's times so far."""


def silent(text: str, done: int, total: int, samples: Samples | None = None) -> None:
    pass


@dataclass(frozen=True)
class Options:
    kernels: tuple[str, ...] = ()
    cases: tuple[str, ...] = ()
    threshold: float | str | None = None
    force: bool = False
    exact: bool = False
    budget: float | None = None
    timeout: float | None = None
    seed: int = 0
    gpu: int = 0
    arch: str | None = None
    strict: bool = False
    allow_unmeasured: bool = False
    sanitize: bool = False
    warmup: int | None = None
    repeat: int | None = None

    def __post_init__(self) -> None:
        self.share()
        for name, seconds in (("budget", self.budget), ("timeout", self.timeout)):
            if seconds is not None and not (isinstance(seconds, int | float) and 0 < seconds < math.inf):
                raise UsageError(f"--{name}: {seconds!r:.40} is not a positive number of seconds")
        for name, number in (("seed", self.seed), ("gpu", self.gpu)):
            if not (isinstance(number, int) and 0 <= number < 2**32):
                raise UsageError(f"--{name}: {number!r:.40} is not a whole number from 0 to {2**32 - 1}")
        for name, count, least in (("warmup", self.warmup, 0), ("repeat", self.repeat, 1)):
            if count is not None and not (isinstance(count, int) and least <= count <= MOST_REPEATS):
                raise UsageError(f"--{name}: {count!r:.40} is not a whole number from {least} to {MOST_REPEATS:,}")
        if self.arch is not None and not ARCH.fullmatch(self.arch):
            raise UsageError(f"--arch: {self.arch!r:.40} is not an architecture; write it like sm_90")

    def share(self) -> float | None:
        """The threshold as a fraction."""
        return None if self.threshold is None else fraction(self.threshold, "--threshold")

    def wants_case(self, name: str) -> bool:
        return not self.cases or any(matches(name, glob) for glob in self.cases)


def matches(name: str, glob: str) -> bool:
    return name == glob or fnmatchcase(name, glob)


@dataclass(frozen=True)
class Terms:
    """An option wins. Otherwise the side that is harder to pass does, so that a change cannot loosen its own gate."""

    budget: float
    timeout: float
    strict: bool
    allow_unmeasured: bool
    pins_required: bool = False

    @classmethod
    def of(cls, options: Options, base: Settings, head: Settings) -> "Terms":
        return cls(
            budget=options.budget or max(base.budget, head.budget),
            timeout=options.timeout or max(base.timeout, head.timeout),
            strict=options.strict or base.strict or head.strict,
            allow_unmeasured=options.allow_unmeasured or (base.allow_unmeasured and head.allow_unmeasured),
        )
