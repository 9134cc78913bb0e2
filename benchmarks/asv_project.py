"""A repository of C kernels that both perfgate and asv can compare."""

import json
import re
from collections import Counter
from pathlib import Path

import suite

TUNED = ("--factor", "1.03", "-a", "rounds=10")
COMPARISONS = {"Identical code": ("HEAD~2", "HEAD~1"), "6% more work in one kernel": ("HEAD~1", "HEAD")}
_EACH = "for (int i = 0; i < n; i++)"
_CHAIN = f"{_EACH} {{ float v = 0; for (int s = 0; s < STEPS; s++) v = 0.5f * v + x[i]; y[i] = v; }}"
# Each with its size, its body and its reference.
KERNELS = {
    "scale": (2**14, f"{_EACH} y[i] = 2 * x[i];", "2 * x"),
    "reverse": (2**15, f"{_EACH} y[i] = x[n - 1 - i];", "x[::-1]"),
    "running_max": (2**14, f"float m = x[0]; {_EACH} y[i] = m = x[i] > m ? x[i] : m;", "np.maximum.accumulate(x)"),
    "stencil": (2**16, f"y[0] = x[0]; {_EACH} if (i) y[i] = x[i] - x[i - 1];", "np.diff(x, prepend=0)"),
    "prefix_sum": (2**16, f"double sum = 0; {_EACH} y[i] = sum += x[i];", "np.cumsum(x, dtype=float)"),
    "stream": (2**19, f"{_EACH} y[i] = 2 * x[i] + 1;", "2 * x + 1"),
    "chain": (2**6, _CHAIN, "2 * x"),
}
_BUILD = """
import pathlib, subprocess, sys
for source in pathlib.Path("kernels").glob("*/k.c"):
    library = f"{sys.argv[1]}/{source.parent.name}.so"
    subprocess.run(["cc", "-O3", "-shared", "-fPIC", source, "-o", library], check=True)
"""
# It needs no packages, so that asv's environment is as quick to start as it can be.
_BENCHMARK = """
class Kernel_{name}:
    def setup(self):
        self.solve = ctypes.CDLL(os.path.join(os.environ["ASV_ENV_DIR"], "{name}.so")).solve
        self.x = (ctypes.c_float * {n}).from_buffer(array.array("f", [0.25, -0.5, 1, 0.75]) * ({n} // 4))
        self.y = (ctypes.c_float * {n})()
    def time_it(self):
        self.solve(self.x, self.y, {n})
"""
_SETTINGS = {
    "version": 1,
    "project": "kernels",
    "repo": ".",
    "branches": ["main"],
    "environment_type": "virtualenv",
    **{f"{name}_dir": f"../{name}" for name in ("env", "results", "html")},
    "build_command": ["python build.py {build_cache_dir}"],
    "install_command": ["/bin/sh -c 'cp {build_cache_dir}/*.so {env_dir}'"],
    "uninstall_command": [],
    "build_cache_size": 4,
}


def create(root: Path) -> None:
    for name, (n, body, reference) in KERNELS.items():
        folder = root / "kernels" / name
        folder.mkdir(parents=True)
        (folder / "k.c").write_text(f"#define STEPS 1500\nvoid solve(const float *x, float *y, int n) {{ {body} }}\n")
        (folder / "k_ref.py").write_text(f"import numpy as np\ndef reference(*, x, **_):\n    return {reference}\n")
        (folder / "kernel.toml").write_text(f'[buffers]\nx = "n"\ny = "n"\n[cases]\nmain = {{ n = {n} }}\n')
    (root / "benchmarks").mkdir()
    classes = "".join(_BENCHMARK.format(name=name, n=kernel[0]) for name, kernel in KERNELS.items())
    (root / "benchmarks/__init__.py").write_text("")
    (root / "benchmarks/kernels.py").write_text(f"import array, ctypes, os\n{classes}")
    (root / "build.py").write_text(_BUILD)
    (root / "asv.conf.json").write_text(json.dumps(_SETTINGS))
    suite.commit(root)
    (root / "README").write_text("No kernel changes here.\n")
    suite.commit(root)
    chain = root / "kernels/chain/k.c"
    chain.write_text(chain.read_text().replace("1500", "1590"))
    suite.commit(root)
    suite.python(root, "-m", "asv", "machine", "--yes")


def continuous(words: tuple[str, ...], root: Path) -> tuple[float, None, Counter]:
    seconds, done = suite.python(root, "-m", "asv", "continuous", "--no-only-changed", *words)
    marks = re.findall(r"^\| ([-+ ]) +\|.*\d.*\| kernels\.", done.stdout, re.M)
    assert len(marks) == len(KERNELS), done.stdout + done.stderr
    return seconds, None, Counter({"+": "slower", "-": "faster", " ": "same"}[mark] for mark in marks)
