"""Builds do not hold the GPU's lock. Only the answer to the probe is made up, so this needs no GPU."""

import contextlib

import pytest

from perfgate.devices.records import Gpu
from perfgate.system import device_lock
from perfgate.worker.client import WorkerProcess
from perfgate.worker.protocol import Probe, Probed
from toys import DOUBLING, declaration, gate, source

GPU = Gpu("Imagined", "sm_90", "13.0", "GPU-imagined")


@pytest.fixture
def log(tmp_path, monkeypatch):
    """Has a line for each time that the GPU's lock is taken or given up."""
    path, hold = tmp_path / "log", device_lock.hold
    send, receive, probed = WorkerProcess.send, WorkerProcess.receive, set()

    def append(word):
        with path.open("a") as file:
            print(word, file=file)

    @contextlib.contextmanager
    def logged(device, *arguments):
        with hold(device, *arguments) as acquired:
            append(f"lock:{device}")
            yield acquired
            append(f"unlock:{device}")

    def hold_back_probe(process, request):
        if isinstance(request, Probe):
            probed.add(process)
        else:
            send(process, request)

    def answer(process):
        if process not in probed:
            return receive(process)
        probed.remove(process)
        return Probed(GPU, 1)

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(WorkerProcess, "send", hold_back_probe)
    monkeypatch.setattr(WorkerProcess, "receive", answer)
    monkeypatch.setattr(device_lock, "hold", logged)
    return path


def test_the_lock_is_taken_after_both_sides_are_built(project, log):
    build = f"cc -shared -fPIC k.c -o libk.so && echo built >> {log}"
    top = f'source = "../../k.c"\nbuild = "{build}"\nlibrary = "libk.so"\nmemory = "device"'
    files = {"kernels/k/kernel.toml": declaration(top), "kernels/k/k_ref.py": DOUBLING, "k.c": source(micros=1)}
    gate(project, files, {"k.c": source(micros=2)})
    assert log.read_text().split() == ["built", "built", f"lock:{GPU.uuid}", f"unlock:{GPU.uuid}"]
