"""Shadows and shading for a whole scene, from the order in which its objects were laid down."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

_AROUND = [r * np.exp(2j * np.pi * (i + r / 5) / 4) for r in (1.5, 3.5) for i in range(4)]


@dataclass(frozen=True)
class Lighting:
    cast: complex = 0  # How far shadows fall, as x + yj.
    shadow: float = 0
    crevices: float = 0  # Darkens what lies beside and below an object.
    bevel: float = 4  # Pixels from an object's edge to where it is flat.
    relief: float = 0
    gloss: float = 0

    @classmethod
    def draw(cls, rng: Generator) -> "Lighting":
        return cls(
            rng.choice([2, 4, rng.uniform(4, 20)], p=[0.45, 0.4, 0.15])
            * np.exp(1j * rng.uniform(0, 2 * np.pi)),
            shadow=rng.choice([0, 0.25, 0.45, 0.7]),
            crevices=rng.choice([0, 0.3, 0.6, 1.0]),
            bevel=rng.choice([2.5, 5, 9]),
            relief=rng.choice([0, 0.15, 0.35, 0.55]),
            gloss=rng.choice([0, 0, 0, 0.25, 0.6]),
        )

    def apply(self, image: np.ndarray, order: np.ndarray) -> np.ndarray:
        """`order` is uint16: 0 on the ground, and higher on objects that were laid later."""
        light = np.ones(order.shape, np.float32)
        if self.shadow:
            steps = np.linspace(0, 1, int(abs(self.cast) / 3) + 2)[1:]
            hidden = np.minimum(_covered(order, list(self.cast * steps)), 1)
            light -= self.shadow * cv2.blur(hidden, (3, 3))
        if self.crevices:
            light *= 1 - cv2.blur(_covered(order, _AROUND), (3, 3)) * (self.crevices / len(_AROUND))
        shine = None
        if self.relief or self.gloss:
            edges = cv2.morphologyEx(order, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8))
            depth = cv2.distanceTransform((edges == 0).astype(np.uint8), cv2.DIST_L2, 3)
            height = cv2.blur(1 - (1 - np.minimum(depth / self.bevel, 1)) ** 2, (3, 3))
            away = self.cast / (abs(self.cast) + 1e-6) * self.bevel / 2
            facing = np.array([[0, -away.imag, 0], [-away.real, 0, away.real], [0, away.imag, 0]])
            solid = (order > 0).astype(np.float32)
            slope = cv2.filter2D(height, -1, facing / 2).clip(-1, 1)
            light *= 1 + self.relief * solid * (slope + height - 0.85)
            shine = self.gloss * solid * np.maximum(6 * slope * height**3 - 1.2, 0).clip(0, 1)
        image = cv2.multiply(image, cv2.merge([light.astype(np.float32)] * 3))
        return image if shine is None else cv2.add(image, cv2.merge([shine.astype(np.float32)] * 3))


def _covered(order: np.ndarray, offsets: list[complex]) -> np.ndarray:
    """How many of these steps back from each pixel end on something higher."""
    edge, side = round(max(map(abs, offsets))) + 1, len(order)
    padded = cv2.copyMakeBorder(order, edge, edge, edge, edge, cv2.BORDER_CONSTANT)
    count = np.zeros(order.shape, np.uint8)
    for offset in offsets:
        left, top = edge - round(offset.real), edge - round(offset.imag)
        count += padded[top : top + side, left : left + side] > order
    return count.astype(np.float32)
