"""A real RTSP and RTMP server on loopback, with a camera that publishes to it.

with Server(tmp_path, frames) as server:
    source = open_source(server.url)
    server.kill()
    server.restart()
"""

import json
import os
import shutil
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from urllib.parse import quote

import cv2  # Before av, or cv2.imshow hangs.
import numpy as np
import pytest

# isort: split
import av

TOOLS = Path(__file__).parents[1] / ".venv/tools/bin"
MEDIAMTX = shutil.which("mediamtx", path=f"{TOOLS}{os.pathsep}{os.environ['PATH']}")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
BITS = 12
CLOCK = Fraction(1, 90_000)


def _needs(found: str | None, what: str) -> pytest.MarkDecorator:
    """With CAC_EDGE_REQUIRE_LIVE set, a test that lacks its program runs, and so fails."""
    skip = not found and not os.environ.get("CAC_EDGE_REQUIRE_LIVE")
    return pytest.mark.skipif(skip, reason=f"{what} is not installed; .ci/run installs it")


needs_mediamtx = _needs(MEDIAMTX, "mediamtx")
needs_chromium = _needs(CHROMIUM, "Chromium")
needs_gstreamer = _needs(shutil.which("gst-launch-1.0"), "GStreamer")


def numbered(number: int, width: int = 320, height: int = 240) -> np.ndarray:
    """A frame whose stripes spell its number in binary."""
    bits = np.array([[number >> bit & 1 for bit in range(BITS)]], np.uint8)
    stripes = cv2.resize(bits * 255, (width, height), interpolation=cv2.INTER_NEAREST)
    return cv2.cvtColor(stripes, cv2.COLOR_GRAY2BGR)


def number_of(image: np.ndarray) -> int:
    stripes = cv2.resize(image[:16, :, 1], (BITS, 1), interpolation=cv2.INTER_AREA)[0]
    return sum(1 << bit for bit in range(BITS) if stripes[bit] > 127)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition: Callable[[], object], seconds: float = 20) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(0.02)


class Server:
    """Publishes `frames` in a loop as H.264, or numbered frames if there are none.

    Like a camera's scene, the loop goes on by the wall clock while the server is away.
    `password` is for the user `viewer`, and `url` includes it.
    """

    def __init__(
        self,
        folder: Path,
        frames: Sequence[np.ndarray] = (),
        fps: int = 25,
        password: str | None = None,
        key_seconds: float = 0.4,
    ) -> None:
        assert MEDIAMTX, "mediamtx is not installed"
        self._frames, self._fps, self._key_seconds = frames, fps, key_seconds
        self._size = frames[0].shape[1::-1] if len(frames) else (320, 240)
        self.port, rtmp_port = free_port(), free_port()
        login = f"viewer:{quote(password, safe='')}@" if password else ""
        self.url = f"rtsp://{login}127.0.0.1:{self.port}/live/cam"
        self.rtmp_url = f"rtmp://127.0.0.1:{rtmp_port}/live/cam"
        viewer = {"user": "viewer", "pass": password} if password else {"user": "any"}
        settings = {
            **dict.fromkeys(("api", "metrics", "pprof", "playback", "hls", "webrtc", "srt"), False),
            "logLevel": "error",
            "readTimeout": "1h",  # The publisher outlasts any stall.
            "rtspTransports": ["tcp"],
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtmpAddress": f"127.0.0.1:{rtmp_port}",
            "authInternalUsers": [
                {"user": "any", "permissions": [{"action": "publish"}]},
                {**viewer, "permissions": [{"action": "read"}]},
            ],
            "paths": {"all_others": {}},
        }
        self._settings = folder / f"mediamtx-{self.port}.yml"
        self._settings.write_text(json.dumps(settings))
        self._began = time.monotonic()
        self._publisher: threading.Thread | None = None
        self._stop = threading.Event()

    def __enter__(self) -> "Server":
        try:
            self.restart()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def captured(self, number: int) -> float:
        """The time.monotonic() at which a numbered frame was due, before it was encoded."""
        return self._began + number / self._fps

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
        self._stop_publishing()

    def restart(self) -> None:
        """Start after `kill`, on the same ports. It returns once frames are being published."""
        self._process = subprocess.Popen(
            [MEDIAMTX, self._settings], cwd=self._settings.parent, stdout=subprocess.DEVNULL
        )
        wait_until(self._listens)
        self._start_publishing()

    def stall(self) -> None:
        """Freeze the server: connections stay open and silent."""
        self._stalled = True
        self._process.send_signal(signal.SIGSTOP)

    def resume(self) -> None:
        """Carry on after `stall`. The frames of the meantime are never sent."""
        self._process.send_signal(signal.SIGCONT)
        self._stalled = False

    def change_resolution(self, width: int, height: int, *, reconnect: bool = True) -> None:
        """Some cameras drop their viewers to do this, and others change in mid-stream."""
        if reconnect:
            self._stop_publishing()
        self._size = (width, height)
        if reconnect:
            self._start_publishing()

    def _listens(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def _start_publishing(self) -> None:
        self._stop.clear()
        self._stalled = False
        publishing = threading.Event()
        self._publisher = threading.Thread(target=self._publish, args=[publishing], daemon=True)
        self._publisher.start()
        wait_until(publishing.is_set)

    def _stop_publishing(self) -> None:
        self._stop.set()
        if self._publisher:
            self._publisher.join()

    def _publish(self, publishing: threading.Event) -> None:
        url, options = f"rtsp://127.0.0.1:{self.port}/live/cam", {"rtsp_transport": "tcp"}
        with suppress(av.FFmpegError), av.open(url, "w", "rtsp", options=options) as output:
            stream = output.add_stream("libx264", self._fps)
            encoder = self._configure(stream.codec_context)
            first = number = int((time.monotonic() - self._began) * self._fps)
            while not self._stop.wait(max(self.captured(number) - time.monotonic(), 0)):
                if self._size != (encoder.width, encoder.height):
                    encoder = self._configure(av.CodecContext.create("libx264", "w"))
                frame = av.VideoFrame.from_ndarray(self._image(number, encoder), "bgr24")
                frame.pts, frame.time_base = round((number - first) / self._fps / CLOCK), CLOCK
                for packet in [] if self._stalled else encoder.encode(frame):
                    packet.stream = stream
                    output.mux(packet)
                    publishing.set()
                number += 1

    def _configure(self, encoder: av.VideoCodecContext) -> av.VideoCodecContext:
        encoder.width, encoder.height = self._size
        encoder.pix_fmt, encoder.time_base, encoder.framerate = "yuv420p", CLOCK, self._fps
        encoder.gop_size, encoder.thread_count = max(round(self._key_seconds * self._fps), 1), 1
        encoder.options = {"preset": "ultrafast", "tune": "zerolatency", "crf": "18"}
        return encoder

    def _image(self, number: int, encoder: av.VideoCodecContext) -> np.ndarray:
        if not len(self._frames):
            return numbered(number, encoder.width, encoder.height)
        image = self._frames[number % len(self._frames)]
        return cv2.resize(image, (encoder.width, encoder.height), interpolation=cv2.INTER_AREA)


def readers() -> list[threading.Thread]:
    """The threads that sources have running."""
    return [thread for thread in threading.enumerate() if thread.name.startswith("cac-edge")]
