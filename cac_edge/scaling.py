"""Resizing images to the size that a model was trained on."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from cac_edge.errors import InputError

MAX_SCALED_PIXELS = 256_000_000


def resize(image: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
    """The resized image, and the exact (x, y) factors that rounding its sides left."""
    sides = image.shape[1::-1]
    width, height = (max(round(side * scale), 1) for side in sides)
    if width * height > MAX_SCALED_PIXELS:
        raise InputError(
            f"the examples are too small for a {sides[0]}x{sides[1]} image: enlarging it "
            f"{scale:.1f} times would pass the limit of {MAX_SCALED_PIXELS // 10**6} million "
            "pixels; check the boxes, or cut the image into parts"
        )
    return stretch(image, width, height), np.array([width, height]) / sides


def fit_sides(
    image: np.ndarray, limits: Sequence[float], multiple: int, scale: float = 1
) -> np.ndarray:
    """The image at the scale nearest to `scale` that `Spec.frame_sides` allows, with no padding."""
    least_short, most_short, most_long = limits
    sides = image.shape[1::-1]
    scale = min(
        max(scale, least_short / min(sides)), most_short / min(sides), most_long / max(sides)
    )
    width, height = (max(round(side * scale / multiple), 2) * multiple for side in sides)
    return stretch(image, width, height)


def stretch(image: np.ndarray, width: int, height: int) -> np.ndarray:
    sides = image.shape[1::-1]
    # OpenCV averages areas quickly only when halving, so interpolate to a power of two first.
    halvings = max(math.floor(math.log2(min(sides[0] / width, sides[1] / height))), 0)
    for level in range(halvings, -1, -1):
        size = (width << level, height << level)
        if size != image.shape[1::-1]:
            method = cv2.INTER_LINEAR if level == halvings else cv2.INTER_AREA
            image = cv2.resize(image, size, interpolation=method)
    return image
