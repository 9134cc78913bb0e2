"""Splitting a run over the jobs of a CI matrix, and making sure that every part came back."""

import hashlib
import secrets
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from perfgate.errors import UsageError
from perfgate.gate.options import MOST_SHARDS, Options
from perfgate.gate.pairs import Pair
from perfgate.gate.selection import Selection
from perfgate.repo.revisions import Span
from perfgate.results import Note, Result, Shard


def take(chosen: Selection, span: Span, options: Options) -> tuple[Selection, Shard | None]:
    """Deals the kernels out in turn. Every job must deal alike, so nothing that a machine has cached may count."""
    if (part := options.part()) is None:
        return chosen, None
    index, count = part
    busy = {pair.name for pair in chosen.pairs if _looks_changed(pair)}
    names = sorted(
        {row.kernel for row in chosen.rows} | {pair.name for pair in chosen.pairs},
        key=lambda name: (name not in busy, name),
    )
    mine = set(names[index - 1 :: count])
    switches = (options.force, options.strict, options.sanitize, options.allow_unmeasured)
    terms = (sorted(options.cases), options.share(), switches)
    plan = hashlib.sha256(ascii((names, terms, span.head_tree.identity)).encode()).hexdigest()[:16]
    note = Note(
        "shard", f"shard {index} of {count} has {len(mine)} of {len(names)} kernels; perfgate report merges them"
    )
    kept = replace(
        chosen,
        rows=[row for row in chosen.rows if row.kernel in mine],
        pairs=[pair for pair in chosen.pairs if pair.name in mine],
        changed=[pair for pair in chosen.changed if pair.name in mine],
        notes=[*chosen.notes, note],
    )
    return kept, Shard(index, count, plan, secrets.token_hex(8))


def count_whole_runs(saved: Sequence[tuple[str, Result]]) -> int:
    """Raises unless the shards add up. Several kinds of machine may each bring a whole set."""
    sets: defaultdict[tuple[int, str], dict[int, list[tuple[str, Result]]]] = defaultdict(lambda: defaultdict(list))
    for name, result in saved:
        if shard := result.shard:
            if not 1 <= shard.index <= shard.count <= MOST_SHARDS:
                raise UsageError(f"{name}: not a perfgate result: there is no shard {shard.index}/{shard.count}")
            sets[shard.count, shard.plan][shard.index].append((name, result))
    whole = sum(result.shard is None for _, result in saved)
    for (count, plan), by_index in sets.items():
        whole += (expected := max(_machines(copies) for copies in by_index.values()))
        for index, copies in by_index.items():
            marks = [mark for _, each in copies for mark in (each.shard, each.machine.gpu) if mark]
            if len(copies) > expected or len(set(marks)) < len(marks):
                raise UsageError(f"{copies[0][0]} and {copies[-1][0]} are both shard {index}/{count}; keep one")
        fullest = " and ".join(name for name, _ in max(by_index.values(), key=len)[:2])
        if missing := [f"{index}/{count}" for index in range(1, count + 1) if len(by_index[index]) < expected]:
            advice = _misfit(saved, count, plan) or "give each shard's result once"
            raise UsageError(f"missing beside {fullest}: shard {', '.join(missing[:8])}; {advice}")
    return whole


def _misfit(saved: Sequence[tuple[str, Result]], count: int, plan: str) -> str | None:
    for name, shard in ((name, each.shard) for name, each in saved if each.shard):
        if shard.count != count:
            return f"{name} is one of {shard.count} shards, not of {count}"
        if shard.plan != plan:
            options = "-k, --case, --threshold, --force, --strict, --sanitize and --allow-unmeasured"
            return f"{name} had other options or other files ({options} must agree)"
    return None


def _machines(copies: list[tuple[str, Result]]) -> int:
    """A shard that ran nothing has not looked for its GPU, and may be of any kind."""
    return len({each.machine.name if any(row.head for row in each.rows) else each.shard for _, each in copies})


def _looks_changed(pair: Pair) -> bool:
    base, head = pair.base, pair.head
    return base is None or not pair.same_workload or head.spec.is_traced or base.evidence.files != head.evidence.files
