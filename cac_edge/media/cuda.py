"""Decoding on a desktop GPU, through FFmpeg's `cuda` acceleration."""

import ctypes
import os
import sys
import threading
from functools import cache

import cv2  # noqa: F401  Before av, or cv2.imshow hangs.

# isort: split
import av
from av.codec.hwaccel import HWAccel

from cac_edge.media.codec import Codec, Refused, copy_context

DRIVER, DECODER = "libcuda.so.1", "libnvcuvid.so.1"
BLOCKING_SYNC = 4  # A thread that waits for the GPU sleeps.
_starting = threading.Lock()


def gpu_in_use() -> bool:
    """Whether this process has started CUDA on a GPU, as opening a GPU backend does."""
    if sys.platform != "linux":
        return False
    try:
        driver = ctypes.CDLL(DRIVER, os.RTLD_NOLOAD)
    except OSError:
        return False
    count = ctypes.c_int()
    driver.cuDeviceGetCount(ctypes.byref(count))  # It fails until `cuInit` has been called.
    return count.value > 0


class CudaCodec(Codec):
    """Frames come back to the host as NV12 or P010."""

    name = "cuda"
    hardware = True

    def __init__(self, stream: av.VideoStream, sample: av.VideoFrame) -> None:
        with _starting:
            driver, context = _shared_context()
        _check(driver.cuCtxPushCurrent_v2(context))
        try:
            hwaccel = HWAccel("cuda", allow_software_fallback=False, options={"current_ctx": "1"})
            self._context = copy_context(stream, hwaccel)
        finally:
            driver.cuCtxPopCurrent_v2(ctypes.byref(ctypes.c_void_p()))
        if not self._context.is_hwaccel:
            raise Refused("this build of PyAV lacks it")
        self._context.thread_count = 1  # Each thread would take one of the GPU's 32 surfaces.


@cache
def _shared_context() -> tuple[ctypes.CDLL, ctypes.c_void_p]:
    """One CUDA context for all decoders, since each context takes hundreds of megabytes.

    It is not the network's context, where a decoder's calls could break the capture of a graph.
    """
    try:
        ctypes.CDLL(DECODER)
        driver = ctypes.CDLL(DRIVER)
    except OSError:
        raise Refused(
            f"the driver's {DECODER} is missing; a container needs `video` among its "
            "NVIDIA_DRIVER_CAPABILITIES"
        ) from None
    context = ctypes.c_void_p()
    _check(driver.cuInit(0))
    _check(driver.cuCtxCreate_v2(ctypes.byref(context), BLOCKING_SYNC, 0))
    _check(driver.cuCtxPopCurrent_v2(ctypes.byref(ctypes.c_void_p())))
    return driver, context


def _check(status: int) -> None:
    if status:
        raise Refused(f"CUDA error {status}")
