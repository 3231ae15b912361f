"""H.264 video that keeps each frame's time."""

from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path

import cv2  # Before av, or cv2.imshow hangs.
import numpy as np

# isort: split
import av

from cac_edge.errors import OutputError
from cac_edge.files import replacing
from cac_edge.outputs.signatures import Signature

TIME_BASE = Fraction(1, 90_000)


class VideoWriter:
    """The file appears on `close`, whole and playable. Frames take the size of the first."""

    def __init__(self, path: Path, fps: float, signature: Signature | None = None) -> None:
        self._path, self._signature = path, signature
        self._rate = Fraction(fps).limit_denominator(1001)
        self._exit = ExitStack()
        self._stream: av.VideoStream | None = None
        self._stamp = -1

    def write(self, image: np.ndarray, time: float) -> None:
        try:
            stream = self._stream = self._stream or self._open(*image.shape[1::-1])
            size = (stream.codec_context.width, stream.codec_context.height)
            # OpenCV converts several times faster than FFmpeg's scaler.
            even = image if image.shape[1::-1] == size else cv2.resize(image, size)
            planes = np.asarray(cv2.cvtColor(even, cv2.COLOR_BGR2YUV_I420), np.uint8)
            frame = av.VideoFrame.from_ndarray(planes, "yuv420p")
            self._stamp = max(round(time / TIME_BASE), self._stamp + 1)
            frame.pts, frame.time_base = self._stamp, TIME_BASE
            self._container.mux(stream.encode(frame))
        except av.FFmpegError as error:
            failure = OutputError(f"cannot write {self._path}: {error.strerror}")
            self._stream = None
            self._exit.__exit__(OutputError, failure, None)
            raise failure from error

    def close(self) -> None:
        stream, self._stream = self._stream, None
        try:
            with self._exit:
                if stream is not None:
                    self._container.mux(stream.encode())
        except av.FFmpegError as error:
            raise OutputError(f"cannot write {self._path}: {error.strerror}") from error

    def _open(self, width: int, height: int) -> av.VideoStream:
        draft = self._exit.enter_context(replacing(self._path))
        if self._signature:
            self._exit.callback(self._signature.sign, draft)  # Runs once the container has closed.
        self._container = self._exit.enter_context(av.open(f"file:{draft}", "w"))
        stream = self._container.add_stream(
            "libx264", self._rate, options={"preset": "superfast", "crf": "22"}
        )
        assert isinstance(stream, av.VideoStream)
        codec = stream.codec_context
        codec.width, codec.height = width + width % 2, height + height % 2
        codec.time_base = TIME_BASE
        codec.colorspace = 6  # BT.601, as OpenCV converts; HD would imply BT.709.
        return stream
