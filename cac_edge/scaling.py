"""Resizing images to the size that a model was trained on."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from cac_edge.errors import InputError
from cac_edge.pixels import LazyFrame, Pixels

MAX_SCALED_PIXELS = 256_000_000


def resize(image: Pixels, scale: float) -> tuple[np.ndarray, np.ndarray]:
    """The resized image, and the exact (x, y) factors that rounding its sides left."""
    size = scaled_size(image, scale)
    return stretch(image, *size), np.divide(size, used_sides(image, *size))


def scaled_size(image: Pixels, scale: float) -> tuple[int, int]:
    sides = image.shape[1::-1]
    width, height = (max(round(side * scale), 1) for side in sides)
    if width * height > MAX_SCALED_PIXELS:
        raise InputError(
            f"the examples are too small for a {sides[0]}x{sides[1]} image: enlarging it "
            f"{scale:.1f} times would pass the limit of {MAX_SCALED_PIXELS // 10**6} million "
            "pixels; check the boxes, or cut the image into parts"
        )
    return width, height


def fit_sides(
    image: Pixels, limits: Sequence[float], multiple: int, scale: float = 1
) -> np.ndarray:
    """The image at the scale nearest to `scale` that `Spec.frame_sides` allows, with no padding."""
    least_short, most_short, most_long = limits
    sides = image.shape[1::-1]
    scale = min(
        max(scale, least_short / min(sides)), most_short / min(sides), most_long / max(sides)
    )
    width, height = (max(round(side * scale / multiple), 2) * multiple for side in sides)
    return stretch(image, width, height)


def halvings(image: Pixels, width: int, height: int) -> int:
    """How often the image can be halved and still have that size."""
    return max(math.floor(math.log2(min(image.shape[1] / width, image.shape[0] / height))), 0)


def used_sides(image: Pixels, width: int, height: int) -> tuple[int, int]:
    """Halving drops an odd last row or column: in all, less than a pixel of the result."""
    box = 2 ** halvings(image, width, height)
    return image.shape[1] // box * box, image.shape[0] // box * box


def stretch(image: Pixels, width: int, height: int) -> np.ndarray:
    """OpenCV averages areas quickly only when halving, so do that first and then interpolate."""
    if isinstance(image, LazyFrame):
        image = image.halved(halvings(image, width, height))
    for _ in range(halvings(image, width, height)):
        image = halve(image)
    return image if image.shape[1::-1] == (width, height) else cv2.resize(image, (width, height))


def halve(image: np.ndarray) -> np.ndarray:
    width, height = image.shape[1] // 2, image.shape[0] // 2
    even = image[: 2 * height, : 2 * width]
    return cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA)
