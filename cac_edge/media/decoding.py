"""Decoding an open container as a player shows it."""

import time
from collections.abc import Callable, Generator, Iterator
from functools import partial
from typing import Any

import cv2  # noqa: F401  Before av, or cv2.imshow hangs.

# isort: split
import av
from av.container import InputContainer

from cac_edge.errors import InputError
from cac_edge.media.fallback import Fallback
from cac_edge.media.feed import OPEN_SECONDS, Lost, Picture, Request
from cac_edge.media.video_frame import VideoFrame

# Containers' durations are loose by a frame or two.
EARLY_END_SECONDS = 0.3
NO_TIMESTAMPS = av.format.Flags.no_timestamps.value
MAX_LIVE_FPS = 500  # Above this, FFmpeg's guess is the rate of the stream's clock.
# Before release 19, PyAV refuses a file whose tags are not UTF-8 unless it is told otherwise.
_LENIENT = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
open_container: Callable[..., InputContainer] = partial(av.open, mode="r", **_LENIENT)


class Decoder:
    """Gives every frame that decodes, and reports damage as a problem."""

    def __init__(self, container: InputContainer, name: str, request: Request) -> None:
        stream = container.streams.best("video")
        is_text = container.format.name == "tty"  # FFmpeg would play it as ANSI art.
        if is_text or not isinstance(stream, av.VideoStream) or stream.codec_context is None:
            raise InputError(f"{name} holds no video that can be decoded")
        self._container, self._stream, self._name, self._request = container, stream, name, request
        self._damaged = False
        self._fallback = Fallback(stream, request)
        self._reached = 0.0  # The furthest time in any track.
        self._video_seconds = float((stream.duration or 0) * (stream.time_base or 0))
        self._all_seconds = (container.duration or 0) / av.time_base
        # FFmpeg makes up a rate and times for formats that have none, such as MJPEG.
        self._timed = not container.format.flags & NO_TIMESTAMPS
        self.fps = float(stream.guessed_rate or request.fps)
        # The container's duration is the video's only when there is no longer sound track.
        seconds = self._video_seconds or self._all_seconds * (len(container.streams) == 1)
        self.length = stream.frames or round(seconds * self.fps) or None

    @property
    def live_fps(self) -> float:
        """Best read after the first frame, whose header may be all that declares the rate."""
        rates = (self._stream.codec_context.framerate, self._stream.guessed_rate)
        known = [float(rate) for rate in rates if self._timed and rate and rate <= MAX_LIVE_FPS]
        return known[0] if known else self._request.fps

    def recording(self) -> Generator[Picture, None, None]:
        """Times start at 0 and rise. An early end is reported."""
        interval = 1 / self.fps
        now, stamp, shown_for = None, None, interval
        for frame in self._fallback.frames(self._recorded_packets(), self._note_damage, live=False):
            step = frame.time - stamp if frame.time is not None and stamp is not None else 0
            # Timestamps may be missing or start again; time goes on regardless.
            now = 0.0 if now is None else now + (step if step > 0 else interval)
            stamp = frame.time
            shown_for = max(step, interval, float(frame.duration * (frame.time_base or 0)))
            yield Picture(self._conversion(frame), round(now, 6))
        if self._request.cancelled():
            return
        if now is None:
            raise InputError(f"{self._name} holds no frame that can be decoded")
        seconds = self._video_seconds or self._all_seconds
        reached = now if self._video_seconds else max(now, self._reached)
        if seconds - reached - shown_for > EARLY_END_SECONDS:
            self._request.problems.report(
                f"{self._name} ends early, at {now:.1f} s of {seconds:.1f} s"
            )

    def live(self) -> Iterator[Picture]:
        """Times are the stream's own. A failed read is raised."""
        deadline = time.monotonic() + OPEN_SECONDS

        def packets() -> "Iterator[av.Packet[Any]]":
            started = False
            for packet in self._container.demux():
                if self._request.cancelled():
                    return
                if time.monotonic() > deadline:  # Sound or noise may keep the connection busy.
                    raise Lost(f"no frame could be decoded for {OPEN_SECONDS:.0f} s")
                if packet.stream is self._stream and packet.size:
                    # Joining between key frames would give smeared pictures.
                    started = started or packet.is_keyframe
                    if started:
                        yield packet

        for frame in self._fallback.frames(packets(), self._note_damage, live=True):
            yield Picture(self._conversion(frame), frame.time if self._timed else None)
            deadline = time.monotonic() + OPEN_SECONDS

    def _recorded_packets(self) -> "Iterator[av.Packet[Any]]":
        try:
            for packet in self._container.demux():
                if packet.pts is not None and packet.time_base:
                    end = (packet.pts + (packet.duration or 0)) * packet.time_base
                    self._reached = max(self._reached, float(end))
                if packet.stream is self._stream and packet.size:
                    yield packet
        except av.FFmpegError:
            self._note_damage()

    def _note_damage(self) -> None:
        if not self._damaged and not self._request.cancelled():
            self._request.problems.report(
                f"{self._name} is damaged; some frames are missing or blemished"
            )
        self._damaged = True

    def _conversion(self, frame: av.VideoFrame) -> Callable[[], VideoFrame]:
        """It may run on another thread after the container has closed, so it holds none of it."""
        stream = self._stream
        aspect = stream.sample_aspect_ratio or stream.codec_context.sample_aspect_ratio
        return partial(VideoFrame, frame, float(aspect or 1), self._name, self._fallback.sample)
