"""A decoded frame, turned into BGR only at the sizes that are asked for."""

import threading
from functools import lru_cache

import cv2  # Before av, or cv2.imshow hangs.
import numpy as np

# isort: split
import av
from av.sidedata.sidedata import SideDataContainer
from av.video.reformatter import VideoReformatter

from cac_edge.media import yuv
from cac_edge.media.images import check_pixels, to_8_bit
from cac_edge.pixels import LazyFrame
from cac_edge.stages import stage


class VideoFrame(LazyFrame):
    """As a player shows it. Any thread may convert it, also after its container has closed."""

    def __init__(
        self, frame: av.VideoFrame, aspect: float, name: str, sample: av.VideoFrame | None = None
    ) -> None:
        """`sample` gives the rotation of a frame whose decoder did not know it."""
        self._width = round(frame.width * aspect)
        check_pixels(name, self._width, frame.height)
        self._turned, self._across, self._down = False, 1, 1
        if matrix := _display_matrix(frame) or (sample and _display_matrix(sample)):
            (a, b), (c, d) = np.frombuffer(matrix, np.int32).reshape(3, 3)[:2, :2]
            self._turned = abs(b) > abs(a)
            self._across, self._down = (c, b) if self._turned else (a, d)
        sides = (self._width, frame.height) if self._turned else (frame.height, self._width)
        self.shape = (*sides, 3)
        self._halves = {0: yuv.convertible(yuv.planar(frame))}

    def halved(self, most: int) -> np.ndarray:
        frame, times = self._halves[0], 0
        if frame.format.name in yuv.HALVED and frame.width == self._width:
            while times < most and not (frame.width | frame.height) % 4:
                times += 1
                frame = self._halves[times] = self._halves.get(times) or yuv.halved(frame)
        return self._upright(_converted(frame, "bgr24", frame.width)) if times else np.asarray(self)

    @stage("decode")
    def _convert(self) -> np.ndarray:
        frame = self._halves[0]
        if frame.format.name.startswith("gray1"):
            grey = to_8_bit(_converted(frame, "gray16le", self._width))
            return self._upright(cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR))
        return self._upright(_converted(frame, "bgr24", self._width))

    def _upright(self, image: np.ndarray) -> np.ndarray:
        if self._turned:
            image = cv2.transpose(image)
        if self._across < 0 or self._down < 0:
            both = self._across < 0 and self._down < 0
            image = cv2.flip(image, -1 if both else int(self._across < 0))
        return np.ascontiguousarray(image)


def _display_matrix(frame: av.VideoFrame) -> bytes:
    # The frame's own `side_data` would tie it into a cycle, and keep it from being freed.
    return bytes(SideDataContainer(frame).get("DISPLAYMATRIX") or b"")  # type: ignore[call-arg]


class _Scalers(threading.local):
    """Setting one up takes longer than a small frame does, so each thread keeps its last few."""

    def __init__(self) -> None:
        self.of = lru_cache(8)(lambda *_: VideoReformatter())


_scalers = _Scalers()


def _converted(frame: av.VideoFrame, kind: str, width: int) -> np.ndarray:
    scaler = _scalers.of(frame.width, frame.height)
    return np.asarray(scaler.reformat(frame, width, format=kind, threads=1).to_ndarray())
