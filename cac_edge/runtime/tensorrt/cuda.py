"""The little of the CUDA driver API that an engine needs, with every status checked."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import ModuleType
from typing import Any

import numpy as np

from cac_edge.errors import BackendError, import_extra


def import_driver() -> ModuleType:
    return import_extra("cuda.bindings.driver", "cuda")


class Device:
    """The first visible GPU. Its primary context is the one that PyTorch and CuPy use too."""

    def __init__(self, driver: ModuleType) -> None:
        self.driver = driver
        try:
            self.call("cuInit", 0)
        except RuntimeError as error:  # No driver library at all.
            raise BackendError("no NVIDIA driver is installed") from error
        self.handle = self.call("cuDeviceGet", 0)
        self.name: str = self.call("cuDeviceGetName", 256, self.handle).split(b"\0")[0].decode()

    def identity(self) -> dict[str, object]:
        """What an engine is tied to."""
        kinds = ("COMPUTE_CAPABILITY_MAJOR", "COMPUTE_CAPABILITY_MINOR", "MULTIPROCESSOR_COUNT")
        codes = (getattr(self.driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{k}") for k in kinds)
        values = [self.call("cuDeviceGetAttribute", code, self.handle) for code in codes]
        return {"gpu": self.name, "attributes": values, "cuda": self.call("cuDriverGetVersion")}

    def call(self, function: str, *arguments: object) -> Any:
        status, *results = getattr(self.driver, function)(*arguments)
        if status != self.driver.CUresult.CUDA_SUCCESS:
            raise BackendError(f"CUDA's {function} failed with {status.name}")
        return results[0] if results else None


class Buffer:
    """Pinned host memory with a twin on the device."""

    def __init__(self, host_address: int, address: int, size: int) -> None:
        self.host_address, self.address = host_address, address
        self._bytes = np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(host_address))

    def view(self, shape: tuple[int, ...], dtype: type[np.generic]) -> np.ndarray:
        """The start of the host memory as an array, valid until its queue closes."""
        return np.ndarray(shape, dtype, self._bytes)


class Queue:
    """A CUDA stream of our own, with the memory that its work uses. Closing frees both."""

    def __init__(self, device: Device) -> None:
        self._call, self._driver = device.call, device.driver
        # Never released: TensorRT keeps state in the context for as long as the process lives.
        self._context = self._call("cuDevicePrimaryCtxRetain", device.handle)
        self._owned = ExitStack()
        with self.current():
            # Non-blocking, so that the application's default stream never holds ours up.
            flags = self._driver.CUstream_flags.CU_STREAM_NON_BLOCKING
            self._stream = self._call("cuStreamCreate", int(flags))
        self._owned.callback(self._call, "cuStreamDestroy", self._stream)

    @property
    def stream(self) -> int:
        return int(self._stream)

    @contextmanager
    def current(self) -> Iterator[None]:
        """Make the context current on this thread. Every other method needs it."""
        self._call("cuCtxPushCurrent", self._context)
        try:
            yield
        finally:
            self._call("cuCtxPopCurrent")

    def allocate(self, size: int) -> int:
        address = self._call("cuMemAlloc", size)
        self._owned.callback(self._call, "cuMemFree", address)
        return int(address)

    def buffer(self, size: int) -> Buffer:
        host = self._call("cuMemHostAlloc", size, 0)
        self._owned.callback(self._call, "cuMemFreeHost", host)
        return Buffer(int(host), self.allocate(size), size)

    def upload(self, buffer: Buffer, size: int) -> None:
        self._call("cuMemcpyHtoDAsync", buffer.address, buffer.host_address, size, self._stream)

    def download(self, buffer: Buffer, size: int) -> None:
        self._call("cuMemcpyDtoHAsync", buffer.host_address, buffer.address, size, self._stream)

    def wait(self) -> None:
        self._call("cuStreamSynchronize", self._stream)

    def capture(self, enqueue: Callable[[], None]) -> object:
        """Record what `enqueue` puts on the stream as a graph, without running it."""
        # Thread-local, so that other threads may use CUDA meanwhile.
        mode = self._driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        self._call("cuStreamBeginCapture", self._stream, mode)
        try:
            enqueue()
        except BaseException:
            with suppress(BackendError):
                self._call("cuGraphDestroy", self._call("cuStreamEndCapture", self._stream))
            raise
        graph = self._call("cuStreamEndCapture", self._stream)
        try:
            return self._call("cuGraphInstantiate", graph, 0)
        finally:
            self._call("cuGraphDestroy", graph)

    def launch(self, graph: object) -> None:
        self._call("cuGraphLaunch", graph, self._stream)

    def discard(self, graph: object) -> None:
        self._call("cuGraphExecDestroy", graph)

    def close(self) -> None:
        with self.current():
            self._owned.close()
