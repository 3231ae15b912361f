"""What a fast decoder must do, and the one that decodes several frames at once on the CPU."""

from collections.abc import Iterable
from typing import Any, ClassVar
from weakref import WeakSet

import cv2  # noqa: F401  Before av, or cv2.imshow hangs.

# isort: split
import av
from av.codec.hwaccel import HWAccel

from cac_edge.runtime import processor

MAX_THREADS = 8
MAX_THREAD_PIXELS = 4 * 3840 * 2160  # Each thread holds a frame and its tables.


class Refused(Exception):
    """A decoder cannot go on. The message is the cause."""


class Codec:
    """One of FFmpeg's decoders, apart from the stream's own. Any error ends its turn."""

    name = "software"
    hardware = False
    _context: av.VideoCodecContext

    def __init__(self, stream: av.VideoStream, sample: av.VideoFrame) -> None:
        """`sample` is the first frame, decoded in software."""

    def decode(self, packet: "av.Packet[Any] | None", pts: int | None) -> Iterable[av.VideoFrame]:
        """The frames that are ready, or with no packet all the rest.

        A packet's own `pts` is its number, which its frame must carry. `pts` is the true one.
        """
        return self._context.decode(packet)

    def close(self) -> None:
        del self._context


class FrameThreads(Codec):
    """Each thread delays the frames by one. Videos that are open together share the cores."""

    CODECS = ("h264", "hevc", "vp8", "vp9", "prores")
    _open: ClassVar[WeakSet[Codec]] = WeakSet()

    def __init__(self, stream: av.VideoStream, sample: av.VideoFrame) -> None:
        share = processor.cores() // (len(self._open) + 1)
        threads = min(share, MAX_THREADS, MAX_THREAD_PIXELS // (sample.width * sample.height))
        if threads < 2:
            raise Refused("there are no cores to spare")
        self.name = f"software, {threads} threads"
        self._context = copy_context(stream)
        self._context.thread_type, self._context.thread_count = "FRAME", threads
        self._open.add(self)

    def close(self) -> None:
        self._open.discard(self)
        super().close()


def copy_context(stream: av.VideoStream, hwaccel: HWAccel | None = None) -> av.VideoCodecContext:
    """A new decoder that knows what the container says of the stream."""
    own = stream.codec_context
    context = av.CodecContext.create(own.name, "r", hwaccel)
    assert isinstance(context, av.VideoCodecContext)
    context.extradata, context.width, context.height = own.extradata, own.width, own.height
    context.reorder_depth = own.reorder_depth
    if own.name == "prores":  # Its tag gives the depth.
        context.codec_tag = own.codec_tag
    return context


def copy_packet(packet: "av.Packet[Any]") -> "av.Packet[Any]":
    """The data alone, without timestamps or the mark that discards its frame."""
    copy: av.Packet[Any] = av.Packet(packet.size)
    copy.update(bytes(packet))
    return copy
