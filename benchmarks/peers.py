"""perfgate and its peers side by side, each comparing identical code with warm caches. Whole processes are timed.

python benchmarks/peers.py gpu [RUNS]    # needs cuda-bench[compare], PyTorch and Triton
python benchmarks/peers.py cpu [RUNS]    # needs asv
"""

import contextlib
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import suite
from scipy.stats import mannwhitneyu
from tabulate import tabulate

SIDE = Path(__file__).with_name("peer_side.py")
Outcome = tuple[float, float | None, Counter]
"""Seconds in all, seconds of measuring, and the verdicts."""


def perfgate(root: Path, *revisions: str) -> Outcome:
    seconds, done = suite.python(root, "-m", "perfgate", "compare", *revisions, "--force", "--format", "json")
    return outcome_of(seconds, done.stdout)


def outcome_of(seconds: float, report: str) -> Outcome:
    rows = json.loads(report)["rows"]
    return seconds, sum(row["seconds"] for row in rows), Counter(row["verdict"] for row in rows)


@contextlib.contextmanager
def watching(root: Path) -> Iterator[Callable[[Path], Outcome]]:
    """Yields a tool that saves a file, and waits for the verdict of `compare --watch`."""
    report = root.with_name("watch.json")
    command = [sys.executable, "-m", "perfgate", "compare", "HEAD", "--force", "--watch", "-o", report]
    with subprocess.Popen(command, cwd=root, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as watch:
        verdicts = (line for line in watch.stderr if "waiting for a change" in line)

        def save(root: Path) -> Outcome:
            time.sleep(2)  # Nobody saves again at once, and perfgate prepares its next processes meanwhile.
            start = time.monotonic()
            (root / "notes.txt").write_text(str(start))
            next(verdicts)
            return outcome_of(time.monotonic() - start, report.read_text())

        try:
            next(verdicts)
            yield save
        finally:
            watch.terminate()


def both_sides(root: Path, *words: str) -> tuple[float, float]:
    runs = [suite.python(root, SIDE, *words, f"{side}.json") for side in "ab"]
    return sum(seconds for seconds, _ in runs), sum(float(done.stderr.split()[-1]) for _, done in runs)


def nvbench(mode: str, root: Path) -> Outcome:
    seconds, measuring = both_sides(root, "nvbench", mode, "--jsonbin")
    more, done = suite.python(root, "-m", "cuda.bench.scripts.nvbench_compare_robust", "--no-color", "a.json", "b.json")
    words = {"Unchanged": "same", "Improvement": "faster", "Regression": "slower", "Ambiguous": "inconclusive"}
    found = {ours: int(re.search(rf"- {theirs} .*: (\d+)", done.stdout)[1]) for theirs, ours in words.items()}
    return seconds + more, measuring, +Counter(found)


def do_bench(root: Path) -> Outcome:
    seconds, measuring = both_sides(root, "do_bench")
    base, head = (json.loads((root / f"{side}.json").read_text()) for side in "ab")
    verdicts = Counter()
    for name in base:
        test = mannwhitneyu(head[name], base[name])
        is_slower = test.statistic > len(head[name]) * len(base[name]) / 2
        if test.pvalue >= 0.05:
            verdicts["same"] += 1
        else:
            verdicts["slower" if is_slower else "faster"] += 1
    return seconds, measuring, verdicts


def compare_tools(root: Path, tools: dict, runs: int, slow: str = "") -> None:
    """The tools take turns. The `slow` one runs once, on caches that the others have warmed."""
    found = defaultdict(list)
    for turn in range(runs + 1):
        for name, tool in tools.items():
            if name != slow or turn == runs:
                outcome = tool(root)
                print(name, outcome, file=sys.stderr)
                if turn > 0:  # The first turn only warms the caches.
                    found[name].append(outcome)
    table = []
    for name in tools:
        seconds, measuring, verdicts = zip(*found[name], strict=True)
        spread = f"{statistics.median(seconds):.2f} s ({min(seconds):.2f} to {max(seconds):.2f})"
        tally = ", ".join(f"{count} {verdict}" for verdict, count in sum(verdicts, Counter()).most_common())
        table.append([name, len(seconds), spread, measuring[0] and f"{statistics.median(measuring):.2f} s", tally])
    print(tabulate(table, ["Tool", "Runs", "A comparison", "Measuring", "Verdicts"], "pipe"))


def main(device: str, runs: int = 5) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary, "project")
        os.environ["HOME"] = temporary  # asv keeps its description of the machine there.
        if device == "gpu":
            tools = {
                "perfgate": lambda root: perfgate(root, "HEAD", "HEAD"),
                "NVBench, tuned": partial(nvbench, "tuned"),
                "NVBench, defaults": partial(nvbench, "defaults"),
                "do_bench and Mann-Whitney": do_bench,
            }
            compare_tools(suite.gpu_repository(root), tools, runs, slow="NVBench, defaults")
            with watching(root) as save:
                compare_tools(root, {"perfgate, again under --watch": save}, runs)
        else:
            import asv_project

            asv_project.create(root)
            for title, revisions in asv_project.COMPARISONS.items():
                print(title)
                tools = {
                    "perfgate": lambda root, revisions=revisions: perfgate(root, *revisions),
                    "asv, defaults": partial(asv_project.continuous, revisions),
                    "asv, tuned": partial(asv_project.continuous, (*asv_project.TUNED, *revisions)),
                }
                compare_tools(root, tools, runs)


if __name__ == "__main__":
    if sys.argv[1:2] not in (["cpu"], ["gpu"]):
        sys.exit(__doc__)
    main(sys.argv[1], *map(int, sys.argv[2:3]))
