"""What surrounds and degrades objects: painted clutter, light, lens and sensor."""

import cv2
import numpy as np
from numpy.random import Generator

from cac_edge.scaling import stretch
from cac_edge.training.shapes import random_colour


def smooth_noise(rng: Generator, side: int, cells: int) -> np.ndarray:
    coarse = rng.standard_normal((cells, cells), np.float32)
    return cv2.resize(coarse, (side, side), interpolation=cv2.INTER_CUBIC)


def paint_clutter(rng: Generator, image: np.ndarray) -> np.ndarray:
    """Add the edges of the built world: walls, kerbs, poles, markings and lettering."""
    side = len(image)
    painted = (image * 255).clip(0, 255).astype(np.uint8)
    heading = rng.uniform(0, np.pi)
    for _ in range(int(rng.integers(2, 16) * (side / 192) ** 2) + 1):
        colour = (random_colour(rng) * 255).tolist()
        angle = heading + rng.choice([0, np.pi / 2, rng.uniform(0, np.pi)])
        along = np.array([np.cos(angle), np.sin(angle)])
        across = along[::-1] * [-1, 1]
        start = rng.uniform(0, side, 2)
        style = rng.integers(8)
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
        elif style == 5:  # Windows, vents and panels.
            length, breadth = rng.uniform(1.5, 9, 2)
            for step in range(rng.integers(1, 8)):
                middle = start + along * length * 3.3 * step
                _bar(painted, middle, along * length, across * breadth, colour)
        elif style == 6:  # Posts, signs and stands.
            for _ in range(rng.integers(1, 4)):
                leg = np.array([rng.normal(0, 4), rng.uniform(8, 25)])
                _bar(painted, start + leg, leg, np.array([rng.uniform(0.3, 1.2), 0]), colour)
            width, height = np.diag(rng.uniform(1, 6, 2))
            _bar(painted, start, width, height, (random_colour(rng) * 255).tolist())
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


def photograph(
    rng: Generator, image: np.ndarray, colour_mix: np.ndarray, coarseness: float = 1
) -> np.ndarray:
    """Turn a clean float scene into the uint8 picture that a camera would deliver.

    With a `coarseness` above 1 the camera has fewer pixels, and its picture is enlarged.
    """
    side = len(image)
    light = np.exp(smooth_noise(rng, side, int(rng.integers(2, 6))) * rng.choice([0.03, 0.1, 0.22]))
    if rng.random() < 0.15:
        shaded = (smooth_noise(rng, side, 4) > 0.4).astype(np.float32)
        light *= 1 - rng.uniform(0.3, 0.6) * cv2.blur(shaded, (5, 5))
    # A camera's exposure brightens a dark scene, though seldom all the way.
    brightest = float(np.quantile(image[::8, ::8], 0.95))
    light *= (0.85 / max(brightest, 0.15)) ** rng.uniform(0.3, 1) * np.exp(rng.normal(0, 0.1))
    image = cv2.transform(image * cv2.merge([light.astype(np.float32)] * 3), colour_mix)

    if rng.random() < 0.08:
        image = _smear(image, rng.uniform(1.5, 7.5) * np.exp(1j * rng.uniform(0, np.pi)))
    if coarseness == 1:
        return _record(rng, image, rng.random())
    small = _record(rng, stretch(image, *[round(side / coarseness)] * 2), rng.uniform(0.1, 1))
    return stretch(small, side, side)


def _record(rng: Generator, image: np.ndarray, lens: float) -> np.ndarray:
    """What the lens, the sensor and the encoder do. A `lens` near 0 is out of focus."""
    if lens < 0.25:
        image = cv2.GaussianBlur(
            image, (0, 0), rng.uniform(0.3, 0.8) if lens > 0.05 else rng.uniform(0.8, 1.6)
        )
    elif lens < 0.55:
        image = cv2.addWeighted(image, 1.7, cv2.blur(image, (3, 3)), -0.7, 0)
    if rng.random() < 0.4:
        grain = rng.standard_normal(image.shape[:2], np.float32) * float(rng.uniform(0, 0.035))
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
    saturation = rng.choice([0, rng.uniform(0.5, 1.35)], p=[0.06, 0.94])
    haze = rng.choice([0, rng.uniform(-0.3, 0.4)])
    mix = (saturation * order + (1 - saturation) / 3) * np.exp(rng.normal(0, 0.05, (3, 1)))
    return np.column_stack([mix * (1 - haze), np.full(3, haze * rng.uniform(0.2, 0.8))])


def _smear(image: np.ndarray, reach: complex) -> np.ndarray:
    """Motion blur, `reach` pixels either way."""
    kernel = np.zeros((17, 17), np.float32)
    step = np.array([reach.real, reach.imag]).round().astype(int)
    cv2.line(kernel, (8 - step).tolist(), (8 + step).tolist(), 1.0)
    return cv2.filter2D(image, -1, kernel / kernel.sum())
