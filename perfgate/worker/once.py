"""Calls head once on each case in a file, with no guard bands, as a program for compute-sanitizer to watch."""

import os
import sys
from pathlib import Path

import msgspec

from perfgate.worker.entries import ENTRIES
from perfgate.worker.gpu import Device
from perfgate.worker.memory import HostMemory
from perfgate.worker.protocol import FINISHED, FaultError, Heartbeat, Prepare
from perfgate.worker.rig import Rig


def main() -> None:
    descriptor = os.memfd_create("heartbeat")
    os.ftruncate(descriptor, Heartbeat.SIZE)
    device = Device(bare=True)
    for setup in msgspec.msgpack.decode(Path(sys.argv[1]).read_bytes(), type=list[Prepare]):
        memory = device if setup.workload.memory == "device" else HostMemory()
        try:
            Rig(setup, memory, Heartbeat(descriptor), lambda binary, _: ENTRIES[binary.kind](binary)).call("head")
        except FaultError as error:
            if error.fault.fatal or error.fault.party != "head":
                print(error, flush=True)
                os._exit(1)
    print(FINISHED, flush=True)
