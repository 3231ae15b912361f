"""Still images as a viewer shows them: upright, 8-bit BGR."""

import io
import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import cv2
import numpy as np
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError
from PIL.ExifTags import Base

from cac_edge.errors import BackendError, InputError, import_extra
from cac_edge.files import PathLike
from cac_edge.media.redaction import redact
from cac_edge.pixels import LazyFrame, Pixels
from cac_edge.runtime.device_frame import DeviceFrame
from cac_edge.stages import stage


class CudaArray(Protocol):
    @property
    def __cuda_array_interface__(self) -> dict[str, Any]: ...


Encoded = bytes | bytearray | memoryview
ImageLike = PathLike | Encoded | Image.Image | Pixels | CudaArray

MAX_PIXELS = 160_000_000
STRIP_PIXELS = 250_000
NO_DATA = -9999.0  # Survey rasters mark their gaps with this, a lower value or NaN.
HEIC_SUFFIXES = {".heic", ".heif"}
HEIC_BRANDS = {b"ftypheic", b"ftypheix"}  # Bytes 4 to 12 of such a file.
IMAGE_SUFFIXES = HEIC_SUFFIXES | {
    *(".jpg", ".jpeg", ".jfif", ".mpo", ".jp2", ".png", ".tif", ".tiff"),
    *(".webp", ".avif", ".bmp", ".pgm", ".ppm"),
}


def as_frame(image: ImageLike) -> np.ndarray:
    """Read a path, bytes or a PIL image, or check an array. One on a GPU is downloaded."""
    return np.asarray(as_pixels(image))


def as_pixels(image: ImageLike) -> Pixels:
    """The same, but a frame stays where and as it is."""
    if isinstance(image, LazyFrame):
        return image
    if isinstance(image, str | os.PathLike | Encoded):
        with stage("decode"):
            return read_image(image)
    if isinstance(image, Image.Image):
        _check_layout((image.height, image.width, 3), np.dtype(np.uint8))
        with stage("decode"), _reading("the PIL image"):
            return _decode(image.copy())
    if isinstance(image, np.ndarray):
        grey = image.ndim >= 2 and image.shape[2:] in ((), (1,))
        _check_layout((*image.shape[:2], 3) if grey else image.shape, image.dtype)
        return cv2.cvtColor(image, cv2.COLOR_GRAY2BGR) if grey else image
    if (interface := getattr(image, "__cuda_array_interface__", None)) is None:
        raise InputError(
            "an image must be a path, a NumPy array, a PIL image, encoded bytes or an array "
            f"on a GPU, not {type(image).__name__}"
        )
    _check_layout(tuple(interface["shape"]), np.dtype(interface["typestr"]))
    return DeviceFrame(image)


def _check_layout(shape: tuple[int, ...], dtype: np.dtype) -> None:
    if dtype != np.uint8:
        raise InputError(f"an image array must be uint8 (0 to 255), not {dtype}")
    if len(shape) != 3 or shape[2] != 3 or not all(shape):
        raise InputError(
            f"an image array must have shape (height, width, 3) in BGR order, not {shape}; "
            "one on the host may also be grey, and cv2.cvtColor converts BGRA"
        )
    check_pixels("the image", shape[1], shape[0])


def check_pixels(what: PathLike, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(
            f"{what} has {width}x{height} pixels and the limit is {MAX_PIXELS // 10**6} million; "
            "cut it into parts"
        )


def read_image(source: PathLike | Encoded) -> np.ndarray:
    with _opened(source) as image:
        # Pillow keeps only the high byte of 16-bit colour, which leaves 12-bit sensors black.
        if image.mode in ("RGB", "RGBA") and ";16" in str(image.tile):
            content = source if isinstance(source, Encoded) else Path(source).read_bytes()
            return _decode(image, content)
        return _decode(image)


def image_size(path: PathLike) -> tuple[int, int]:
    """The width and height that `read_image` would give, without decoding."""
    with _opened(path) as image:
        # Pillow reports a TIFF's size upright already.
        turned = image.format != "TIFF" and image.getexif().get(Base.Orientation) in (5, 6, 7, 8)
        return (image.height, image.width) if turned else image.size


@contextmanager
def _opened(source: PathLike | Encoded) -> Iterator[ImageFile.ImageFile]:
    if isinstance(source, Encoded):
        name, heic = "the image data", bytes(source[4:12]) in HEIC_BRANDS
    else:
        refuse_url(source)
        name, heic = str(source), Path(source).suffix.lower() in HEIC_SUFFIXES
    with _reading(name):
        if heic:
            import_extra("pillow_heif", "heic").register_heif_opener()
        with (
            io.BytesIO(source) if isinstance(source, Encoded) else open(source, "rb") as file,
            Image.open(file) as image,
        ):
            if image.format == "EPS":  # A program, which Pillow would hand to Ghostscript.
                raise UnidentifiedImageError
            check_pixels(name, *image.size)
            yield image


@contextmanager
def _reading(name: str) -> Iterator[None]:
    """Turns Pillow's errors into ours."""
    try:
        yield
    except InputError:
        raise
    except UnidentifiedImageError as error:
        raise InputError(f"{name} is not an image in a known format") from error
    except (BackendError, OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"cannot read {name}: {getattr(error, 'strerror', 0) or error}") from error


def refuse_url(source: PathLike) -> None:
    """The message leaves the address out, since it may hold a password."""
    text = str(source)
    if re.match(r"\w{2,}://", text) or (redact(text) != text and not os.path.exists(text)):
        raise InputError("a photo must be a file or an array; a URL can be opened only as a stream")


def _decode(image: Image.Image, deep_colour: Encoded | None = None) -> np.ndarray:
    """It may turn the image. `deep_colour` is its file's content, if that has 16-bit colour."""
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith(("I", "F")):
        return cv2.cvtColor(to_8_bit(np.asarray(image)), cv2.COLOR_GRAY2BGR)
    if image.mode == "RGB" and not (deep_colour or image.has_transparency_data):
        return _in_strips(image)
    mode = "RGBA" if image.has_transparency_data else "RGB"
    pixels = np.asarray(image if image.mode == mode else image.convert(mode))
    colour = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    if deep_colour:
        flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH
        deep = cv2.imdecode(np.frombuffer(deep_colour, np.uint8), flags)
        if deep is None or deep.shape != colour.shape:
            raise ValueError("its 16-bit data is damaged")
        colour = to_8_bit(deep)
    if mode == "RGBA":  # Over white.
        colour = 255 - cv2.multiply(255 - colour, cv2.merge([pixels[..., 3]] * 3), scale=1 / 255)
    return colour


def _in_strips(image: Image.Image) -> np.ndarray:
    """All at once, a large photo would be copied three times, and outside the processor's cache."""
    colour = np.empty((image.height, image.width, 3), np.uint8)
    rows = 1 + STRIP_PIXELS // image.width
    for top in range(0, image.height, rows):
        strip = image.crop((0, top, image.width, min(top + rows, image.height)))
        cv2.cvtColor(np.asarray(strip), cv2.COLOR_RGB2BGR, colour[top : top + rows])
    return colour


def to_8_bit(deep: np.ndarray) -> np.ndarray:
    """Scale a 16-bit photo down, or stretch the narrow range of a thermal or scientific sensor."""
    sample = deep.ravel()[:: 1 + 2 * (deep.size // 10**6)]
    sample = sample[(sample > NO_DATA) & np.isfinite(sample)]
    low, high = np.percentile(sample, [0.01, 99.99]).tolist() if sample.size else (0, 0)
    if deep.dtype.itemsize == 2 and (high - low > 2**14 or not (sample % 257).any()):
        low, high = 0, 65535
    values = np.fmax(deep.astype(np.float32) - low, 0)
    return cv2.convertScaleAbs(values, alpha=255 / ((high - low) or 1))


def list_images(
    folder: Path, *, recursive: bool = False, suffixes: Collection[str] = IMAGE_SUFFIXES
) -> list[Path]:
    """Visible files in natural order, so that frame2 comes before frame10."""
    paths = [
        path
        for path in folder.glob("**/*" if recursive else "*")
        if path.suffix.lower() in suffixes and not path.name.startswith(".") and not path.is_dir()
    ]
    return sorted(paths, key=natural_key)


def natural_key(path: Path) -> tuple[str, Path]:
    return re.sub(r"\d+", lambda number: number[0].zfill(24), str(path)), path
