"""Annotated copies of the inputs: one picture, one video, or a folder of them."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from cac_edge.errors import InputError, OutputError
from cac_edge.files import replacing
from cac_edge.media.address import Address
from cac_edge.media.images import IMAGE_SUFFIXES
from cac_edge.media.sources import VIDEO_SUFFIXES, is_image
from cac_edge.outputs.drawing import annotate_tick
from cac_edge.outputs.overwriting import Kind, next_free
from cac_edge.outputs.records import STANDARD_OUTPUT
from cac_edge.outputs.signatures import Signature
from cac_edge.tracking.tick import Tick

if TYPE_CHECKING:
    from cac_edge.outputs.video import VideoWriter

PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff")
MOVIE_SUFFIXES = (".mp4", ".mkv", ".mov")
COPY_MARK = "-counted"
PICTURE = Kind.signed(Signature.PICTURE)
VIDEO = Kind.signed(Signature.VIDEO, live=Signature.LIVE_VIDEO)


def destinations(sources: Sequence[Path | Address], save: Path) -> dict[Path | Address, Path]:
    """The annotated file of each source. A `save` that names no picture or video is a folder."""
    suffix = save.suffix.lower()
    if save == STANDARD_OUTPUT:
        raise InputError("--save takes a file or a folder, not standard output")
    if suffix in IMAGE_SUFFIXES | VIDEO_SUFFIXES and not save.is_dir():
        if len(sources) > 1:
            raise InputError(f"there are {len(sources)} inputs, so --save must name a folder")
        allowed = PICTURE_SUFFIXES if is_image(sources[0]) else MOVIE_SUFFIXES
        if suffix not in allowed:
            raise InputError(f"--save for {sources[0]} must end in one of: {', '.join(allowed)}")
        return {sources[0]: save}
    places, uses = {}, dict[str, int]()
    for source in sources:
        suffix = ".jpg" if is_image(source) else ".mp4"
        key = f"{source.stem}{suffix}".casefold()
        uses[key] = uses.get(key, 0) + 1
        number = f"-{uses[key]}" if uses[key] > 1 else ""
        places[source] = save / f"{source.stem}{COPY_MARK}{number}{suffix}"
    return places


def write_picture(path: Path, image: np.ndarray, signature: Signature) -> None:
    done, encoded = cv2.imencode(path.suffix, image)
    if not done:
        raise OutputError(f"cannot write {path}: the picture is too large for that format")
    with replacing(path) as draft:
        draft.write_bytes(encoded.tobytes())
        signature.sign(draft)


class Annotator:
    """Unless told to `overwrite`, it keeps a live source's video and numbers the new one."""

    def __init__(self, places: dict[Path | Address, Path], overwrite: bool = False) -> None:
        self._places, self._overwrite = places, overwrite
        self._video: VideoWriter | None = None

    def start(self, source: Path | Address, fps: float) -> None:
        self.close()
        self._place, self._is_photo, self._fps = self._places[source], is_image(source), fps

    def write(self, tick: Tick) -> None:
        picture = annotate_tick(tick, totals=not self._is_photo)
        if self._is_photo:
            write_picture(self._place, picture, Signature.PICTURE)
        else:
            self._video = self._video or self._open_video(live=tick.age is not None)
            self._video.write(picture, tick.time)

    def close(self) -> None:
        video, self._video = self._video, None
        if video is not None:
            video.close()

    def _open_video(self, live: bool) -> "VideoWriter":
        from cac_edge.outputs.video import VideoWriter  # PyAV is slow to import.

        place = self._place
        if not self._overwrite and VIDEO.was_live(place):
            (place,) = next_free([place], self._places.values())
        return VideoWriter(place, self._fps, Signature.LIVE_VIDEO if live else Signature.VIDEO)
