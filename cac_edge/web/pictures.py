"""Pictures on their way to and from the browser."""

import base64
import secrets
import threading
from pathlib import Path

import cv2
import numpy as np

from cac_edge.errors import InputError
from cac_edge.media.images import image_size, read_image
from cac_edge.pixels import Pixels
from cac_edge.scaling import resize

MOST_UPLOAD_PIXELS = 64_000_000
MOST_STILLS, MOST_STILL_BYTES = 8, 256 * 2**20
HEIC_BRANDS = (b"ftyphei", b"ftyphev")


def preview(frame: Pixels, side: int = 1280) -> str:
    """A JPEG as a data URL."""
    small, _ = resize(frame, min(side / max(frame.shape), 1))
    jpeg = cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, 80])[1]
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.tobytes()).decode()}"


def read_upload(path: Path) -> np.ndarray:
    with path.open("rb") as file:
        heic = file.read(12)[4:].startswith(HEIC_BRANDS)
    path = path.rename(path.with_suffix(".heic")) if heic else path
    try:
        width, height = image_size(path)
        if width * height > MOST_UPLOAD_PIXELS:
            raise InputError(
                f"{path} has {width}x{height} pixels and the limit is "
                f"{MOST_UPLOAD_PIXELS // 10**6} million"
            )
        return read_image(path)
    except InputError as error:
        raise InputError(str(error).replace(str(path), "the upload")) from None


class Stills:
    """The few newest frozen frames and photos, at full size, for boxes to be drawn on."""

    def __init__(self) -> None:
        self._kept: dict[str, np.ndarray] = {}
        self._lock = threading.Lock()

    def keep(self, frame: np.ndarray) -> str:
        with self._lock:
            kept, key = self._kept, secrets.token_hex(8)
            kept[key] = frame
            while len(kept) > 1 and (
                len(kept) > MOST_STILLS or sum(f.nbytes for f in kept.values()) > MOST_STILL_BYTES
            ):
                del kept[next(iter(kept))]
            return key

    def __getitem__(self, key: str) -> np.ndarray:
        if (frame := self._kept.get(key)) is None:
            raise InputError("that picture is no longer held; freeze a frame or upload it again")
        return frame
