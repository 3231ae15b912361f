"""Training scenes cut from labelled photos."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from cachetools import LRUCache, cached
from numpy.random import Generator

from cac_edge.boxes import centres, mean_size
from cac_edge.errors import InputError
from cac_edge.labels import LabelledImage
from cac_edge.media.images import read_image
from cac_edge.scaling import resize
from cac_edge.training import effects
from cac_edge.training.canvas import GREY, Scene
from cac_edge.training.ground import strange_ground, without_objects

CACHE_BYTES = 2**30


@dataclass(frozen=True, eq=False)
class _Photo:
    path: Path
    boxes: np.ndarray
    size: float


class PhotoPairs:
    """Crops of two photos of one set, with their objects at the model's size."""

    own_examples = 1.0

    def __init__(
        self, photos: Sequence[LabelledImage], side: int, object_size: float, variety: float
    ) -> None:
        """`variety`, from 0 to 1, is how much to make up for having few photos."""
        self.side, self.object_size, self.variety = side, object_size, variety
        usual = object_size_of(photos)
        self._photos = [
            _Photo(photo.path, boxes, mean_size(boxes) if len(boxes) else usual)
            for photo, boxes in zip(photos, map(_boxes, photos), strict=True)
        ]

    def pair(self, rng: Generator) -> list[Scene]:
        first, second = (self._photos[i] for i in rng.integers(len(self._photos), size=2))
        if rng.random() >= 0.6 * self.variety:
            return [self._scene(rng, first), self._scene(rng, second)]
        bare = _ground(second, self.object_size)
        ground = strange_ground(rng, bare, self.side, self.object_size)
        empty = Scene(ground, np.zeros((0, 4), np.float32), np.zeros(0, int), np.zeros(0))
        return [self._scene(rng, first), empty]

    def _scene(self, rng: Generator, photo: _Photo) -> Scene:
        # Frames are scaled by a few examples, which need not be typical.
        size = mean_size(rng.choice(photo.boxes, 3)) if len(photo.boxes) else photo.size
        image, factors = shrunk(photo.path, min(self.object_size / photo.size, 1))
        boxes = photo.boxes * np.tile(factors, 2)
        scale = (
            self.object_size
            / size
            / factors.mean()
            * np.exp(rng.normal(0, 0.03 + 0.07 * self.variety))
        )
        degrees = 90 * rng.integers(4) + rng.choice([0, rng.uniform(0, 90)])
        sides, reach = np.array(image.shape[1::-1]), self.side / scale / 2
        middle = rng.uniform(0, sides)
        if len(boxes) and rng.random() < 0.5:
            middle = rng.choice(centres(boxes)) + rng.uniform(-0.8, 0.8, 2) * reach
        margin = np.minimum(reach, sides / 2)
        crop, move = cut(rng, image, middle.clip(margin, sides - margin), scale, degrees, self.side)

        # An object is taken to be the ellipse in its box, whose own box is known at any angle.
        halves = np.linalg.norm(move[:, :2] * (boxes[:, None, 2:] - boxes[:, None, :2]) / 2, axis=2)
        points = centres(boxes) @ move[:, :2].T + move[:, 2]
        inside = ((points >= 0) & (points < self.side)).all(axis=1)
        moved = np.hstack([points - halves, points + halves])[inside].astype(np.float32)
        shown = np.minimum(moved[:, 2:], self.side) - np.maximum(moved[:, :2], 0)
        visible = (shown / halves[inside] / 2).prod(axis=1)
        return Scene(
            relit(rng, crop, 0.7 * self.variety), moved, np.zeros(len(moved), int), visible
        )


def object_size_of(photos: Sequence[LabelledImage]) -> float:
    """The usual size of the labelled objects, in pixels."""
    sizes = [mean_size(boxes) for photo in photos if len(boxes := _boxes(photo))]
    if not sizes:
        raise InputError("none of the training images has a labelled object")
    return float(np.median(sizes))


def cut(
    rng: Generator, image: np.ndarray, middle: np.ndarray, scale: float, degrees: float, side: int
) -> tuple[np.ndarray, np.ndarray]:
    """A square round `middle`, mirrored half the time, and the matrix that takes points there."""
    linear = cv2.getRotationMatrix2D((0, 0), float(degrees), scale)[:, :2] * [
        rng.choice([-1, 1]),
        1,
    ]
    shift = side / 2 - linear @ middle
    # OpenCV puts a pixel's centre on a whole number, where labels put its corner.
    pixel_move = np.column_stack([linear, shift + linear.sum(axis=1) / 2 - 0.5])
    crop = cv2.warpAffine(image, pixel_move, (side, side), borderValue=(GREY,) * 3)
    return crop, np.column_stack([linear, shift])


def relit(rng: Generator, image: np.ndarray, share: float) -> np.ndarray:
    """Sometimes another day's light and camera. Hues stay, since they may mark the target."""
    if rng.random() >= share:
        return image
    saturation, haze = rng.uniform(0.6, 1.4), rng.uniform(-0.6, 0.35)
    mix = (saturation * np.eye(3) + (1 - saturation) / 3) * np.exp(
        rng.normal(rng.normal(0, 0.2), 0.05, (3, 1))
    )
    colours = np.column_stack([mix * (1 - haze), np.full(3, haze * image.mean() / 255)])
    return effects.photograph(rng, image.astype(np.float32) / 255, colours)


@cached(LRUCache(CACHE_BYTES, getsizeof=lambda pair: pair[0].nbytes))
def shrunk(path: Path, scale: float) -> tuple[np.ndarray, np.ndarray]:
    return resize(read_image(path), scale)


@cached(LRUCache(CACHE_BYTES // 4, getsizeof=lambda image: image.nbytes))
def _ground(photo: _Photo, object_size: float) -> np.ndarray:
    image, factors = shrunk(photo.path, min(object_size / photo.size, 1))
    return without_objects(image, photo.boxes * np.tile(factors, 2))


def _boxes(photo: LabelledImage) -> np.ndarray:
    """Where only the examples have boxes, every object gets their mean one."""
    if photo.boxes is not None or not len(photo.points):
        return np.zeros((0, 4)) if photo.boxes is None else photo.boxes
    half = (photo.examples[:, 2:] - photo.examples[:, :2]).mean(axis=0) / 2
    return np.hstack([photo.points - half, photo.points + half])
