"""What the caller asked for, and the terms that follow from it and from both sides' settings."""

import math
import os
import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, Protocol

from perfgate.errors import UsageError
from perfgate.results import Samples
from perfgate.spec.documents import fraction
from perfgate.spec.kernel_toml import ARCH
from perfgate.spec.settings import Settings

MOST_REPEATS, MOST_SHARDS = 100_000, 1024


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
    every_gpu: bool = False
    shard: str | None = None
    cluster: str | None = None

    def __post_init__(self) -> None:
        self.share()
        self.part()
        if self.cluster is not None and not (self.cluster.strip() and self.cluster.isprintable()):
            raise UsageError("--cluster: write the scheduler's address like tcp://host:8786")
        if self.cluster and self.every_gpu:
            raise UsageError("--gpu all is for this host; on a cluster, start a worker for each GPU")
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

    @classmethod
    def spread(cls, gpu: int | str = 0, cluster: str | None = None, **rest: Any) -> "Options":
        """For the gate itself, where `gpu` may be "all", and the environment may name a cluster."""
        index = 0 if gpu == "all" else int(gpu) if isinstance(gpu, str) and gpu.isdecimal() and len(gpu) < 20 else gpu
        if isinstance(index, str):
            raise UsageError(f"--gpu: {gpu!r:.40} is neither a GPU's number nor all")
        cluster = (os.environ.get("PERFGATE_CLUSTER") if cluster is None else cluster) or None
        return cls(gpu=index, every_gpu=gpu == "all", cluster=cluster, **rest)

    def part(self) -> tuple[int, int] | None:
        """The shard, and how many there are."""
        if self.shard is None:
            return None
        found = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", str(self.shard))
        if not (found and 1 <= int(found[1]) <= int(found[2]) <= MOST_SHARDS):
            raise UsageError(
                f"--shard: {self.shard!r:.40} is not I/N; count from 1, as in 1/4, to at most {MOST_SHARDS}"
            )
        return int(found[1]), int(found[2])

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
