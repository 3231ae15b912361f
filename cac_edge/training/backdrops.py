"""What generated objects lie on."""

from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from cac_edge.scaling import stretch
from cac_edge.training import effects, shapes
from cac_edge.training.canvas import GREY
from cac_edge.training.material import Material, cached_image, pick


def choose_ground(rng: Generator, material: Material, avoided: list[str]) -> tuple[Path, str]:
    """A picture and its family. Labelled photos serve too, being full of things not asked for."""
    if material.photos and rng.random() < 0.12:
        photo = pick(rng, pick(rng, material.photos))
        if photo.family not in avoided:
            return photo.path, photo.family
    return pick(rng, material.backgrounds), ""


def backdrop(
    rng: Generator, material: Material, ground: Path, side: int, plainness: float
) -> np.ndarray:
    image = _texture(rng, ground, side)
    for _ in range(rng.choice([0, 0, 1, 2, 4])):
        effects.inlay(rng, image, _texture(rng, pick(rng, material.backgrounds), side))
    fade = np.column_stack([np.eye(3) * (1 - plainness), shapes.random_colour(rng) * plainness])
    return cv2.transform(image, fade)


def crop(
    rng: Generator,
    image: np.ndarray,
    side: int,
    scale: float,
    centre: np.ndarray,
    boxes: np.ndarray,
    turns: int | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """A square float crop, turned by `turns` right angles or at random, and the boxes in it."""
    scales = scale * np.exp(rng.normal(0, 0.08) * np.array([1, -1]))
    sides = np.array(image.shape[1::-1])
    span = np.minimum(np.ceil(side / scales), sides).astype(int)
    left, top = np.clip(centre - span / 2, 0, sides - span).astype(int)
    size = np.clip(span * scales, 1, side).round().astype(int)
    square: np.ndarray = np.full((side, side, 3), GREY, np.uint8)
    square[: size[1], : size[0]] = stretch(image[top : top + span[1], left : left + span[0]], *size)
    boxes = (boxes - [left, top] * 2) * np.tile(size / span, 2)
    for _ in range(rng.integers(4) if turns is None else turns):
        square = cv2.rotate(square, cv2.ROTATE_90_COUNTERCLOCKWISE)
        boxes = boxes[:, [1, 2, 3, 0]] * [1, -1, 1, -1] + [0, side] * 2
    return square.astype(np.float32) / 255, boxes


def _texture(rng: Generator, path: Path, side: int) -> np.ndarray:
    image = cached_image(path)
    scale = max(1.1 * side / min(image.shape[:2]), np.exp(rng.uniform(-1, 0.8)))
    centre = rng.random(2) * image.shape[1::-1]
    texture, _ = crop(rng, image, side, scale, centre, np.zeros((0, 4)))
    contrast = float(rng.choice([1, rng.uniform(1, 2.2)]))
    shift = float(texture[::8, ::8].mean()) * (1 - contrast) + float(rng.uniform(-0.05, 0.18))
    return (texture * contrast + shift).clip(0, 1)
