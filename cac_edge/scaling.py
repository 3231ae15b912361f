"""Resizing images to the object size that a model was trained on."""

import math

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
    # OpenCV averages areas quickly only when halving, so interpolate to a power of two first.
    halvings = max(math.floor(math.log2(min(sides[0] / width, sides[1] / height))), 0)
    for level in range(halvings, -1, -1):
        size = (width << level, height << level)
        if size != image.shape[1::-1]:
            method = cv2.INTER_LINEAR if level == halvings else cv2.INTER_AREA
            image = cv2.resize(image, size, interpolation=method)
    return image, np.array([width, height]) / sides
