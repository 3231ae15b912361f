"""Training scenes cut from the labelled photos of many sets."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from cac_edge.boxes import centres, mean_size
from cac_edge.training import backdrops, layouts
from cac_edge.training.canvas import UNLABELLED, Canvas, Scene
from cac_edge.training.kinds import Kind
from cac_edge.training.lighting import Lighting
from cac_edge.training.material import Material, Photo, cached_image, pick


class Crop(NamedTuple):
    image: np.ndarray
    boxes: np.ndarray
    kinds: np.ndarray
    extent: np.ndarray  # The box that the photo covers. The rest is grey.


class Subject:
    """One class of one set, and another of about its size if the first photo shows one."""

    def __init__(self, rng: Generator, material: Material) -> None:
        odds = np.sqrt([len(photos) for photos in material.photos])
        photos = material.photos[rng.choice(len(odds), p=odds / odds.sum())]
        self.photo = photo = pick(rng, photos)
        self.classes = _choose_classes(rng, photo)
        self._photos = [each for each in photos if self.classes[0] in each.boxes]
        self._turns = 0 if rng.random() < 0.5 else int(rng.integers(4))
        self._seen = False

    def crop(self, rng: Generator, side: int, size: float) -> Crop:
        """With objects of about `size` pixels. Later crops mostly come from other photos."""
        later, self._seen = self._seen, True
        if later and rng.random() < 0.8:
            self.photo = pick(rng, self._photos)
        if later and rng.random() < 0.25:
            self._turns = int(rng.integers(4))
        image = cached_image(self.photo.path)
        groups = [self.photo.boxes.get(name, np.zeros((0, 4))) for name in self.classes]
        anchor = groups[0][rng.integers(len(groups[0]))][None]
        scale = size / np.sqrt(mean_size(groups[0]) * mean_size(anchor))
        scale *= np.exp(rng.normal(0, 0.15))
        centre = centres(anchor)[0] + rng.uniform(-0.35, 0.35, 2) * side / scale
        if later and rng.random() < 0.4:  # Perhaps bare ground.
            centre = rng.random(2) * image.shape[1::-1]
        boxes = np.vstack([*groups, [0, 0, *image.shape[1::-1]]])
        square, boxes = backdrops.crop(rng, image, side, scale, centre, boxes, self._turns)
        if rng.random() < 0.5:
            square = square[:, ::-1].copy()
            boxes = boxes[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [side, 0] * 2
        kinds = np.repeat(np.arange(len(groups)), [len(each) for each in groups])
        return Crop(square, boxes[:-1], kinds, boxes[-1].clip(0, side).round().astype(int))


def real_scenes(
    rng: Generator, material: Material, pasted: Kind, side: int, sizes: list[float], mosaics: float
) -> Iterator[Scene]:
    """A crop for each of the objects' sizes, in pixels.

    Kind 0 is a labelled class. Kind 1 is another class of that set, or else the objects of a photo
    from another family that shares the scene, as in a share `mosaics` of pairs, or else `pasted`.
    """
    subject, other = Subject(rng, material), Subject(rng, material)
    shared = rng.random() < mosaics and other.photo.family != subject.photo.family
    second = len(subject.classes)
    for size in sizes:
        crop = own = subject.crop(rng, side, size)
        if shared:
            crop = _join(rng, own, other.crop(rng, side, size), second)
        canvas = Canvas(crop.image, Lighting.draw(rng))
        for index in np.argsort(-_sizes(crop.boxes)):
            canvas.label(crop.boxes[index], crop.kinds[index])
        if pasted.family != subject.photo.family and rng.random() < 0.3:
            places = layouts.sparse(rng, pasted, layouts.Stage(side))
            canvas.lay(rng, pasted, places, UNLABELLED if shared or second > 1 else 1)
        least = 0 if subject.photo.complete else np.quantile(_sizes(own.boxes[own.kinds == 0]), 0.3)
        families = (subject.photo.family, pasted.family, *[other.photo.family] * shared)
        yield replace(canvas.scene(), families=families, least_size=float(least))


def _join(rng: Generator, first: Crop, second: Crop, kind: int) -> Crop:
    """The second shows where the first is grey, or else in a strip at one side."""
    side, extent = len(first.image), first.extent.copy()
    if (extent[2:] - extent[:2]).prod() > 0.8 * side**2:
        edge, width = rng.integers(4), int(rng.uniform(0.15, 0.4) * side)
        extent[edge] = max(extent[edge], width) if edge < 2 else min(extent[edge], side - width)
    left, top, right, bottom = extent
    second.image[top:bottom, left:right] = first.image[top:bottom, left:right]
    # An object that the scene's border halves belongs to the photo that shows at that border.
    middles = (centres(each.boxes).clip(0, side - 1) for each in (first, second))
    inside = [((p >= extent[:2]) & (p < extent[2:])).all(axis=1) for p in middles]
    beside = second.boxes[~inside[1] & (second.kinds == 0)]
    kinds = np.concatenate([first.kinds[inside[0]], np.full(len(beside), kind)])
    return Crop(second.image, np.vstack([first.boxes[inside[0]], beside]), kinds, extent)


def _choose_classes(rng: Generator, photo: Photo) -> list[str]:
    names = list(photo.boxes)
    odds = np.array([len(photo.boxes[name]) for name in names]) ** 0.7
    main = names[rng.choice(len(names), p=odds / odds.sum())]
    size = mean_size(photo.boxes[main])
    others = [n for n in names if n != main and abs(np.log(mean_size(photo.boxes[n]) / size)) < 0.6]
    return [main, pick(rng, others)] if others else [main]


def _sizes(boxes: np.ndarray) -> np.ndarray:
    return np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(axis=1))
