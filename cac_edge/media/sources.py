"""Whatever a stream can read, behind one interface."""

import logging
import os
import re
from collections.abc import Generator, Iterable, Sized
from contextlib import closing
from numbers import Real
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cac_edge.errors import InputError, OutputError
from cac_edge.files import PathLike
from cac_edge.media.images import IMAGE_SUFFIXES, ImageLike, as_frame, list_images, refuse_url

log = logging.getLogger(__name__)

SourceLike = PathLike | Iterable[ImageLike]

DEFAULT_FPS = 25.0
VIDEO_SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".ts", ".mts", ".m2ts", ".mpg", ".mpeg"),
    *(".wmv", ".flv", ".3gp", ".ogv", ".gif", ".h264", ".264", ".h265", ".hevc", ".mjpeg"),
}


class Frame(NamedTuple):
    image: np.ndarray
    time: float  # Seconds since the first frame.
    dropped: int = 0
    received: float | None = None


class Source:
    """Frames to be read once, in order."""

    # Whether a change of frame size is a change of resolution, as opposed to another photo.
    one_scene = False
    live = False
    connected = True

    def __init__(
        self, frames: Generator[Frame, None, None], length: int | None, fps: float
    ) -> None:
        self.frames = frames
        self.length = length
        self.fps = fps
        self.problems: list[str] = []

    def report(self, problem: str) -> None:
        self.problems.append(problem)
        log.warning("%s", problem)

    def close(self) -> None:
        self.frames.close()


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def refuse_media_name(output: Path) -> None:
    """For outputs that are no picture: `--csv *.jpg` would otherwise overwrite the first photo."""
    if output.suffix.lower() in IMAGE_SUFFIXES | VIDEO_SUFFIXES:
        raise OutputError(f"{output} is the name of a picture or a video; give this output its own")


def open_source(source: SourceLike, fps: float = DEFAULT_FPS) -> Source:
    """`fps` gives times to frames that have none of their own."""
    if not (isinstance(fps, Real) and 0 < fps < np.inf):
        raise InputError(f"fps must be a number above 0, not {fps!r}")
    fps = float(fps)
    if isinstance(source, str | os.PathLike):
        refuse_url(source)
        path = Path(source)
        if not path.is_dir() and not is_image(path):
            from cac_edge.media.video import VideoFile  # PyAV is slow to import.

            return VideoFile(path, fps)
        source = list_images(path) if path.is_dir() else [path]
        if not source:
            raise InputError(f"the folder {path} holds no images")
    if not isinstance(source, Iterable) or (isinstance(source, np.ndarray) and source.ndim != 4):
        raise InputError(
            "a stream's source must be a video file, a folder or an iterable of images, "
            f"not {type(source).__name__}; pass a single image to count()"
        )
    frames = (Frame(as_frame(image), index / fps) for index, image in enumerate(source))
    return Source(frames, len(source) if isinstance(source, Sized) else None, fps)


def first_frame(path: PathLike) -> np.ndarray:
    with closing(open_source(path)) as source:
        return next(source.frames).image


def list_files(sources: Iterable[str], skip_mark: str) -> list[Path]:
    """Each file named, and the images and videos directly inside each folder named, once each.

    A folder's files whose names end in `skip_mark` are our own annotated copies, and are left out.
    """
    files = []
    for source in sources:
        refuse_url(source)
        path = Path(source)
        if not source or not path.exists():
            raise InputError(f"cannot read {source}: there is no such file or folder")
        if not path.is_dir():
            files.append(path)
            continue
        found = list_images(path, suffixes=IMAGE_SUFFIXES | VIDEO_SUFFIXES)
        copies = {file for file in found if re.search(rf"{skip_mark}(-\d+)?$", file.stem)}
        if copies:
            log.info("skipping %d annotated copies (*%s) in %s", len(copies), skip_mark, path)
        if len(found) == len(copies):
            raise InputError(f"the folder {path} has no images or videos directly inside it")
        files += [file for file in found if file not in copies]
    return list(dict.fromkeys(files))
