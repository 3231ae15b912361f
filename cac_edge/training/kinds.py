"""Kinds of object: what their individuals share, and how much they differ."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from cac_edge.training.shapes import random_colour


@dataclass(frozen=True)
class Kind:
    sprites: list[np.ndarray]  # Premultiplied BGRA, close to their size in a scene.
    shrink: float  # Takes the sprites to the kind's mean size.
    angle: float
    angle_spread: float
    strays: float  # The share that lie crosswise or askew, like cars at a junction.
    size_spread: float
    stretch_spread: float
    light_spread: float

    @property
    def sides(self) -> np.ndarray:
        """Mean width and height in pixels, before rotation."""
        return np.array(self.sprites[0].shape[1::-1]) * self.shrink

    def turns(self, rng: Generator, count: int) -> np.ndarray:
        """How far each of `count` individuals strays from the way that they all face."""
        askew = rng.choice([np.pi / 2, np.pi, *rng.uniform(0, 2 * np.pi, 2)], count)
        return rng.normal(0, self.angle_spread, count) + askew * (rng.random(count) < self.strays)

    def individual(self, rng: Generator, scale: float, angle: float) -> np.ndarray:
        """One premultiplied BGRA object, `scale` times the mean size, turned by `angle`."""
        sprite = self.sprites[rng.integers(len(self.sprites))]
        # Plain floats: this runs hundreds of times a batch, and NumPy is slow on tiny arrays.
        size, stretch, shear, light, *tints = rng.normal(size=7).clip(-2.2, 2.2).tolist()
        scale *= self.shrink * math.exp(size * self.size_spread)
        stretch, shear = math.exp(stretch * self.stretch_spread), shear * self.stretch_spread
        cos, sin = math.cos(angle) * scale, math.sin(angle) * scale
        height, width = sprite.shape[:2]
        rows, canvas = [], []
        for first, second in ((cos, -sin), (sin, cos)):
            across, down = first * stretch, first * shear + second / stretch
            length = math.ceil(abs(across) * width + abs(down) * height) + 2
            rows.append(
                (across, down, (length - 1 - across * (width - 1) - down * (height - 1)) / 2)
            )
            canvas.append(length)
        gains = [math.exp((light + 0.2 * tint) * self.light_spread) for tint in tints]
        return cv2.multiply(cv2.warpAffine(sprite, np.array(rows), canvas), (*gains, 1.0))


def make_kind(rng: Generator, sprites: list[np.ndarray], size: float) -> Kind:
    """A kind whose boxes' mean sqrt(width x height) is about `size` pixels."""
    angle_spread = rng.choice([0.03, 0.2, 3.0], p=[0.37, 0.28, 0.35])
    angle = rng.choice([0, np.pi / 2, rng.uniform(0, 6.3)], p=[0.5, 0.15, 0.35])
    sprites = [_trim(sprite) for sprite in sprites]
    height, width = sprites[0].shape[:2]
    turns = angle + angle_spread * np.linspace(-1.5, 1.5, 9)
    cos, sin = np.cos(turns), np.sin(turns)
    box_size = np.sqrt(np.hypot(width * cos, height * sin) * np.hypot(width * sin, height * cos))
    oversample = 1.3
    factor = oversample * size / box_size.mean()
    prepared = []
    for sprite in sprites:
        sprite = np.dstack([sprite[..., :3] * sprite[..., 3:], sprite[..., 3]])
        sides = np.maximum(np.array(sprite.shape[1::-1]) * factor, 2).astype(int)
        prepared.append(cv2.resize(sprite, tuple(sides), interpolation=cv2.INTER_AREA))
    if angle_spread > 0.1 and rng.random() < 0.5:
        prepared += [cv2.flip(sprite, 1) for sprite in prepared]
    return Kind(
        prepared,
        1 / oversample,
        angle,
        angle_spread,
        strays=rng.choice([0, 0.25, 0.6], p=[0.5, 0.25, 0.25]),
        size_spread=rng.choice([0.03, 0.1, 0.2, 0.42], p=[0.3, 0.3, 0.25, 0.15]),
        stretch_spread=rng.choice([0.02, 0.06, 0.13]),
        light_spread=rng.choice([0.03, 0.1, 0.25]),
    )


def recolour(rng: Generator, sprites: list[np.ndarray]) -> list[np.ndarray]:
    """Cut-outs as they are, all in one new colour, or in several."""
    style = rng.random()
    if style < 0.45:
        return sprites
    if style < 0.8:
        mix = _colour_mix(rng)
        return [cv2.transform(sprite, mix).clip(0, 1) for sprite in sprites]
    return [cv2.transform(sprites[i % len(sprites)], _colour_mix(rng)).clip(0, 1) for i in range(6)]


def _colour_mix(rng: Generator) -> np.ndarray:
    mix = np.eye(4, dtype=np.float32)
    tint = np.outer(random_colour(rng) + 0.15, [0.5, 0.5, 0.5])
    share = rng.choice([0.0, 0.6, 1.0])
    mix[:3, :3] = (1 - share) * np.eye(3)[rng.permutation(3)] + share * tint
    return mix


def _trim(sprite: np.ndarray) -> np.ndarray:
    left, top, width, height = cv2.boundingRect((sprite[..., 3] > 0.1).astype(np.uint8))
    return sprite[top : top + height, left : left + width] if width else sprite
