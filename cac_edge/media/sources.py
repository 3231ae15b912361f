"""Whatever a stream can read, behind one interface."""

import logging
import os
import re
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sized
from contextlib import closing
from itertools import filterfalse
from numbers import Real
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cac_edge.errors import InputError, OutputError
from cac_edge.files import PathLike
from cac_edge.media.address import Address, locate
from cac_edge.media.feed import DecoderUse, Problems
from cac_edge.media.images import IMAGE_SUFFIXES, Encoded, ImageLike, as_pixels, list_images
from cac_edge.pixels import Pixels

log = logging.getLogger(__name__)

DEFAULT_FPS = 25.0
SURVEY_COLUMNS = ["id", "target", "x", "y", "score"]
VIDEO_SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".ts", ".mts", ".m2ts", ".mpg", ".mpeg"),
    *(".wmv", ".flv", ".3gp", ".ogv", ".gif", ".h264", ".264", ".h265", ".hevc", ".mjpeg"),
}


class Frame(NamedTuple):
    pixels: Pixels
    time: float  # Seconds since the first frame, outages included.
    dropped: int = 0  # Frames skipped so far.
    received: float | None = None  # time.monotonic() when a live frame arrived.

    @property
    def image(self) -> np.ndarray:
        return np.asarray(self.pixels)


class Frames(Iterator[Frame]):
    """A generator that any thread may close. A read in progress finishes the closing."""

    def __init__(self, frames: Generator[Frame, None, None], release: Callable[[], None]) -> None:
        self._frames = frames
        self._release = release
        self._reading = threading.Lock()
        self.closed = False

    def __next__(self) -> Frame:
        try:
            with self._reading:
                if not self.closed:
                    frame = next(self._frames)
                    if not self.closed:
                        return frame
            raise StopIteration
        finally:
            if self.closed:
                self.close()

    def close(self) -> None:
        self.closed = True
        if self._reading.acquire(blocking=False):
            try:
                self._frames.close()
                self._release()
            finally:
                self._reading.release()


class Source:
    """Frames to be read once, in order."""

    # Whether a change of frame size is a change of resolution, as opposed to another photo.
    one_scene = False
    # Whether frames come at their own pace, and are dropped when the consumer is slower.
    live = False
    # How many frames another thread may read early. An application's iterable may reuse its buffer.
    ahead = 0

    def __init__(
        self,
        frames: Generator[Frame, None, None],
        length: int | None,
        fps: float,
        problems: Problems | None = None,
        release: Callable[[], None] = lambda: None,
    ) -> None:
        self.frames = Frames(frames, release)
        self.length = length
        self.fps = fps
        self.problems = Problems() if problems is None else problems
        self.decoder = DecoderUse()

    @property
    def connected(self) -> bool:
        """False during an outage and once closed."""
        return not self.frames.closed

    def close(self) -> None:
        """Any thread may call this, any number of times."""
        self.frames.close()


SourceLike = PathLike | int | Address | Source | Iterable[ImageLike]


def is_image(source: Path | Address) -> bool:
    return isinstance(source, Path) and source.suffix.lower() in IMAGE_SUFFIXES


def is_survey(picture: Path) -> bool:
    """Whether it is the mosaic of a survey, whose table lies beside it."""
    if not (is_image(picture) and (table := picture.with_suffix(".csv")).is_file()):
        return False
    with table.open("rb") as file:
        return file.readline(99).rstrip() == ",".join(SURVEY_COLUMNS).encode()


def refuse_media_name(output: Path) -> None:
    """For outputs that are no picture: `--csv *.jpg` would otherwise overwrite the first photo."""
    if output.suffix.lower() in IMAGE_SUFFIXES | VIDEO_SUFFIXES:
        raise OutputError(f"{output} is the name of a picture or a video; give this output its own")


def open_source(source: SourceLike, fps: float = DEFAULT_FPS) -> Source:
    """`fps` gives times to frames that have none of their own."""
    if not (isinstance(fps, Real) and 0 < fps < np.inf):
        raise InputError(f"fps must be a number above 0, not {fps!r}")
    if isinstance(source, Source):
        return source
    fps = float(fps)
    if isinstance(source, str | os.PathLike | int | Address) and not isinstance(source, bool):
        path = locate(source)
        if isinstance(path, Address):
            from cac_edge.media.live import AddressSource

            return AddressSource(path, fps)
        if not path.is_dir() and not is_image(path):
            from cac_edge.media.video import VideoFile  # PyAV is slow to import.

            return VideoFile(path, fps)
        source = [*filterfalse(is_survey, list_images(path))] if path.is_dir() else [path]
        if not source:
            raise InputError(f"the folder {path} holds no images")
        folder = open_source(source, fps)
        folder.ahead = int(len(source) > 1)
        return folder
    single = isinstance(source, Encoded) or (isinstance(source, np.ndarray) and source.ndim != 4)
    if single or not isinstance(source, Iterable):
        raise InputError(
            "a stream's source must be a video file, a folder, a camera, a URL, a pipeline or an "
            f"iterable of images, not {type(source).__name__}; pass a single image to count()"
        )
    frames = (Frame(as_pixels(image), index / fps) for index, image in enumerate(source))
    return Source(frames, len(source) if isinstance(source, Sized) else None, fps)


def first_frame(source: PathLike | int | Address) -> np.ndarray:
    with closing(open_source(source)) as opened:
        return next(opened.frames).image


def list_sources(
    texts: Iterable[str], skip_mark: str, as_frames: bool = False
) -> list[Path | Address]:
    """Each file or address, and the images and videos directly inside each folder, once each.

    A folder's files whose names end in `skip_mark` are our own copies, and are left out, as are
    surveys.
    With `as_frames`, a folder is itself a source.
    """
    files: list[Path | Address] = []
    for text in texts:
        path = locate(text)
        if isinstance(path, Path) and not os.path.exists(text):
            raise InputError(f"cannot read {text}: there is no such file or folder")
        if isinstance(path, Address) or as_frames or not path.is_dir():
            files.append(path)
            continue
        found = list_images(path, suffixes=IMAGE_SUFFIXES | VIDEO_SUFFIXES)
        copies = {file for file in found if re.search(rf"{skip_mark}(-\d+)?$", file.stem)}
        copies |= set(filter(is_survey, found))
        if copies:
            log.info(
                "skipping %d annotated copies (*%s) or surveys in %s", len(copies), skip_mark, path
            )
        if len(found) == len(copies):
            raise InputError(f"the folder {path} has no images or videos directly inside it")
        files += [file for file in found if file not in copies]
    return list(dict.fromkeys(files))
