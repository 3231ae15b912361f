"""What surrounds and degrades objects: painted clutter, light, lens and sensor."""

import cv2
import numpy as np
from numpy.random import Generator

from cac_edge.training.shapes import random_colour


def smooth_noise(rng: Generator, side: int, cells: int) -> np.ndarray:
    coarse = rng.standard_normal((cells, cells), np.float32)
    return cv2.resize(coarse, (side, side), interpolation=cv2.INTER_CUBIC)


def paint_clutter(rng: Generator, image: np.ndarray) -> np.ndarray:
    """Add the edges of the built world: walls, kerbs, poles, markings and lettering."""
    side = len(image)
    painted = (image * 255).clip(0, 255).astype(np.uint8)
    heading = rng.uniform(0, np.pi)
    for _ in range(rng.integers(2, 12)):
        colour = (random_colour(rng) * 255).tolist()
        angle = heading + rng.choice([0, np.pi / 2, rng.uniform(0, np.pi)])
        along = np.array([np.cos(angle), np.sin(angle)])
        across = along[::-1] * [-1, 1]
        start = rng.uniform(0, side, 2)
        style = rng.integers(6)
        if style == 0:
            _bar(painted, start, along * rng.uniform(35, 120), across * rng.uniform(15, 60), colour)
        elif style == 1:
            _bar(
                painted, start, along * rng.uniform(25, side), across * rng.uniform(0.3, 4), colour
            )
        elif style == 2:
            dash = rng.uniform(3, 14)
            for step in range(-6, 6):
                _bar(painted, start + along * dash * 3.5 * step, along * dash, across * 0.7, colour)
        elif style == 3:
            stripe, length = rng.uniform(0.6, 3), rng.uniform(8, 50)
            for step in range(rng.integers(4, 16)):
                middle = start + across * stripe * 4 * step
                _bar(painted, middle, along * length, across * stripe, colour)
        elif style == 4:
            radius, thickness = int(rng.integers(30, side)), int(rng.integers(1, 7))
            cv2.circle(painted, start.astype(int).tolist(), radius, colour, thickness, cv2.LINE_AA)
        else:
            text = "".join(map(chr, rng.integers(48, 123, rng.integers(2, 9))))
            font = cv2.FONT_HERSHEY_SIMPLEX
            cv2.putText(
                painted, text, start.astype(int).tolist(), font, rng.uniform(0.3, 1), colour
            )
    strength = rng.uniform(0.5, 1)
    return cv2.addWeighted(painted, strength / 255, image, 1 - strength, 0, dtype=cv2.CV_32F)


def inlay(rng: Generator, image: np.ndarray, other: np.ndarray) -> None:
    """Show another surface in a large rectangle, like a roof, a tray or a road."""
    side = len(image)
    mask = np.zeros((side, side), np.uint8)
    along = (
        np.exp(1j * rng.uniform(0, np.pi)) * np.array([1, 1j]) * rng.uniform([30, 15], [side, 60])
    )
    length, breadth = np.column_stack([along.real, along.imag])
    _bar(mask, rng.uniform(0, side, 2), length, breadth, [255])
    cv2.copyTo(other, mask, image)


def _bar(
    image: np.ndarray,
    middle: np.ndarray,
    along: np.ndarray,
    across: np.ndarray,
    colour: list[float],
) -> None:
    corners = middle + np.array([along + across, along - across, -along - across, across - along])
    cv2.fillConvexPoly(image, (corners * 16).astype(np.int32), colour, cv2.LINE_AA, shift=4)


def photograph(rng: Generator, image: np.ndarray, colour_mix: np.ndarray) -> np.ndarray:
    """Turn a clean float scene into the uint8 picture that a camera would deliver."""
    side = len(image)
    light = np.exp(smooth_noise(rng, side, int(rng.integers(2, 6))) * rng.choice([0.03, 0.1, 0.22]))
    if rng.random() < 0.15:
        shaded = (smooth_noise(rng, side, 4) > 0.4).astype(np.float32)
        light *= 1 - rng.uniform(0.3, 0.6) * cv2.blur(shaded, (5, 5))
    light *= np.exp(rng.normal(0, 0.12))
    image = cv2.transform(image * cv2.merge([light.astype(np.float32)] * 3), colour_mix)

    lens = rng.random()
    if lens < 0.3:
        image = cv2.GaussianBlur(
            image, (0, 0), rng.uniform(0.3, 0.8) if lens > 0.05 else rng.uniform(0.8, 1.6)
        )
    elif lens < 0.37:
        image = cv2.filter2D(image, -1, _motion_kernel(rng))
    elif lens < 0.65:
        image = cv2.addWeighted(image, 1.7, cv2.blur(image, (3, 3)), -0.7, 0)
    if rng.random() < 0.4:
        grain = rng.standard_normal((side, side), np.float32) * float(rng.uniform(0, 0.035))
        image = cv2.add(image, cv2.merge([grain] * 3))
    picture = cv2.convertScaleAbs(np.maximum(image, 0), alpha=255)
    if rng.random() < 0.35:
        _, packed = cv2.imencode(
            ".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(35, 95))]
        )
        return np.asarray(cv2.imdecode(packed, cv2.IMREAD_COLOR))
    return picture


def camera_colours(rng: Generator) -> np.ndarray:
    """A 3x4 colour matrix: channel order, saturation, white balance and haze."""
    order = np.eye(3)[rng.permutation(3)] if rng.random() < 0.3 else np.eye(3)
    saturation = rng.choice([0, rng.uniform(0.4, 1.3)], p=[0.08, 0.92])
    haze = rng.choice([0, rng.uniform(-0.2, 0.45)])
    mix = (saturation * order + (1 - saturation) / 3) * np.exp(rng.normal(0, 0.05, (3, 1)))
    return np.column_stack([mix * (1 - haze), np.full(3, haze * rng.uniform(0.2, 0.8))])


def _motion_kernel(rng: Generator) -> np.ndarray:
    kernel = np.zeros((9, 9), np.float32)
    reach = rng.integers(-3, 4, 2)
    cv2.line(kernel, (4 - reach).tolist(), (4 + reach).tolist(), 1.0)
    return kernel / kernel.sum()
