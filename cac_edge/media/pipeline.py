"""Reading a GStreamer pipeline's text, and fitting it with our own sink."""

import re
import shlex

from cac_edge.media.feed import Lost
from cac_edge.media.redaction import QUOTED
from cac_edge.media.sources import VIDEO_SUFFIXES

LAUNCH = "gst-launch-1.0"
_VALUE = rf"\s*=\s*(?:{QUOTED}|\S+)"
_APPSINK = re.compile(rf"!\s*appsink\b(?:\s+[\w-]+{_VALUE})*")
_FILE = re.compile(
    r"\b(\w*filesrc|splitmuxsrc|imagesequencesrc)\b|\bfile://"
    r"|\bvideotestsrc\b(?![^!]*is-live\s*=\s*(true|1))"
    rf"|\bhttps?://\S+({'|'.join(map(re.escape, VIDEO_SUFFIXES - {'.mjpeg', '.flv', '.ts'}))})\b",
    re.IGNORECASE,
)
_SERVER = re.compile(r"\b(rtsp\w*|rtmp\w*|https?|srt)://|\btcp(client|server)src\b")
_ENDS_IN_NVMM = re.compile(
    r"(memory:NVMM|\b(nvarguscamerasrc|nvv4l2camerasrc|nvv4l2decoder)\b)[^!]*(!\s*queue[^!]*)*$"
)
# Matroska carries each frame's size and time, but not a YUV format's colour matrix or padding.
_SINK = (
    "videoconvert ! video/x-raw,format=BGR ! matroskamux streamable=true ! fdsink sync=false fd={}"
)


def reads_file(pipeline: str) -> bool:
    """Whether the source waits for its reader, so that no frame need be dropped."""
    return bool(_FILE.search(pipeline))


def reads_server(pipeline: str) -> bool:
    """Such sources signal end-of-stream when the server goes away."""
    return bool(_SERVER.search(pipeline)) and "num-buffers" not in pipeline


def arguments(pipeline: str, descriptor: int) -> list[str]:
    """For gst-launch-1.0, to write raw video to a file descriptor in place of an appsink."""
    if reads_file(pipeline):
        pipeline = re.sub(rf"\sleaky{_VALUE}", "", pipeline)
    before, *after = _APPSINK.split(pipeline, maxsplit=1)
    # Only nvvidconv can copy frames out of a Jetson's hardware buffers.
    download = "nvvidconv ! video/x-raw ! " if _ENDS_IN_NVMM.search(before) else ""
    try:
        return shlex.split(f"{before} ! {download}{_SINK.format(descriptor)} {''.join(after)}")
    except ValueError as error:
        raise Lost("a quote in the pipeline is not closed") from error
