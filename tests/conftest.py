import functools
import os
import shutil
import subprocess

import pytest
from hypothesis import settings

from projects import Project

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@functools.cache
def has_gpu():
    found = shutil.which("nvidia-smi") and subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True)
    return bool(found and found.returncode == 0 and "GPU" in found.stdout)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("needs an NVIDIA GPU")
    if item.get_closest_marker("nvcc") and not (shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")):
        pytest.skip("needs nvcc")


@pytest.fixture(scope="session", autouse=True)
def isolated(tmp_path_factory):
    """Keeps the developer's git settings, cache and CI variables out of every test."""
    home = tmp_path_factory.mktemp("home")
    (home / "gitconfig").write_text(
        '[user]\nname = Test\nemail = test@example.invalid\n[protocol "file"]\nallow = always\n'
        "[init]\ndefaultBranch = main\n"
    )
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("GIT_", "GITHUB_", "PERFGATE_", "PRE_COMMIT")) or name in ("FORCE_COLOR", "NO_COLOR"):
                patch.delenv(name)
        patch.setenv("GIT_CONFIG_GLOBAL", str(home / "gitconfig"))
        patch.setenv("GIT_CONFIG_NOSYSTEM", "1")
        patch.setenv("OPENBLAS_NUM_THREADS", "1")  # Its threads spin in each of the many short processes.
        patch.setenv("PERFGATE_CACHE", str(home / "cache"))
        yield


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")
