import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from perfgate.errors import PerfgateError
from perfgate.system import processes
from perfgate.system.scratch import GIT_LOCAL_VARIABLES, open_scratch

# Leaves three processes: itself, one in a session of its own, and one with no environment.
FAMILY = """
import os, subprocess, time
escaped = subprocess.Popen(["sleep", "300"], start_new_session=True)
unmarked = subprocess.Popen(["/bin/sleep", "300"], env={})
print(os.getpid(), escaped.pid, unmarked.pid, flush=True)
time.sleep(300)
"""
RUN = f"""
import sys, time
from perfgate.system.processes import Child
from perfgate.system.scratch import open_scratch
with open_scratch() as scratch:
    child = Child([sys.executable, "-uc", {FAMILY!r}], scratch.path, scratch.environment())
    output = ""
    while not output.endswith("\\n"):
        child.drain(60)
        output += child.take_output()
    print(scratch.path, output, end="", flush=True)
    sys.stdin.read()
"""


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] not in "ZX"
    except OSError:
        return False


def eventually(condition):
    return any(condition() or time.sleep(0.02) for _ in range(1500))


@pytest.mark.parametrize("ending", [None, signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_nothing_outlives_a_run(ending):
    code = f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n{RUN}"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", code], text=True, start_new_session=True, **pipes) as run:
        folder, *family = run.stdout.readline().rsplit(maxsplit=3)
        assert os.path.isdir(folder)
        assert all(map(alive, family))
        if ending:
            os.killpg(run.pid, ending)
    assert eventually(lambda: not any(map(alive, family)))
    assert eventually(lambda: not os.path.exists(folder))


def test_a_run_ends_while_a_fork_of_it_lives():
    code = """
import os, sys
from perfgate.system.scratch import open_scratch
held, holder = os.pipe()
with open_scratch() as scratch:
    if not os.fork():
        os.close(holder)
        os.read(held, 1)
        os._exit(0)
sys.exit(scratch.path.exists())
"""
    assert subprocess.run([sys.executable, "-c", code], timeout=60).returncode == 0


def test_one_run_leaves_another_alone():
    with open_scratch() as first:
        child = processes.Child(["sleep", "300"], first.path, first.environment())
        with open_scratch():
            pass
        assert child.process.poll() is None
        assert first.path.is_dir()
        child.stop()


def test_read_only_folders_go_and_link_targets_stay(tmp_path):
    (tmp_path / "kept").write_text("x")
    with open_scratch() as scratch:
        folder = scratch.folder("locked")
        (folder / "link").symlink_to(tmp_path)
        folder.chmod(0)
        scratch.path.chmod(0o500)
    assert not scratch.path.exists()
    assert (tmp_path / "kept").exists()


def test_children_get_neither_tokens_nor_the_repository(monkeypatch):
    local = subprocess.run(["git", "rev-parse", "--local-env-vars"], capture_output=True, text=True).stdout.split()
    secrets = ["GITHUB_TOKEN", "GH_TOKEN", "npm_token", "AWS_SECRET_ACCESS_KEY", "GITHUB_ENV", "GIT_CONFIG_VALUE_0"]
    for name in (*local, *GIT_LOCAL_VARIABLES, *secrets):
        monkeypatch.setenv(name, "withheld")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    with open_scratch() as scratch:
        _, output = processes.run(["env"], scratch.path, scratch.environment(), 60)
    assert "withheld" not in output
    assert {"CUDA_VISIBLE_DEVICES=1", f"TMPDIR={scratch.path}"} <= set(output.splitlines())


def test_no_room_for_scratch_names_the_way_out(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    with pytest.raises(PerfgateError, match="set TMPDIR"), open_scratch():
        pass
