"""Local video files."""

import weakref
from contextlib import ExitStack
from pathlib import Path

import cv2  # noqa: F401  Before av, or cv2.imshow hangs.

# isort: split
import av

from cac_edge.errors import InputError
from cac_edge.media.decoding import Decoder, open_container
from cac_edge.media.feed import Problems, Request
from cac_edge.media.sources import Frame, Source


class VideoFile(Source):
    """Gives every frame that decodes, and reports damage and an early end as problems."""

    one_scene = True

    def __init__(self, path: Path, fps: float) -> None:
        try:
            # A playlist in disguise must not make FFmpeg open the network.
            container = open_container(f"file:{path}", options={"protocol_whitelist": "file"})
        except av.InvalidDataError as error:
            raise InputError(
                f"cannot read {path}: it is not a video or an image, or its index is missing "
                "because the recording was cut short"
            ) from error
        except av.FFmpegError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from error
        request = Request(fps, Problems(), lambda: False)
        with ExitStack() as on_failure:
            on_failure.enter_context(container)
            decoder = Decoder(container, str(path), request)
            on_failure.pop_all()
        frames = (Frame(convert(), time or 0.0) for convert, time in decoder.recording())
        super().__init__(frames, decoder.length, decoder.fps, request.problems, container.close)
        self.decoder = request.decoder
        weakref.finalize(self.frames, container.close)  # For a loop that is simply left.
        self.ahead = 4 if path.is_file() else 0  # A read from a pipe may never end.
