"""Video files, decoded as a player shows them."""

from collections.abc import Generator, Iterator
from pathlib import Path

import cv2  # Before av, or cv2.imshow hangs.
import numpy as np

# isort: split
import av

from cac_edge.errors import InputError
from cac_edge.media.images import check_pixels, to_8_bit
from cac_edge.media.sources import Frame, Source

# Containers' durations are loose by a frame or two.
EARLY_END_SECONDS = 0.3


class VideoFile(Source):
    """Gives every frame that decodes, and reports damage and an early end as problems."""

    one_scene = True

    def __init__(self, path: Path, fps: float) -> None:
        self._path = path
        try:
            # A playlist in disguise must not make FFmpeg open the network.
            self._container = av.open(
                f"file:{path}", options={"protocol_whitelist": "file"}, metadata_errors="replace"
            )
        except av.InvalidDataError as error:
            raise InputError(
                f"cannot read {path}: it is not a video or an image, or its index is missing "
                "because the recording was cut short"
            ) from error
        except av.FFmpegError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from error
        stream = self._container.streams.best("video")
        is_text = self._container.format.name == "tty"  # FFmpeg would play it as ANSI art.
        if is_text or not isinstance(stream, av.VideoStream) or stream.codec_context is None:
            self._container.close()
            raise InputError(f"{path} holds no video that can be decoded")
        self._stream = stream
        fps = float(stream.guessed_rate or fps)
        self._interval = 1 / fps
        self._damaged = False
        self._seconds = self._declared_seconds()
        super().__init__(self._read(), stream.frames or round(self._seconds * fps) or None, fps)

    def close(self) -> None:
        super().close()
        self._container.close()

    def _declared_seconds(self) -> float:
        stream = self._stream
        if stream.duration and stream.time_base:
            return float(stream.duration * stream.time_base)
        # The container's duration is the video's only when there is no longer sound track.
        alone = len(self._container.streams) == 1
        return (self._container.duration or 0) / av.time_base if alone else 0

    def _read(self) -> Generator[Frame, None, None]:
        time, stamp, shown_for = None, None, self._interval
        for frame in self._decode():
            step = frame.time - stamp if frame.time is not None and stamp is not None else 0
            # Timestamps may be missing or start again; time goes on regardless.
            time = 0.0 if time is None else time + (step if step > 0 else self._interval)
            stamp = frame.time
            shown_for = max(step, self._interval, float(frame.duration * (frame.time_base or 0)))
            yield Frame(self._as_shown(frame), round(time, 6))
        if time is None:
            raise InputError(f"{self._path} holds no frame that can be decoded")
        if self._seconds - time - shown_for > EARLY_END_SECONDS:
            self.report(f"{self._path} ends early, at {time:.1f} s of {self._seconds:.1f} s")

    def _decode(self) -> Iterator[av.VideoFrame]:
        try:
            for packet in self._container.demux(self._stream):
                yield from self._decode_packet(packet)
        except av.FFmpegError:
            self._note_damage()
            yield from self._decode_packet(None)

    def _decode_packet(self, packet: "av.Packet[av.VideoStream] | None") -> list[av.VideoFrame]:
        try:
            frames = self._stream.decode(packet)
        except av.FFmpegError:
            self._note_damage()
            return []
        if any(frame.is_corrupt for frame in frames):
            self._note_damage()
        return frames

    def _note_damage(self) -> None:
        if not self._damaged:
            self.report(f"{self._path} is damaged; some frames are missing or blemished")
        self._damaged = True

    def _as_shown(self, frame: av.VideoFrame) -> np.ndarray:
        width = round(frame.width * (self._stream.sample_aspect_ratio or 1))
        check_pixels(self._path, width, frame.height)
        if frame.format.name.startswith("gray1"):
            grey = to_8_bit(frame.to_ndarray(width=width, format="gray16le"))
            image = cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR)
        else:
            image = frame.to_ndarray(width=width, format="bgr24")
        if matrix := frame.side_data.get("DISPLAYMATRIX"):
            (a, b), (c, d) = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2]
            if abs(b) > abs(a):
                image, a, d = cv2.transpose(image), c, b
            if a < 0 or d < 0:
                image = cv2.flip(image, -1 if a < 0 and d < 0 else int(a < 0))
        return np.ascontiguousarray(image)
