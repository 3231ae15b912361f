"""The little of the CUDA driver API that an engine needs, with every status checked."""

import ctypes
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from cac_edge import stages
from cac_edge.errors import BackendError, import_extra

BLOCK = (32, 8)  # Threads across and down.


def import_driver() -> ModuleType:
    return import_extra("cuda.bindings.driver", "cuda")


class Device:
    """The first visible GPU. Its primary context is the one that PyTorch and CuPy use too."""

    def __init__(self, driver: ModuleType) -> None:
        self.driver = driver
        try:
            self._cuda_version: int = driver.cuDriverGetVersion()[1]
        except RuntimeError as error:  # No driver library at all.
            raise BackendError("no NVIDIA driver is installed") from error
        self.call("cuInit", 0)
        self.handle = self.call("cuDeviceGet", 0)
        self.name: str = self.call("cuDeviceGetName", 256, self.handle).split(b"\0")[0].decode()

    @cached_property
    def _context(self) -> Any:
        """Never released: TensorRT keeps state in it for as long as the process lives."""
        return self.call("cuDevicePrimaryCtxRetain", self.handle)

    @contextmanager
    def current(self) -> Iterator[None]:
        """Make the context current on this thread, as all work and memory need."""
        self.call("cuCtxPushCurrent", self._context)
        try:
            yield
        finally:
            self.call("cuCtxPopCurrent")

    def can_read(self, address: int) -> bool:
        kinds = self.driver.CUpointer_attribute
        try:  # Bindings that always give 0 for the device's number make that one useless.
            self.call("cuPointerGetAttribute", kinds.CU_POINTER_ATTRIBUTE_DEVICE_POINTER, address)
        except BackendError:
            return False
        context = self.call("cuPointerGetAttribute", kinds.CU_POINTER_ATTRIBUTE_CONTEXT, address)
        return int(context) in (0, int(self._context))  # Pools have no context.

    def read(self, rows: np.ndarray, address: int, pitch: int) -> None:
        """Fill each row of bytes from the device, where they begin `pitch` apart."""
        copy, kinds = self.driver.CUDA_MEMCPY2D(), self.driver.CUmemorytype
        copy.srcMemoryType, copy.dstMemoryType = (
            kinds.CU_MEMORYTYPE_DEVICE,
            kinds.CU_MEMORYTYPE_HOST,
        )
        copy.srcDevice, copy.dstHost = address, rows.ctypes.data
        copy.srcPitch, copy.dstPitch = pitch, rows.shape[1]
        copy.Height, copy.WidthInBytes = rows.shape
        self.call("cuMemcpy2DUnaligned", copy)

    def identity(self) -> dict[str, object]:
        """What an engine is tied to."""
        kinds = ("COMPUTE_CAPABILITY_MAJOR", "COMPUTE_CAPABILITY_MINOR", "MULTIPROCESSOR_COUNT")
        codes = (getattr(self.driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{k}") for k in kinds)
        values = [self.call("cuDeviceGetAttribute", code, self.handle) for code in codes]
        return {"gpu": self.name, "attributes": values, "cuda": self._cuda_version}

    def bindings_mismatch(self) -> str | None:
        """The remedy, if the bindings are for a later CUDA than the driver's.

        Counting still works then, but CUDA 13's bindings cannot time events before CUDA 12.8.
        """
        bindings, major = self.driver.CUDA_VERSION // 1000, self._cuda_version // 1000
        if bindings <= major:
            return None
        return (
            f"cuda-bindings {bindings} is too new for this CUDA {major} driver; "
            f"run `pip install 'cuda-bindings=={major}.*'`"
        )

    def call(self, function: str, *arguments: object) -> Any:
        try:
            status, *results = getattr(self.driver, function)(*arguments)
        except RuntimeError as error:  # The driver lacks the function.
            remedy = self.bindings_mismatch() or "update the NVIDIA driver"
            raise BackendError(f"CUDA's {function} is unavailable: {remedy}") from error
        if status != self.driver.CUresult.CUDA_SUCCESS:
            raise BackendError(f"CUDA's {function} failed with {status.name}")
        return results[0] if results else None


class Queue:
    """A CUDA stream of our own, with the memory that its work uses. Closing frees both."""

    def __init__(self, device: Device) -> None:
        self.call, self._driver, self.current = device.call, device.driver, device.current
        self.owned = ExitStack()
        self._uploading: list[np.ndarray] = []
        self._timing: list[tuple[stages.Stage, object, object]] = []
        with self.current():
            # Non-blocking, so that the application's default stream never holds ours up.
            flags = self._driver.CUstream_flags.CU_STREAM_NON_BLOCKING
            self._stream = self.call("cuStreamCreate", int(flags))
        self.owned.callback(self.call, "cuStreamDestroy", self._stream)

    @property
    def stream(self) -> int:
        return int(self._stream)

    def allocate(self, size: int) -> int:
        address = self.call("cuMemAlloc", size)
        self.owned.callback(self.call, "cuMemFree", address)
        return int(address)

    def pinned(self, shape: tuple[int, ...], dtype: type[np.generic]) -> np.ndarray:
        """Host memory that the device writes to quickly. It is valid until the queue closes."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        address = self.call("cuMemHostAlloc", size, 0)
        self.owned.callback(self.call, "cuMemFreeHost", address)
        memory = np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(int(address)))
        return np.ndarray(shape, dtype, memory)

    def kernels(self, ptx: Path, *names: str) -> list[object]:
        text = np.frombuffer(ptx.read_bytes() + b"\0", np.uint8)
        module = self.call("cuModuleLoadData", text.ctypes.data)
        self.owned.callback(self.call, "cuModuleUnload", module)
        return [self.call("cuModuleGetFunction", module, name.encode()) for name in names]

    def run(self, kernel: object, shape: Sequence[int], fields: list[int]) -> None:
        """A thread for each cell of a height and width, given one struct of 64-bit fields."""
        struct = np.array(fields, np.int64)
        pointers = np.array([struct.ctypes.data], np.uintp)
        grid = (math.ceil(side / block) for side, block in zip(shape[::-1], BLOCK, strict=True))
        layout = (*grid, 1, *BLOCK, 1, 0)
        self.call("cuLaunchKernel", kernel, *layout, self._stream, pointers.ctypes.data, 0)

    def upload(self, address: int, array: np.ndarray) -> None:
        """From ordinary memory, which the driver stages. The array is held until the next wait."""
        self._uploading.append(array := np.ascontiguousarray(array))
        self.call("cuMemcpyHtoDAsync", address, array.ctypes.data, array.nbytes, self._stream)

    def download(self, array: np.ndarray, address: int) -> None:
        self.call("cuMemcpyDtoHAsync", array.ctypes.data, address, array.nbytes, self._stream)

    def clear(self, address: int, size: int) -> None:
        self.call("cuMemsetD8Async", address, 0, size, self._stream)

    def wait(self) -> None:
        self.call("cuStreamSynchronize", self._stream)
        self._uploading.clear()
        while self._timing:
            name, *events = self._timing.pop()
            stages.add(name, self.call("cuEventElapsedTime", *events) / 1000)
            for event in events:
                self.call("cuEventDestroy", event)

    @contextmanager
    def stage(self, name: stages.Stage) -> Iterator[None]:
        """Time the work queued within by CUDA events, if stages are being recorded."""
        if not stages.is_recording():
            yield
            return
        start, end = (self.call("cuEventCreate", 0) for _ in range(2))
        self.call("cuEventRecord", start, self._stream)
        try:
            yield
        finally:
            self.call("cuEventRecord", end, self._stream)
            self._timing.append((name, start, end))

    def capture(self, enqueue: Callable[[], None]) -> object:
        """Record what `enqueue` puts on the stream as a graph, without running it."""
        # Thread-local, so that other threads may use CUDA meanwhile.
        mode = self._driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        self.call("cuStreamBeginCapture", self._stream, mode)
        try:
            enqueue()
        except BaseException:
            with suppress(BackendError):
                self.call("cuGraphDestroy", self.call("cuStreamEndCapture", self._stream))
            raise
        graph = self.call("cuStreamEndCapture", self._stream)
        try:
            return self.call("cuGraphInstantiate", graph, 0)
        finally:
            self.call("cuGraphDestroy", graph)

    def launch(self, graph: object) -> None:
        self.call("cuGraphLaunch", graph, self._stream)

    def discard(self, graph: object) -> None:
        self.call("cuGraphExecDestroy", graph)

    def close(self) -> None:
        with self.current():
            self.owned.close()


class Room:
    """Device memory that grows with what it must hold, and then forgets what it held."""

    def __init__(self, queue: Queue) -> None:
        self._queue, self.address, self._size = queue, 0, 0
        queue.owned.callback(self._free)

    def fit(self, size: int) -> int:
        if size > self._size:
            self._queue.wait()
            self._free()
            self.address, self._size = int(self._queue.call("cuMemAlloc", size)), size
        return self.address

    def _free(self) -> None:
        if self._size:
            self._size = 0
            self._queue.call("cuMemFree", self.address)
