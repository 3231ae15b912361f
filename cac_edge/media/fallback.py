"""Turning packets into frames with the fastest decoder that works, and losing none by a change."""

import logging
import math
import os
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import Any

import cv2  # Before av, or cv2.imshow hangs.

# isort: split
import av

from cac_edge.errors import InputError
from cac_edge.jetson import is_jetson
from cac_edge.media import cuda, jetson
from cac_edge.media.codec import MAX_THREADS, Codec, FrameThreads, Refused, copy_packet
from cac_edge.media.feed import Request
from cac_edge.media.yuv import HALVED, planar, planes, take_colours
from cac_edge.runtime import processor
from cac_edge.stages import stage

log = logging.getLogger(__name__)

VARIABLE = "CAC_EDGE_DECODER"
CHOICES = ("auto", "software", "hardware")
HARDWARE_CODECS = ("h264", "hevc")  # Their standards fix every pixel, so decoders must agree.
FEW_BYTES, MAX_KEPT_BYTES = 2**25, 2**28
MAX_HELD_BACK = 64  # Packets: more than any decoder reorders.
MAX_LIVE_DELAY = 2.0  # Seconds. After three, the source would count as lost.
MAX_DIFFERENCE = 0.5  # Levels, on average: a Jetson's converter may round.


@dataclass
class _Kept:
    """A packet whose timestamp is replaced by its number, which its frame then carries."""

    packet: "av.Packet[Any]"
    pts: int | None
    duration: int
    given: bool = False


class Fallback:
    """Tries hardware, then frame threads, then the stream's own plain decoder.

    The latest packets are kept. When a decoder fails, the next one decodes them again, and the
    frames that were already given are skipped. Only the plain decoder goes on past an error.
    """

    def __init__(self, stream: av.VideoStream, request: Request) -> None:
        choice = os.environ.get(VARIABLE) or "auto"
        if choice not in CHOICES:
            raise InputError(f"{VARIABLE} must be one of {', '.join(CHOICES)}, not {choice!r}")
        self._stream, self._use, self._choice = stream, request.decoder, choice
        self._damaged = self._worked = False
        self._kept: dict[int, _Kept] = {}
        self._kept_bytes = 0
        self._keys: deque[int] = deque()  # The kept key frames that have been given.
        self.sample: av.VideoFrame | None = None
        """The first key frame from the plain decoder, which alone knows the container's tags."""
        stream.codec_context.thread_count = min(processor.cores(), MAX_THREADS)
        self._use.name = "software"

    def frames(
        self, packets: "Iterator[av.Packet[Any]]", note_damage: Callable[[], None], live: bool
    ) -> Iterator[av.VideoFrame]:
        """Every frame that decodes, once and in order."""
        for frame in chain(self._frames(packets, live), [None]):
            if self._damaged:
                note_damage()
            if frame is not None:
                yield frame

    def _frames(self, packets: "Iterator[av.Packet[Any]]", live: bool) -> Iterator[av.VideoFrame]:
        begun = False
        for first in packets:
            if first.is_keyframe:
                break
            for frame in self._plain(first):
                begun = True  # Later frames may refer to this one, which no other decoder has.
                yield frame
        else:
            yield from self._plain(None)
            return
        packets = chain([first], packets)
        if faster := [] if begun else self._faster(live):
            self.sample = self._probe(first)
        if self.sample is None:
            for packet in chain(packets, [None]):
                yield from self._plain(packet)
            return
        numbered = (self._keep(packet, number) for number, packet in enumerate(packets))
        if live:  # Hardware is slow to start.
            self.sample.pts = next(numbered).packet.pts
            yield from self._give([self.sample])
        for kind in faster:
            try:
                yield from self._try(kind, self.sample, numbered, live)
                return
            except Refused as refusal:
                if kind.hardware:
                    self._use.hardware_refused = not self._worked
                    _say_once(f"{kind.name}: {refusal}")
        self._use.name = "software"
        for kept in chain(list(self._kept.values()), numbered):
            yield from self._give(self._plain(kept.packet))
            self._forget_before((kept.packet.pts or 0) - MAX_HELD_BACK)
        yield from self._give(self._plain(None))

    def _faster(self, live: bool) -> list[type[Codec]]:
        name = self._stream.codec_context.codec.canonical_name
        kinds: list[type[Codec]] = [FrameThreads] * (not live and name in FrameThreads.CODECS)
        wanted = self._choice == "hardware" or (self._choice == "auto" and cuda.gpu_in_use())
        if not wanted or name == "rawvideo" or self._use.hardware_refused:
            return kinds
        if name not in HARDWARE_CODECS:
            _say_once(f"only H.264 and H.265 are decoded in hardware, and this is {name}")
            return kinds
        return [jetson.JetsonCodec if is_jetson() else cuda.CudaCodec, *kinds]

    def _probe(self, key: "av.Packet[Any]") -> av.VideoFrame | None:
        context = self._stream.codec_context
        try:
            context.flush_buffers()
            with stage("decode"):
                frames = context.decode(copy_packet(key)) + context.decode(None)
        except av.FFmpegError:
            frames = []
        context.flush_buffers()
        return frames[0] if frames and not frames[0].is_corrupt else None

    def _try(
        self, kind: type[Codec], sample: av.VideoFrame, coming: Iterator[_Kept], live: bool
    ) -> Iterator[av.VideoFrame]:
        """Every frame to the end, unless it raises `Refused`."""
        if kind.hardware and (sample.format.name not in HALVED or sample.interlaced_frame):
            raise Refused("it takes only progressive 4:2:0 video of 8 or 10 bits")
        with _working():
            codec = kind(self._stream, sample)
        with closing(codec):
            self._use.name, deadline = codec.name, math.inf
            for kept in chain(list(self._kept.values()), coming, [None]):
                frames = self._checked(codec, kept, sample)
                deadline = min(deadline, time.monotonic() + MAX_LIVE_DELAY)
                while (frame := _next(frames)) is not None:
                    self._worked, deadline = True, math.inf
                    yield from self._give([frame])
                if live and time.monotonic() > deadline:
                    raise Refused("it holds frames back for too long")
        # PyAV gives up on the frames that a decoder still holds if one of them has an error.
        latest = list(self._kept.values())[-2 * MAX_THREADS :]
        if not all(each.given or each.packet.is_discard for each in latest):
            raise Refused("it left out a frame")

    def _checked(
        self, codec: Codec, kept: _Kept | None, sample: av.VideoFrame
    ) -> Iterator[av.VideoFrame]:
        if self._kept_bytes > MAX_KEPT_BYTES:
            raise Refused("the key frames are too far apart")
        if codec.hardware and kept and kept.packet.is_corrupt:  # It would hide the damage.
            raise Refused("the video is damaged or was joined from parts")
        if kept and kept.packet.has_sidedata("new_extradata"):
            header = bytes(kept.packet.get_sidedata("new_extradata"))
            if header != self._stream.codec_context.extradata:  # A later decoder would miss it.
                raise Refused("the video's format changed")
        for frame in codec.decode(kept.packet, kept.pts) if kept else codec.decode(None, None):
            if frame.is_corrupt or frame.pts is None:
                raise Refused("the video is damaged")
            if codec.hardware and frame.pts == 0 and not _same_picture(frame, sample):
                raise Refused("its picture differs from the software decoder's")
            take_colours(frame, sample)
            yield frame

    def _plain(self, packet: "av.Packet[Any] | None") -> list[av.VideoFrame]:
        try:
            with stage("decode"):
                frames = self._stream.decode(packet)
        except av.FFmpegError:
            self._damaged = True
            return []
        for frame in frames:
            frame.time_base = self._stream.time_base
            self._damaged |= frame.is_corrupt
        return frames

    def _keep(self, packet: "av.Packet[Any]", number: int) -> _Kept:
        kept = self._kept[number] = _Kept(packet, packet.pts, packet.duration or 0)
        self._kept_bytes += packet.size
        packet.pts = number  # Timestamps may be missing or repeat.
        return kept

    def _give(self, frames: list[av.VideoFrame]) -> Iterator[av.VideoFrame]:
        """Those not yet given, with their own timestamps again."""
        for frame in frames:
            number = frame.pts or 0
            if (kept := self._kept.get(number)) is None or kept.given:
                continue
            kept.given = True
            if kept.packet.is_keyframe:
                self._note_key(number)
            frame.pts, frame.duration = kept.pts, kept.duration
            frame.time_base = self._stream.time_base
            yield frame

    def _note_key(self, number: int) -> None:
        """Frames may refer to those before their key frame, so two key frames are always kept.

        Video with intra refresh needs four before a new decoder has a whole picture.
        """
        self._keys.append(number)
        while len(self._keys) > (4 if self._kept_bytes < FEW_BYTES else 2):
            self._keys.popleft()
            self._forget_before(self._keys[0])

    def _forget_before(self, number: int) -> None:
        while self._kept and (oldest := next(iter(self._kept))) < number:
            self._kept_bytes -= self._kept.pop(oldest).packet.size


@contextmanager
def _working() -> Iterator[None]:
    """Around a fast decoder's own work, and never around a read from the source."""
    try:
        with stage("decode"):
            yield
    except (av.FFmpegError, OSError, RuntimeError, ValueError) as error:
        raise Refused(getattr(error, "strerror", None) or str(error)) from None


def _next(frames: Iterator[av.VideoFrame]) -> av.VideoFrame | None:
    with _working():
        return next(frames, None)


def _same_picture(frame: av.VideoFrame, sample: av.VideoFrame) -> bool:
    return all(
        (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        and cv2.norm(ours, theirs, cv2.NORM_L1) <= MAX_DIFFERENCE * ours.size
        for ours, theirs in zip(planes(planar(frame)), planes(sample), strict=True)
    )


@cache
def _say_once(cause: str) -> None:
    log.warning("decoding in software (%s)", cause)
