"""An NVIDIA GPU as a `Device`."""

import importlib
import os
from collections.abc import Callable, Sequence

from perfgate import messages
from perfgate.devices.base import Device, OpenDevice
from perfgate.devices.cuda import extras
from perfgate.devices.cuda.errors import first_line, is_out_of_memory
from perfgate.devices.records import Gpu
from perfgate.errors import CallError, UnmeasurableError
from perfgate.metrics import DEVICE_TIME
from perfgate.results import Ceilings, Machine, Note


class Cuda(Device):
    name = "cuda"
    label = "the GPU"
    metric = DEVICE_TIME
    is_gpu = may_use_gpu = True
    ceiling_sources = ("devices/cuda/ceilings.cu", "devices/cuda/warpgroup.py")

    def machine(self, whole: Machine) -> Machine:
        return whole

    def environment(self, index: int) -> dict[str, str]:
        """The chosen GPU becomes device 0, so that a launcher's own cudaSetDevice(0) stays on it."""
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        if visible is None:
            return {"CUDA_VISIBLE_DEVICES": str(index)}
        return {"CUDA_VISIBLE_DEVICES": "".join(visible.split(",")[index : index + 1])}

    def probe(self) -> tuple[Gpu, int]:
        from perfgate.devices.cuda import driver

        try:
            return driver.probe(), driver.count()
        except UnmeasurableError as error:
            raise CallError(messages.NO_GPU(problem=error), "unmeasured") from None

    def import_libraries(self) -> None:
        from perfgate.devices.cuda import driver

        driver.library()  # Without a driver, the imports would be wasted.
        for name in ("perfgate.devices.cuda.memory", "perfgate.devices.cuda.timers", "pynvml"):
            importlib.import_module(name)

    def start_driver(self) -> None:
        from perfgate.devices.cuda import driver

        driver.make_context()

    def open(self, in_side_process: bool = False) -> OpenDevice:
        from perfgate.devices.cuda import peak_memory, timers
        from perfgate.devices.cuda.conditions import Conditions

        try:
            from perfgate.devices.cuda.memory import CudaMemory

            memory = CudaMemory()
        except Exception as error:
            raise CallError(self._why_unusable(error, in_side_process), "unmeasured") from None
        timer, why_events = timers.best_timer(memory)

        def peak_of(call: Callable[[], object], _counter: str | None) -> int | None:
            # Without CUPTI, an entry's own cudaMalloc would go unseen.
            return peak_memory.measure(call, timer.recorder) if isinstance(timer, timers.CuptiTimer) else None

        if in_side_process:
            return OpenDevice(memory, timer, peak_memory=peak_of)
        return OpenDevice(
            memory,
            timer,
            gpu_clock="events" if why_events else "cupti",
            notes=(messages.EVENT_TIMER(reason=why_events),) if why_events else (),
            can_share=memory.can_share(),
            conditions=Conditions().notes,
            peak_memory=peak_of,
        )

    def synchronizer(self) -> Callable[[], None]:
        from cupy.cuda import runtime

        def synchronize() -> None:
            try:
                runtime.deviceSynchronize()
            except runtime.CUDARuntimeError as error:
                raise CallError(messages.CUDA_ERROR(error=error)) from None

        return synchronize

    def take_pending_error(self) -> str | None:
        from perfgate.devices.cuda import shared_runtime

        return shared_runtime.take_last_error()

    def measure_ceilings(self, compiler: Sequence[str]) -> Ceilings:
        from perfgate.devices.cuda import ceilings

        return ceilings.measure()

    def _why_unusable(self, error: Exception, in_side_process: bool) -> Note:
        if in_side_process:  # Its worker could open the GPU, so the trouble is a second process.
            return messages.NO_SHARING(action="open the GPU", error=error)
        if isinstance(error, MemoryError) or is_out_of_memory(str(error)):
            return messages.OUT_OF_MEMORY()
        if isinstance(error, ImportError):
            extra = f"cuda{extras.best_major(self.probe()[0], extras.torch_major())}"
            return messages.NO_CUPY(error=first_line(error), extra=extra)
        return messages.GPU_UNUSABLE(error=first_line(error))
