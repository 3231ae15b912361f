"""One connection to an RTSP, RTMP or HTTP server."""

import errno
import math
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice, takewhile
from urllib.parse import quote

import cv2  # noqa: F401  Before av, or cv2.imshow hangs.

# isort: split
import av
import av.logging
from av.container import InputContainer

from cac_edge.media import tls
from cac_edge.media.address import Address
from cac_edge.media.decoding import Decoder, open_container
from cac_edge.media.feed import OPEN_SECONDS, SILENCE_SECONDS, Feed, Lost, Picture, Request

# PyAV's own read timeout takes the GIL at every read from the socket, so a busy consumer would
# make the stream lag. FFmpeg's timeouts do not.
_SILENCE = str(round(SILENCE_SECONDS * 1e6))
_SHORT_PROBE = {"rw_timeout": _SILENCE, "analyzeduration": "500000"}
# No whitelist holds `file`, so a playlist or a redirect cannot name a local file.
OPTIONS = {
    "rtsp": {
        "protocol_whitelist": "tcp,tls,rtp,udp",
        "timeout": _SILENCE,
        "rtsp_flags": "prefer_tcp",
        "allowed_media_types": "video",
        "probesize": "32",  # The server describes the stream, so probing would only add delay.
    },
    "rtmp": {"protocol_whitelist": "rtmp,rtmps,tcp,tls", **_SHORT_PROBE},
    "http": {
        "protocol_whitelist": "http,https,httpproxy,tcp,tls,crypto",
        # A server may hang up on a slow reader of a file, which then goes on where it was.
        "reconnect": "1",
        "reconnect_delay_max": "1",
        **_SHORT_PROBE,
    },
}
CAUSES: dict[type[Exception], str] = {
    av.HTTPUnauthorizedError: "the user name or password is missing or wrong (401)",
    av.InvalidDataError: "the server sent no video",
    av.ExitError: "the server stopped answering (timed out)",
    TimeoutError: "the server stopped answering (timed out)",
    EOFError: "the server closed the connection",
}
UNTRUSTED = ", or its certificate is not trusted (SSL_CERT_FILE names those that are)"


@contextmanager
def connect(address: Address, request: Request) -> Iterator[Feed]:
    url, first = _escape_login(address.text), []
    # An application may have turned on FFmpeg's log, which quotes URLs.
    with av.logging.Capture() as ffmpeg_log:
        try:
            with _open(url, request) as container:
                decoder = Decoder(container, str(address), request)
                if url.startswith("http") and _is_finite(container):
                    pictures = _draining(decoder.recording(), ffmpeg_log)
                    yield Feed(pictures, False, decoder.fps, decoder.length)
                    return
                follow = _paced if container.format.name == "hls" else _until_silent
                pictures = follow(_draining(decoder.live(), ffmpeg_log))
                first = list(islice(pictures, 1))
                yield Feed(chain(first, pictures), True, decoder.live_fps)
                return
        except av.FFmpegError as error:
            known = (cause for kind, cause in CAUSES.items() if isinstance(error, kind))
            cause = next(known, str(error.strerror))
            if error.errno == errno.EIO:  # All that FFmpeg says of these.
                refused = "the host is unknown, or the server refused the stream"
                refused += UNTRUSTED if url.partition(":")[0].endswith("s") else ""
                cause = "the connection broke" if first else refused
    raise Lost(cause)  # Out here it is not chained to FFmpeg's error, which holds the URL.


@contextmanager
def _open(url: str, request: Request) -> Iterator[InputContainer]:
    opened = partial(open_container, timeout=(OPEN_SECONDS, None), **tls.playlist_arguments(url))
    options = OPTIONS[url[:4]] | tls.ffmpeg_options()
    with opened(url, options=options) as container:
        if "mp4" not in container.format.name or not _is_finite(container):
            yield container
            return
        readable = _gives_a_packet(container)
    if readable:
        with opened(url, options=options) as container:
            yield container
        return
    # An MP4's index may follow its frames, and a simple server cannot go back to them.
    with tempfile.TemporaryFile() as copy:
        with opened(url, format="data", options=options | {"raw_packet_size": "65536"}) as download:
            for packet in takewhile(lambda _: not request.cancelled(), download.demux()):
                copy.write(bytes(packet))
        copy.seek(0)
        with opened(copy, format="mp4", options=options) as container:
            yield container


def _gives_a_packet(container: InputContainer) -> bool:
    try:
        return bool(next(container.demux()).size)
    except av.FFmpegError:
        return False


def _escape_login(url: str) -> str:
    """FFmpeg would take a / ? or # in a password for the end of the host's name."""
    found = re.fullmatch(r"(\w+://)([^/?#@:\[]*:.*)(@[^@]*)", url)
    # After host:port or login@host, the last @ belongs to the path or the query.
    if not found or re.match(r"[^:]*:\d+[/?]|.*@.*(/|\?.*=)", found[2]):
        return url
    return found[1] + quote(found[2], safe=":%") + found[3]


def _is_finite(container: InputContainer) -> bool:
    if container.format.name == "hls":
        return bool(container.duration)
    if container.format.name == "mpjpeg":  # Some cameras declare a huge size.
        return False
    return (container.size or 0) > 0 or any(stream.frames for stream in container.streams.video)


def _until_silent(pictures: Iterator[Picture]) -> Iterator[Picture]:
    """FFmpeg answers a timeout with the old frame that it held back, and waits again."""
    deadline = math.inf
    for picture in pictures:
        if time.monotonic() > deadline:
            break
        deadline = time.monotonic() + SILENCE_SECONDS
        yield picture
    raise Lost(CAUSES[TimeoutError if time.monotonic() > deadline else EOFError])


def _paced(pictures: Iterator[Picture]) -> Iterator[Picture]:
    """HLS comes seconds at a time, and only the last frame of each burst would be counted."""
    due, previous = time.monotonic(), None
    for picture in pictures:
        if picture.time is not None and previous is not None:
            due += min(max(picture.time - previous, 0), 1)
        previous = picture.time
        time.sleep(max(due - time.monotonic(), 0))
        yield picture
    raise Lost(CAUSES[EOFError])


def _draining(pictures: Iterator[Picture], log: list[tuple[int, str, str]]) -> Iterator[Picture]:
    for picture in pictures:
        log.clear()
        yield picture
