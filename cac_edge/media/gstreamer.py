"""One run of a GStreamer pipeline, in a child process: OpenCV's wheels have no GStreamer."""

import math
import os
import re
import select
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import cv2  # noqa: F401  Before av, or cv2.imshow hangs.

# isort: split
import av

from cac_edge.errors import InputError
from cac_edge.media.address import Address
from cac_edge.media.decoding import Decoder, open_container
from cac_edge.media.feed import OPEN_SECONDS, SILENCE_SECONDS, Feed, Lost, Picture, Request
from cac_edge.media.pipeline import LAUNCH, arguments, reads_file, reads_server
from cac_edge.media.redaction import scrub

# The kernel ends the child if we are killed, even while it has nothing to write.
COMMAND = ("setpriv", "--pdeathsig", "TERM", LAUNCH, "--quiet", "--no-fault", "--")
# The muxer admits to dropping frames only in its debug log.
ENVIRONMENT = {"LANGUAGE": "en", "GST_DEBUG": "matroskamux:2"}
POLL_SECONDS = 0.05
EXIT_SECONDS = 2.0
MAX_MESSAGE_BYTES = 2**16


@contextmanager
def connect(address: Address, request: Request) -> Iterator[Feed]:
    if not (shutil.which(LAUNCH) and shutil.which(COMMAND[0])):
        raise Lost(
            f"pipelines need Linux and {LAUNCH}; run `sudo apt install gstreamer1.0-tools "
            "gstreamer1.0-plugins-base gstreamer1.0-plugins-good gstreamer1.0-plugins-bad`"
        )
    with ExitStack() as stack:
        child = _Child(address.text, request)
        stack.callback(child.close)
        try:
            container = open_container(
                f"pipe:{child.video}",
                format="matroska",
                options={"protocol_whitelist": "pipe", "probesize": "32"},
            )
        except av.FFmpegError:
            raise Lost(child.failure() or "the pipeline gave no video") from None
        decoder = Decoder(stack.enter_context(container), str(address), request)
        request.decoder.name = "gstreamer"
        live = not reads_file(address.text)
        fps = decoder.live_fps
        patience = max(SILENCE_SECONDS, 3 / fps) if live else math.inf

        def pictures() -> Iterator[Picture]:
            with suppress(av.FFmpegError, InputError):  # The child knows the cause.
                for picture in decoder.live() if live else decoder.recording():
                    child.deadline = time.monotonic() + patience
                    yield picture
            if cause := child.failure():
                raise Lost(cause)
            if live and reads_server(address.text):
                raise Lost("the server closed the connection")

        yield Feed(pictures(), live, fps)


class _Child:
    """The process, and a thread that keeps its messages and ends it when it falls silent."""

    def __init__(self, pipeline: str, request: Request) -> None:
        self._pipeline, self._request = pipeline, request
        self._messages = b""
        self._timed_out = self._closing = False
        self.deadline = time.monotonic() + OPEN_SECONDS
        self.video, sink = os.pipe()  # Not its standard output, where plugins print.
        try:
            self._process = subprocess.Popen(
                [*COMMAND, *arguments(pipeline, sink)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                pass_fds=[sink],
                env=os.environ | ENVIRONMENT,
                start_new_session=True,  # A terminal's Ctrl-C would look like end-of-stream.
            )
        except BaseException:
            os.close(self.video)
            raise
        finally:
            os.close(sink)
        self._watcher = threading.Thread(target=self._watch, name="cac-edge pipeline", daemon=True)
        self._watcher.start()

    def failure(self) -> str | None:
        """Why the video ended, or None at a clean end-of-stream."""
        self.deadline = min(self.deadline, time.monotonic() + EXIT_SECONDS)
        self._watcher.join()
        text = self._messages.decode(errors="replace")
        pattern = r"^(?:ERROR|WARNING(?=: erroneous)): (.*)(?:\nAdditional debug info:\n.*\n(.*))?"
        if found := re.search(pattern, text, re.MULTILINE):
            parts = (scrub(part, self._pipeline) for part in found.groups() if part)
            cause = re.sub(r"from element \S*:(\S+:)", r"\1", " ".join(parts))
            if re.search(r'no element "h26[45]parse"', cause):
                cause += "; run `sudo apt install gstreamer1.0-plugins-bad`"
            return cause
        if "Invalid buffer timestamp" in text:
            return (
                "its frames have no timestamps; give the source's caps a framerate, or set "
                "do-timestamp=true on a live source"
            )
        if self._timed_out:
            return "the pipeline stopped giving frames (timed out)"
        status = self._process.returncode
        return f"{LAUNCH} ended with status {status}" if status else None

    def close(self) -> None:
        self._closing = True
        os.close(self.video)
        self._watcher.join()

    def _watch(self) -> None:
        process, kill_at = self._process, math.inf
        assert process.stderr is not None
        with process:
            while True:
                ended = process.poll() is not None
                if select.select([process.stderr], [], [], POLL_SECONDS)[0]:
                    chunk = os.read(process.stderr.fileno(), MAX_MESSAGE_BYTES)
                    self._messages = (self._messages + chunk)[-MAX_MESSAGE_BYTES:]
                    if not chunk:
                        time.sleep(POLL_SECONDS / 10)
                if ended:
                    return
                now = time.monotonic()
                if now > kill_at:
                    process.kill()
                elif kill_at == math.inf:
                    self._timed_out = now > self.deadline
                    if self._timed_out or self._closing or self._request.cancelled():
                        process.send_signal(signal.SIGINT)  # Lets it hand back the camera.
                        kill_at = now + EXIT_SECONDS
