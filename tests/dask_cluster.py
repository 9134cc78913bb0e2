"""A real Dask scheduler and workers, as separate processes on loopback."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


@contextlib.contextmanager
def cluster(folder, *workers):
    """Takes each worker's options, and yields the address and the processes, the scheduler first."""
    from distributed import Client

    file, processes = folder / "scheduler.json", []

    def start(role, *options):
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", "--host=127.0.0.1", "--no-dashboard", *options]
        command += ["--dashboard-address=127.0.0.1:0", f"--scheduler-file={file}"]
        processes.append(subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL, start_new_session=True))

    try:
        start("scheduler", "--port=0")
        for options in workers:
            start("worker", "--no-nanny", "--nthreads=1", f"--local-directory={folder}", *options)
        address = json.loads(until(lambda: file.exists() and file.read_text().endswith("}") and file.read_text()))[
            "address"
        ]
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(len(workers), timeout=90)
        yield address, processes
    finally:
        for each in processes:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(each.pid, signal.SIGKILL)
            each.wait()
