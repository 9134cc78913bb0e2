"""A fork server imports a Python entry's third-party modules once, and never what would change a verdict."""

import subprocess
import sys
import tempfile
from pathlib import Path

import msgspec
import pytest

import perfgate
from perfgate.worker.isolated.fork_server import ForkServer, Preload
from perfgate.worker.isolated.requests import Detach, SideReply
from python_toys import SCRIPT, python_kernel, script
from toys import FOLDER, gate, said, verdicts

LOGGED = "import os\nwith open(os.environ['IMPORT_LOG'], 'a') as log: log.write('x')\n"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs the package `heavy`, and returns a function that counts its imports since it was last called."""
    site, log = tmp_path / "site-packages", tmp_path / "log"
    site.mkdir()
    monkeypatch.setenv("PYTHONPATH", str(site))
    monkeypatch.setenv("IMPORT_LOG", str(log))

    def imports():
        count = len(log.read_text())
        log.write_text("")
        return count

    def install(text="", **others):
        for name, source in {"heavy": LOGGED + text, **others}.items():
            (site / f"{name}.py").write_text(source)
        return imports

    return install


def again(project):
    return perfgate.compare("HEAD~", "HEAD", project.path)


def test_a_later_run_imports_once_for_all_its_processes(project, install):
    imports = install()
    result = gate(project, python_kernel(top="import heavy"), {SCRIPT: script(top="import heavy", micros=3000)})
    assert verdicts(result) == {"double:main": "slower"}
    assert imports() == 3  # Once for each side, and once for the server from which the confirming ones came.
    assert verdicts(again(project)) == {"double:main": "slower"}
    assert imports() == 1


def test_a_library_that_imports_the_project_never_serves_one_sides_code_to_the_other(project, install):
    install("from gain import GAIN", gain="GAIN = 2")
    before = python_kernel(top="import heavy", body="return heavy.GAIN * x") | {"gain.py": "GAIN = 2"}
    assert set(verdicts(gate(project, before, {"gain.py": "GAIN = 3"})).values()) == {"wrong"}
    for _ in range(2):
        assert set(verdicts(again(project)).values()) == {"wrong"}


def test_a_library_that_the_project_comes_to_hold_is_not_preloaded(project, install):
    install("GAIN = 2")
    before = python_kernel(top="import heavy", body="return heavy.GAIN * x")
    assert gate(project, before, {SCRIPT: script("return x * heavy.GAIN", top="import heavy")}).passed
    assert set(verdicts(gate(project, {}, {"heavy.py": "GAIN = 3"})).values()) == {"wrong"}


def test_a_library_that_starts_a_thread_is_imported_afresh(project, install):
    install(
        "from concurrent.futures import ThreadPoolExecutor\npool = ThreadPoolExecutor(1)\npool.submit(int).result()"
    )
    options = {"top": "import heavy", "body": "return heavy.pool.submit(lambda: 2 * x).result(2)"}
    result = gate(project, python_kernel(**options), {SCRIPT: script(micros=4000, **options)})
    for each in (result, again(project)):
        assert verdicts(each) == {"double:main": "slower"}, said(each)


ALLOCATOR = """
#define _GNU_SOURCE
#include <pthread.h>
#include <unistd.h>
static void *idle(void *unused) { pause(); return unused; }
void start(void) {
    pthread_t thread;
    pthread_create(&thread, 0, idle, 0);
    pthread_setname_np(thread, "jemalloc_bg_thd");
}
"""


@pytest.fixture
def starts_allocator(tmp_path):
    library = tmp_path / "allocator.so"
    subprocess.run(["cc", "-shared", "-pthread", "-o", library, "-xc", "-"], input=ALLOCATOR, text=True, check=True)
    return f"import ctypes\nctypes.CDLL({str(library)!r}).start()"


def test_jemallocs_thread_does_not_stop_the_preloading(project, install, starts_allocator):
    """PyArrow starts one, and pandas, scikit-learn and transformers import PyArrow wherever it is installed."""
    imports = install(starts_allocator)
    gate(project, python_kernel(top="import heavy"), {SCRIPT: script(top="import heavy", micros=3000)})
    imports()
    assert verdicts(again(project)) == {"double:main": "slower"}
    assert imports() == 1


def test_jemallocs_thread_costs_no_fork_for_each_module(install, starts_allocator):
    install(starts_allocator, first="", second="")
    code = """import os
from perfgate.worker.isolated.preloading import import_all
import_all(["colorsys"], frozenset(), None)  # This ends OpenBLAS's threads.
os.register_at_fork(before=lambda: print("fork"))
print(import_all(["heavy", "first", "second"], frozenset(), None))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "None\n"


def test_cupys_other_packages_do_not_stop_the_preloading(project, install):
    """A GPU side has imported CuPy. PyTorch's compiler then walks sys.modules, which makes CuPy import cupyx."""
    imports = install(cupy="", cupyx="import cupy")
    top = "import cupyx, heavy"
    gate(project, python_kernel('arrays = "numpy"', top=top), {SCRIPT: script(top=top, micros=3000)})
    imports()
    assert verdicts(again(project)) == {"double:main": "slower"}
    assert imports() == 1


def test_triton_hashes_its_own_files_once_for_all_processes(project, install, tmp_path):
    hashes = install()
    (runtime := tmp_path / "site-packages/triton/runtime").mkdir(parents=True)
    (runtime / "cache.py").write_text(f"import functools\n@functools.cache\ndef triton_key(): exec({LOGGED!r})")
    options = {"top": "from triton.runtime.cache import triton_key", "body": "triton_key(); return 2 * x"}
    gate(project, python_kernel('arrays = "numpy"', **options), {SCRIPT: script(micros=3000, **options)})
    hashes()
    assert verdicts(again(project)) == {"double:main": "slower"}
    assert hashes() == 1


def test_a_variable_that_head_sets_reaches_the_library(project, install):
    install("GAIN = int(os.environ.get('HEAVY_GAIN', 2))")
    body = "return heavy.GAIN * x"
    assert gate(
        project, python_kernel(top="import heavy", body=body), {SCRIPT: script(body, 1001, "import heavy")}
    ).passed
    head = {SCRIPT: script(body, top="import os\nos.environ.setdefault('HEAVY_GAIN', '3')\nimport heavy")}
    for result in (gate(project, {}, head), again(project)):
        assert set(verdicts(result).values()) == {"wrong"}


AUTOTUNER = """
class Autotuner:
    def _bench(self, x, config):
        exec({!r})
        return [1.0]
    def run(self, x):
        if len(x) not in self.cache:
            self.cache[len(x)] = self._bench(x, config=1)
"""


def test_only_declared_sizes_of_changed_kernels_are_tuned_and_each_once(project, install, tmp_path):
    """The autotuner stands in for Triton's, which needs a GPU."""
    trials = install()
    (runtime := tmp_path / "site-packages/triton/runtime").mkdir(parents=True)
    (runtime / "autotuner.py").write_text(AUTOTUNER.format(LOGGED))
    top = "import types\nfrom triton.runtime.autotuner import Autotuner\ntuner = Autotuner()\n"
    top += "tuner.fn, tuner.cache = types.SimpleNamespace(src={!r}), {{}}"
    body = "tuner.run(x); return 2 * x"
    before = python_kernel('arrays = "numpy"', top=top.format("old"), body=body)
    for source, count in (("old", 2), ("new", 2), ("new", 0)):  # The kernel declares two sizes.
        result = gate(project, before, {SCRIPT: script(body, top=top.format(source), micros=3000)})
        assert verdicts(result) == {"double:main": "slower"}
        assert trials() == count


def test_an_installed_package_may_have_the_name_of_the_kernels_folder(project, install, tmp_path):
    install()
    (tmp_path / "site-packages/kernels").mkdir()
    (tmp_path / "site-packages/kernels/__init__.py").write_text("GAIN = 2")
    head = script("return kernels.GAIN * x", top="import kernels")
    result = gate(project, python_kernel(), {SCRIPT: head}, cases=["main"])
    assert verdicts(result) == {"double:main": "same"}, said(result)


def test_head_is_judged_as_if_nothing_had_been_preloaded(project, install):
    install("GAIN = 2\nif os.environ.get('HEAVY_EXTRAS'): EXTRA = 3")
    base = python_kernel(top="import heavy", body="return heavy.GAIN * x")
    needs_variable = "import os\nos.environ['HEAVY_EXTRAS'] = '1'\nimport heavy\nheavy.GAIN = heavy.EXTRA"
    own_copy = "import sys\nsys.path.insert(0, 'vendored')\nimport heavy"
    # The first run learns the imports.
    for top in ("import heavy\nheavy.GAIN = 3", own_copy, needs_variable):
        head = {SCRIPT: script("return heavy.GAIN * x", top=top), f"{FOLDER}/vendored/heavy.py": "GAIN = 3"}
        result = gate(project, base, head, cases=["main"])
        assert verdicts(result) == {"double:main": "wrong"}, top


DRIVER = """
static int is_open;
int cuInit(void) { is_open = 1; return 0; }
int cuDeviceGetCount(int *count) { return is_open ? 0 : 3; }
"""


def test_a_server_lets_go_of_a_driver_that_a_module_has_started(install, tmp_path, monkeypatch):
    driver = tmp_path / "libcuda.so.1"
    command = ["cc", "-shared", "-Wl,-soname,libcuda.so.1", "-o", driver, "-xc", "-"]
    subprocess.run(command, input=DRIVER, text=True, check=True)
    install(f"import ctypes\ndriver = ctypes.CDLL({str(driver)!r})", opens="import heavy\nheavy.driver.cuInit()")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    server = ForkServer(Preload(modules=("heavy", "opens")))
    try:
        number, connection = server.start()
        connection.send_bytes(msgspec.msgpack.encode(Detach()))
        assert msgspec.msgpack.decode(connection.recv_bytes(), type=SideReply).unfit_after == 1
        server.end(number)
        assert str(driver) not in Path(f"/proc/{server._process.pid}/maps").read_text()
    finally:
        server._socket.close()
        server._process.wait()
