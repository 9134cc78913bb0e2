"""A worker's main loop."""

import contextlib
import errno
import importlib
import os
import resource
import sys
import traceback
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING

import msgspec

from perfgate.results import Note
from perfgate.worker import driver
from perfgate.worker.protocol import Fault, FaultError, Heartbeat, MeasureCeilings, Open, Preload, Probe, Reply, Request

if TYPE_CHECKING:
    from perfgate.worker.station import Station


def main() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Dumping a crashed kernel's buffers can take minutes.
    connection, heartbeat = Connection(int(sys.argv[1])), Heartbeat(int(sys.argv[2]))
    os.set_inheritable(connection.fileno(), False)
    station: Station | None = None
    while True:
        try:
            request = msgspec.msgpack.decode(connection.recv_bytes(), type=Request)
        except (EOFError, ConnectionError):
            os._exit(0)
        try:
            if isinstance(request, Probe):
                reply = Reply(gpu=driver.probe())
            elif isinstance(request, Preload):
                with contextlib.suppress(Exception):  # Opening reports what is missing.
                    importlib.import_module("perfgate.worker.station")
                    importlib.import_module("perfgate.worker.gpu")
                reply = Reply()
            elif isinstance(request, MeasureCeilings):
                module = importlib.import_module(f"perfgate.worker.{'cpu' if request.library else 'gpu'}_ceilings")
                reply = Reply(ceilings=module.measure(request.library) if request.library else module.measure())
            elif isinstance(request, Open):
                from perfgate.worker import station as stations  # Late, so that a probe is answered at once.

                station, reply = stations.open_station(request, heartbeat)
            else:
                assert station is not None
                reply = station.serve(request)
        except FaultError as error:
            reply = Reply(fault=error.fault)
        except Exception as error:
            reply = Reply(fault=_own_fault(error))
        connection.send_bytes(msgspec.msgpack.encode(reply))


def _own_fault(error: Exception) -> Fault:
    if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
        note = Note("memory", "this machine ran out of memory; use smaller cases or a larger machine")
    else:
        note = Note("internal", f"a fault in perfgate: {error!r:.300}; please report it", detail=traceback.format_exc())
    return Fault("perfgate", "unmeasured", note, fatal=True)
