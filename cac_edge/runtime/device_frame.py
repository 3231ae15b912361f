"""A frame that is already on the GPU, known through `__cuda_array_interface__`."""

import sys
from typing import Any

import numpy as np

from cac_edge.errors import InputError
from cac_edge.pixels import LazyFrame
from cac_edge.runtime.tensorrt import cuda

DEFAULT_STREAM = 1  # The interface's name for CUDA's legacy one.


class DeviceFrame(LazyFrame):
    """It is read in place. A slice of it is another, so a crop downloads only its rows."""

    def __init__(self, array: Any) -> None:
        """Waits for the work that fills it."""
        interface = array.__cuda_array_interface__
        self._owner, self.shape = array, tuple(interface["shape"])
        self.address: int = interface["data"][0]
        self.strides: tuple[int, ...] = tuple(interface.get("strides") or (3 * self.shape[1], 3, 1))
        self._device = cuda.Device(cuda.import_driver())
        with self._device.current():
            if not self._device.can_read(self.address):
                raise InputError(
                    "the frame is on another GPU, or in a CUDA context of its own; use the first "
                    "visible GPU, and with pycuda import pycuda.autoprimaryctx"
                )
            self._device.call(
                "cuStreamSynchronize", interface.get("stream") or _unnamed_stream(array)
            )

    @property
    def __cuda_array_interface__(self) -> dict[str, object]:
        layout = {"shape": self.shape, "strides": self.strides, "typestr": "|u1"}
        return layout | {"data": (self.address, False), "version": 3}

    def __getitem__(self, key: slice | tuple[slice, slice]) -> "DeviceFrame":
        keys = key if isinstance(key, tuple) else (key, slice(None))
        rows, columns = (range(side)[each] for side, each in zip(self.shape, keys, strict=False))
        part = object.__new__(DeviceFrame)
        vars(part).update(vars(self), shape=(len(rows), len(columns), 3), _array=None)
        down, across, channel = self.strides
        part.address += rows.start * down + columns.start * across
        part.strides = (down * rows.step, across * columns.step, channel)
        return part

    def _convert(self) -> np.ndarray:
        with self._device.current():
            if abs(self.strides[2]) < abs(self.strides[0]):
                return self._read(self.address, self.shape)
            planes = (self.address + channel * self.strides[2] for channel in range(3))
            return np.dstack([self._read(plane, (*self.shape[:2], 1)) for plane in planes])

    def _read(self, address: int, shape: tuple[int, ...]) -> np.ndarray:
        reaches = [(side - 1) * step for side, step in zip(shape, self.strides, strict=True)]
        pitch = self.strides[0]
        by_row = pitch > abs(reaches[1]) + abs(reaches[2])  # Otherwise the rows interleave.
        reaches = reaches[1:] if by_row else reaches
        before = -sum(reach for reach in reaches if reach < 0)
        block = np.empty((shape[0] if by_row else 1, sum(map(abs, reaches)) + 1), np.uint8)
        self._device.read(block, address - before, pitch if by_row else block.size)
        strides = (block.shape[1] if by_row else pitch, *self.strides[1:])
        return np.ascontiguousarray(np.ndarray(shape, np.uint8, block, before, strides))


def _unnamed_stream(array: Any) -> int:
    """PyTorch names no stream in the interface, though its work may be on any."""
    if (torch := sys.modules.get("torch")) and isinstance(array, torch.Tensor):
        return int(torch.cuda.current_stream(array.device).cuda_stream) or DEFAULT_STREAM
    return DEFAULT_STREAM
