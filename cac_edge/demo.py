"""A generated conveyor belt with known contents: washers to count among parts to ignore."""

from typing import NamedTuple

import cv2
import numpy as np

WASHER_RADIUS = 22
PITCH = 68
SPEED_PX = 5


class BeltFrame(NamedTuple):
    image: np.ndarray
    washers: np.ndarray  # The centres in view.
    blocks: np.ndarray


class Belt:
    def __init__(
        self, width: int = 960, height: int = 540, frames: int = 100, seed: int = 0
    ) -> None:
        rng = np.random.default_rng(seed)
        self._width, self._frames = width, frames
        length = width + SPEED_PX * frames
        self._image = _rubber(rng, length, height)
        places = np.mgrid[45 : length - 30 : PITCH, 75 : height - 60 : PITCH].reshape(2, -1).T
        places += rng.integers(-11, 12, places.shape)
        contents = rng.choice(3, len(places), p=[0.42, 0.16, 0.42])
        self._washers, self._blocks = places[contents == 0], places[contents == 1]
        for centre in self._blocks.tolist():
            _draw_block(rng, self._image, centre)
        for centre in self._washers.tolist():
            _draw_washer(rng, self._image, centre)

    def __len__(self) -> int:
        return self._frames

    def __getitem__(self, index: int) -> BeltFrame:
        if not 0 <= index < self._frames:
            raise IndexError(index)
        left = SPEED_PX * (self._frames - index)
        shifted = (centres - [left, 0] for centres in (self._washers, self._blocks))
        washers, blocks = (c[(c[:, 0] >= 0) & (c[:, 0] < self._width)] for c in shifted)
        return BeltFrame(self._image[:, left : left + self._width].copy(), washers, blocks)

    def passed(self, x: float) -> int:
        """How many washers reach this column between the first frame and the last."""
        beyond = self._washers[:, 0] - x
        return int(((beyond >= SPEED_PX) & (beyond < SPEED_PX * self._frames)).sum())

    def examples(self, centres: np.ndarray | None = None) -> np.ndarray:
        """Boxes round up to three whole parts in the first frame: washers, by default."""
        centres = self[0].washers if centres is None else centres
        from_middle = np.abs(centres[:, 0] - self._width / 2)
        whole = np.count_nonzero(from_middle < self._width / 2 - WASHER_RADIUS)
        nearest = centres[np.argsort(from_middle, kind="stable")[:whole][:3]]
        return np.hstack([nearest - WASHER_RADIUS, nearest + WASHER_RADIUS])


def _rubber(rng: np.random.Generator, length: int, height: int) -> np.ndarray:
    wear = cv2.resize(rng.normal(0, 4, (height // 12 + 1, length // 160 + 1)), (length, height))
    grey = 58 + wear + cv2.blur(rng.normal(0, 7, (height, length)), (3, 3))
    grey[:, np.arange(length) % 120 < 3] -= 12
    grey[:26] = grey[-26:] = 150
    grey[26:32] = grey[-32:-26] = 25
    return (grey[..., None] * [1.0, 1.06, 0.92]).clip(0, 255).astype(np.uint8)


def _draw_washer(rng: np.random.Generator, image: np.ndarray, centre: list[int]) -> None:
    x, y = centre
    brass = np.array([95, 180, 215]) * rng.uniform(0.85, 1.15)
    radius = WASHER_RADIUS + int(rng.integers(-2, 2))
    rings = [
        ((x + 2, y + 3), 15, 14, (28, 30, 26)),
        ((x, y), 15, 14, brass * 0.7),
        ((x, y), 15, 9, brass),
    ]
    for middle, middle_radius, thickness, colour in rings:
        reach = middle_radius + radius - WASHER_RADIUS
        cv2.circle(image, middle, reach, np.clip(colour, 0, 255).tolist(), thickness, cv2.LINE_AA)
    cv2.ellipse(image, (x, y), (radius - 6,) * 2, 0, 200, 260, (200, 240, 250), 2, cv2.LINE_AA)


def _draw_block(rng: np.random.Generator, image: np.ndarray, centre: list[int]) -> None:
    x, y = centre
    angle = rng.uniform(0, 180)
    layers = [
        ((x + 2, y + 3), 1, (28, 30, 26)),
        ((x, y), 1, (170, 95, 35)),
        ((x, y), 0.75, (215, 130, 55)),
    ]
    for middle, size, colour in layers:
        corners = cv2.boxPoints((middle, (42 * size, 26 * size), angle))
        cv2.fillConvexPoly(image, corners.round().astype(np.int32), colour, cv2.LINE_AA)
