import os
import signal

import pytest

from perfgate.system import host, processes


def shell(script, folder, timeout=60):
    return processes.run(["sh", "-c", script], folder, os.environ, timeout)


def test_status_and_both_streams(tmp_path):
    assert shell(r"cat; echo out; printf 'err\377' >&2; exit 3", tmp_path) == (3, "out\nerr\ufffd")


def test_a_flood_keeps_its_start_and_end(tmp_path):
    status, output = shell("echo first; yes | head -c 30000000; echo last", tmp_path)
    assert status == 0
    assert output.startswith("first\n")
    assert output.endswith("last\n")
    assert len(output) <= 1 << 17


@pytest.mark.parametrize("script", ["sleep 300", "yes", "trap '' TERM; exec >&- 2>&-; sleep 300"])
def test_the_time_limit_holds(script, tmp_path):
    assert shell(script, tmp_path, timeout=0.1)[0] is None


def test_a_background_child_holding_the_output_is_not_waited_for(tmp_path):
    assert shell("sleep 300 & echo done", tmp_path) == (0, "done\n")


def test_stopping_twice_closes_no_other_file(tmp_path):
    child = processes.Child(["sleep", "300"], tmp_path, os.environ)
    child.stop()
    (tmp_path / "other").write_text("mine")
    with open(tmp_path / "other") as other:
        child.stop()
        assert not child.drain()
        assert other.read() == "mine"
    assert child.process.returncode == -signal.SIGKILL


def test_a_failed_start_leaks_no_descriptor(tmp_path):
    before = len(os.listdir("/proc/self/fd"))
    with pytest.raises(FileNotFoundError):
        processes.Child([str(tmp_path / "absent")], tmp_path, os.environ)
    assert len(os.listdir("/proc/self/fd")) <= before


def test_our_modules_are_not_shadowed_by_the_current_folder(tmp_path):
    (tmp_path / "perfgate.py").write_text("print('shadowed')")
    (tmp_path / "this.py").write_text("def main(): print('shadowed')")
    _, output = processes.run(processes.python_command("this"), tmp_path, os.environ, 60)
    assert "Zen of Python" in output
    assert "shadowed" not in output


@pytest.mark.parametrize(("status", "text"), [(2, "exit status 2"), (-11, "SIGSEGV"), (-40, "signal 40")])
def test_exits_in_words(status, text):
    assert processes.describe_exit(status).startswith(text)


def test_the_host_is_described():
    assert host.cpu_name()
    assert 1 <= host.cores() <= os.cpu_count()
    assert 0 < host.free_memory() <= os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
