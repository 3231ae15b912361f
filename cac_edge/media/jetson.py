"""Decoding on a Jetson, whose decoder only GStreamer reaches.

FFmpeg still reads the file or the server. Packets go to a child process and frames come back,
both in Matroska, whose timestamps tell which frame is which.
"""

import os
import re
import shutil
import struct
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from queue import Empty, Queue
from typing import Any

import cv2  # noqa: F401  Before av, or cv2.imshow hangs.
import numpy as np

# isort: split
import av
from av.bitstream import BitStreamFilterContext

from cac_edge.media.codec import Codec, Refused, copy_packet
from cac_edge.media.pipeline import LAUNCH
from cac_edge.media.yuv import planes

ELEMENTS = "{codec}parse ! nvv4l2decoder ! nvvidconv"
PIPELINE = (
    "fdsrc blocksize=1048576 ! matroskademux "
    "! capssetter caps=video/x-{codec},stream-format=byte-stream,alignment=au ! {elements} "
    "! video/x-raw,format=I420 ! matroskamux streamable=true ! fdsink sync=false fd={sink}"
)
# GStreamer's name, Matroska's name, and the first byte of a sequence parameter set.
CODECS = {
    "h264": ("h264", b"V_MPEG4/ISO/AVC", rb"[\x27\x47\x67]"),
    "hevc": ("h265", b"V_MPEGH/ISO/HEVC", rb"\x42"),
}
MAX_IN_FLIGHT = 32  # Packets. A decoder may hold back 16 frames, and has queues of its own.
STALL_SECONDS = 5.0
LEAD_MILLISECONDS = 10_000  # Room for frames that are shown before the first timestamp.


class JetsonCodec(Codec):
    """It must give one frame for each packet, in the order of their timestamps."""

    name = "nvv4l2decoder"
    hardware = True

    def __init__(self, stream: av.VideoStream, sample: av.VideoFrame) -> None:
        if "10" in sample.format.name:
            raise Refused("only 8-bit video is sent to it")
        if not shutil.which(LAUNCH):
            raise Refused(f"{LAUNCH} is missing; install gstreamer1.0-tools")
        context = stream.codec_context
        codec, codec_id, marker = CODECS[context.name]
        self._size, self._milliseconds = (sample.width, sample.height), 1000 * stream.time_base
        self._filter = BitStreamFilterContext(f"{context.name}_mp4toannexb", stream)
        self._find_format = re.compile(rb"\0\0\x01(" + marker + rb".*?)\0+\0\x01", re.DOTALL).search
        self._format: bytes | None = None
        self._origin: int | None = None
        self._offset: int | None = None
        self._latest = -1
        self._waiting: dict[int, av.Packet[Any]] = {}  # By timestamp.
        # An RTSP server may send the parameter sets only in its description of the stream.
        extradata = context.extradata or b""
        self._preamble = extradata if extradata.startswith(b"\0\0") else b""
        self._child = _Child(codec)
        self._child.packets.put(_header(codec_id, *self._size))

    def decode(self, packet: "av.Packet[Any] | None", pts: int | None) -> Iterator[av.VideoFrame]:
        if packet is None:
            self._child.packets.put(None)
        else:
            self._send(packet, pts)
        while self._waiting:
            must = packet is None or len(self._waiting) > MAX_IN_FLIGHT
            if (raw := self._child.take(must)) is None:
                return
            stamp = min(self._waiting)
            self._offset = stamp - (raw.pts or 0) if self._offset is None else self._offset
            if (raw.pts or 0) + self._offset != stamp:
                raise Refused("it left out a frame")
            self._latest, sent = stamp, self._waiting.pop(stamp)
            if not sent.is_discard:
                frame = _frame(raw, *self._size)
                frame.pts = sent.pts
                yield frame

    def close(self) -> None:
        self._child.close()

    def _send(self, packet: "av.Packet[Any]", pts: int | None) -> None:
        stamp = 0  # Over RTSP, the first packet has no timestamp.
        if pts is not None:
            self._origin = pts if self._origin is None else self._origin
            stamp = LEAD_MILLISECONDS + round((pts - self._origin) * self._milliseconds)
        if stamp <= self._latest or stamp in self._waiting:
            raise Refused("the video's timestamps are missing or start again")
        data = b"".join(map(bytes, self._filter.filter(copy_packet(packet))))
        # The converter might scale a new size to the old one, and new colour tags would be lost.
        if packet.is_keyframe and (found := self._find_format(data)):
            self._format = self._format or found[1]
            if found[1] != self._format:
                raise Refused("the video's format changed")
        self._waiting[stamp] = packet
        self._child.packets.put(_cluster(stamp, self._preamble + data, packet.is_keyframe))
        self._preamble = b""


class _Child:
    """The pipeline's process, and a thread for each of its pipes so that neither can block us."""

    def __init__(self, codec: str) -> None:
        self.packets: Queue[bytes | None] = Queue()
        self._frames: Queue[av.Packet[Any] | None] = Queue(2)
        video, sink = os.pipe()  # Not its standard output, where plugins print.
        text = PIPELINE.format(codec=codec, elements=ELEMENTS.format(codec=codec), sink=sink)
        try:
            self._process = subprocess.Popen(
                [LAUNCH, "--quiet", "--no-fault", *text.split()],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                pass_fds=[sink],
                start_new_session=True,  # Out of reach of a terminal's Ctrl-C.
            )
        except BaseException:
            os.close(video)
            raise
        finally:
            os.close(sink)
        self._message, self._ended = "", False
        self._listener = _start(self._listen)
        _start(self._write)
        _start(self._read, video)

    def take(self, must: bool) -> "av.Packet[Any] | None":
        """The next raw frame. None if there is none yet and we need not wait."""
        try:
            raw = self._frames.get(must, STALL_SECONDS)
        except Empty:
            if must:
                raise Refused("it stopped giving frames") from None
            return None
        if raw is None:
            self._ended = True
            self._listener.join(1)
            raise Refused(self._message or "it ended early")
        return raw

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self.packets.put(None)
        with suppress(Empty):
            while not self._ended:
                self._ended = self._frames.get(timeout=STALL_SECONDS) is None

    def _write(self) -> None:
        assert self._process.stdin is not None
        with suppress(BrokenPipeError), self._process.stdin as packets:
            for data in iter(self.packets.get, None):
                packets.write(data)
                packets.flush()

    def _read(self, video: int) -> None:
        try:
            with (
                suppress(av.FFmpegError),
                av.open(f"pipe:{video}", "r", "matroska", {"probesize": "32"}) as container,
            ):
                for raw in container.demux():
                    if raw.size:
                        self._frames.put(raw)
        finally:
            os.close(video)
            self._frames.put(None)

    def _listen(self) -> None:
        assert self._process.stderr is not None
        with self._process.stderr as messages:
            for line in messages:
                if not self._message and line.startswith((b"ERROR", b"WARNING: erroneous")):
                    self._message = line.decode(errors="replace").rpartition(": ")[2].strip()


def _start(work: Callable[..., None], *arguments: int) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, name="cac-edge decoder", daemon=True)
    thread.start()
    return thread


def _frame(raw: "av.Packet[Any]", width: int, height: int) -> av.VideoFrame:
    """GStreamer pads each row of each plane to four bytes."""
    frame = av.VideoFrame(width, height, "yuv420p")
    data = np.frombuffer(raw, np.uint8)  # type: ignore[call-overload]
    for plane in planes(frame):
        rows, columns = plane.shape
        size = rows * (columns + -columns % 4)
        if data.size < size:
            raise Refused("its frames have another size")
        plane[:], data = data[:size].reshape(rows, -1)[:, :columns], data[size:]
    return frame


# FFmpeg's Matroska writer would hold each packet back until the next one came.
def _element(identifier: str, *parts: bytes | int) -> bytes:
    body = b"".join(struct.pack(">Q", part) if isinstance(part, int) else part for part in parts)
    return bytes.fromhex(identifier) + struct.pack(">Q", 1 << 56 | len(body)) + body


def _header(codec_id: bytes, width: int, height: int) -> bytes:
    """An endless segment with one video track, timed in milliseconds."""
    video = _element("e0", _element("b0", width), _element("ba", height))
    number, kind, codec = _element("d7", 1), _element("83", 1), _element("86", codec_id)
    return (
        _element("1a45dfa3", _element("4282", b"matroska\0"))
        + bytes.fromhex("18538067 01ffffffffffffff")
        + _element("1549a966", _element("2ad7b1", 1_000_000))
        + _element("1654ae6b", _element("ae", number, kind, codec, video))
    )


def _cluster(stamp: int, data: bytes, key: bool) -> bytes:
    block = _element("a3", b"\x81\0\0", b"\x80" if key else b"\0", data)
    return _element("1f43b675", _element("e7", stamp), block)
