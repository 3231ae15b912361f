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
    family: str  # Kinds of one family may look alike.
    upright: bool  # It stands, so that nearer ones hide the feet of those behind.
    shrink: float  # Takes the sprites to the kind's mean size.
    angle: float
    angle_spread: float
    strays: float  # The share that lie crosswise or askew, like cars at a junction.
    size_spread: float
    stretch_spread: float
    light_spread: float
    layouts: tuple[float, ...] = ()  # Odds of its own, for a kind that is never found in a heap.
    slant: tuple[float, float] = (1, 0)  # Of the surface that they lie on: its squash and shear.

    @property
    def sides(self) -> np.ndarray:
        """Mean width and height in pixels, before rotation."""
        return np.array(self.sprites[0].shape[1::-1]) * self.shrink

    @property
    def colour(self) -> np.ndarray:
        *colour, cover = cv2.mean(self.sprites[0])
        return np.array(colour, np.float32) / np.float32(max(cover, 0.01))

    @property
    def solidity(self) -> float:
        """The share of its box that it fills."""
        return cv2.mean(self.sprites[0])[3]

    def turns(self, rng: Generator, count: int) -> np.ndarray:
        """How far each of `count` individuals strays from the way that they all face."""
        askew = rng.choice([np.pi / 2, np.pi, *rng.uniform(0, 2 * np.pi, 2)], count)
        return rng.normal(0, self.angle_spread, count) + askew * (rng.random(count) < self.strays)

    def sizes(self, rng: Generator, count: int) -> np.ndarray:
        """Relative to the mean. Among things that grow, the small reach further than the large."""
        logs = rng.normal(0, self.size_spread, count)
        return np.exp(logs * np.where(logs < 0, 1.4, 0.9)).clip(0.22, 4)

    def individual(
        self, rng: Generator, scale: float, angle: float, light: float = 1
    ) -> np.ndarray:
        """One premultiplied BGRA object, `scale` times the mean size, turned by `angle`."""
        # Plain floats: this runs hundreds of times a batch, and NumPy is slow on tiny arrays.
        pick, stretch, shear, glow, *tints = (1.75 * (2 * r - 1) for r in rng.random(7).tolist())
        sprite = self.sprites[int(1e6 * abs(pick)) % len(self.sprites)]
        stretch, shear = math.exp(stretch * self.stretch_spread), shear * self.stretch_spread
        cos, sin = (each(angle) * scale * self.shrink for each in (math.cos, math.sin))
        squash, lean = self.slant
        height, width = sprite.shape[:2]
        rows, canvas = [], []
        for first, second in (
            (cos / squash, -sin / squash),
            (sin * squash + cos * lean, cos * squash - sin * lean),
        ):
            across, down = first * stretch, first * shear + second / stretch
            length = math.ceil(abs(across) * width + abs(down) * height) + 2
            rows.append(
                (across, down, (length - 1 - across * (width - 1) - down * (height - 1)) / 2)
            )
            canvas.append(length)
        gains = [light * math.exp((glow + 0.25 * tint) * self.light_spread) for tint in tints]
        return cv2.multiply(cv2.warpAffine(sprite, np.array(rows), canvas), (*gains, 1.0))


def make_kind(
    rng: Generator, sprites: list[np.ndarray], size: float, family: str = "", upright: bool = False
) -> Kind:
    """A kind whose boxes' mean sqrt(width x height) is about `size` pixels."""
    angle_spread = rng.choice([0.03, 0.2, 3.0], p=[0.37, 0.25, 0.38])
    angle = rng.choice([0, np.pi / 2, rng.uniform(0, 6.3)], p=[0.45, 0.15, 0.4])
    strays = rng.choice([0, 0.25, 0.6], p=[0.5, 0.25, 0.25])
    if upright:
        angle, angle_spread, strays = rng.normal(0, 0.05), 0.03, 0
    sprites = [_trim(sprite) for sprite in sprites]
    height, width = np.mean([sprite.shape[:2] for sprite in sprites], axis=0)
    turns = angle + angle_spread * np.linspace(-1.5, 1.5, 9)
    cos, sin = np.cos(turns), np.sin(turns)
    box_size = np.sqrt(np.hypot(width * cos, height * sin) * np.hypot(width * sin, height * cos))
    oversample = 1.2
    factor = oversample * size / box_size.mean()
    prepared = []
    for sprite in sprites:
        alpha = cv2.extractChannel(sprite, 3)
        sprite = cv2.multiply(sprite, cv2.merge([alpha, alpha, alpha, np.ones_like(alpha)]))
        sides = np.maximum(np.array(sprite.shape[1::-1]) * factor, 2).astype(int)
        prepared.append(cv2.resize(sprite, tuple(sides), interpolation=cv2.INTER_AREA))
    if (upright or angle_spread > 0.1) and rng.random() < 0.5:
        prepared += [cv2.flip(sprite, 1) for sprite in prepared]
    return Kind(
        prepared,
        family,
        upright,
        1 / oversample,
        angle,
        angle_spread,
        strays,
        size_spread=rng.choice([0.03, 0.1, 0.2, 0.5], p=[0.33, 0.33, 0.2, 0.14]),
        stretch_spread=rng.choice([0.02, 0.06, 0.13]),
        light_spread=rng.choice([0.03, 0.1, 0.25]),
    )


def recolour(rng: Generator, sprites: list[np.ndarray]) -> list[np.ndarray]:
    """Cut-outs as they are, all in one new colour, or in several."""
    style = rng.random()
    if style < 0.45:
        return sprites
    if style < 0.78:
        mix = colour_mix(rng)
        return [cv2.transform(sprite, mix).clip(0, 1) for sprite in sprites]
    return [cv2.transform(sprites[i % len(sprites)], colour_mix(rng)).clip(0, 1) for i in range(8)]


def bend(rng: Generator, sprite: np.ndarray, strength: float) -> np.ndarray:
    """Another pose of a soft thing, or another view of a hard one."""
    height, width = np.array(sprite.shape[:2]) * 1.25
    size = (int(width), int(height))
    shifts = (rng.normal(-0.1, strength, (4, 4, 2)) * (width, height)).astype(np.float32)
    across, down = cv2.split(cv2.resize(shifts, size, interpolation=cv2.INTER_CUBIC))
    rows, columns = np.indices(size[::-1], np.float32, sparse=True)
    return cv2.remap(sprite, across + columns, down + rows, cv2.INTER_LINEAR)


def colour_mix(rng: Generator) -> np.ndarray:
    mix = np.eye(4, dtype=np.float32)
    tint = np.outer(random_colour(rng) + 0.15, [0.5, 0.5, 0.5])
    share = rng.choice([0.0, 0.6, 1.0])
    mix[:3, :3] = (1 - share) * np.eye(3)[rng.permutation(3)] + share * tint
    return mix


def _trim(sprite: np.ndarray) -> np.ndarray:
    left, top, width, height = cv2.boundingRect((sprite[..., 3] > 0.1).astype(np.uint8))
    return sprite[top : top + height, left : left + width] if width else sprite
