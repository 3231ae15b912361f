"""Pairs of labelled scenes that share their kinds, so that examples can come from the other."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Protocol, TypeVar

import cv2
import numpy as np
from numpy.random import Generator

from cac_edge.boxes import mean_size
from cac_edge.training import effects, layouts, shapes
from cac_edge.training.canvas import GREY, Canvas, Scene
from cac_edge.training.kinds import Kind, make_kind, recolour
from cac_edge.training.material import Material, cached_cutout, cached_image

UNLABELLED = -1
T = TypeVar("T")


class PairSource(Protocol):
    """Where training gets its square scenes: generated, labelled photos or tracked video."""

    object_size: float
    own_examples: float  # The odds of examples from the scene asked about, against the other.

    def pair(self, rng: Generator) -> list[Scene]: ...


@dataclass(frozen=True)
class Style:
    """How often generated scenes have each feature."""

    layouts: tuple[float, ...]  # Of the main kind: sparse, scattered, piled, bundled, gridded.
    second_kind: float
    most_strangers: int
    clutter: float
    plainness: tuple[float, ...]  # Of the ground: textured, faint, plain.
    camouflage: float = 0  # The ground has the objects' colour, as between those of a deep heap.


# Examples say what to count, so much else can be in the picture.
BUSY = Style((0.25, 0.1, 0.25, 0.15, 0.25), 0.6, 4, 0.45, (0.55, 0.15, 0.3))
# With no examples, one kind must plainly be the subject. Textures such as gravel are repeating
# things too, and counting them as nothing teaches that photographed objects do not count.
ONE_SUBJECT = Style((0.06, 0.16, 0.38, 0.04, 0.36), 0.05, 1, 0.15, (0.15, 0.35, 0.5), 0.35)


class SceneMaker:
    own_examples = 2.0

    def __init__(
        self,
        material: Material,
        side: int,
        object_size: float,
        real_share: float,
        style: Style = BUSY,
    ) -> None:
        self.material = material
        self.side = side
        self.style = style
        self.object_size = object_size
        self.real_share = real_share if material.photos else 0
        self._room = float(np.clip((side / object_size / 8) ** 2, 1, 3))

    def pair(self, rng: Generator) -> list[Scene]:
        """Two scenes. Labelled kinds have about the object size; kind 0 is the most numerous."""
        return self._photographed(rng, 2)

    def single(self, rng: Generator) -> Scene:
        return self._photographed(rng, 1)[0]

    def _photographed(self, rng: Generator, count: int) -> list[Scene]:
        cast = [self._kind(rng, np.exp(rng.normal(0, 0.13))) for _ in range(2)]
        make = self._real_pair if rng.random() < self.real_share else self._generated_pair
        colours = effects.camera_colours(rng)
        scenes = [canvas.scene() for canvas in islice(make(rng, cast), count)]
        return [replace(s, image=effects.photograph(rng, s.image, colours)) for s in scenes]

    def _generated_pair(self, rng: Generator, cast: list[Kind]) -> Iterator[Canvas]:
        strangers = [
            self._kind(rng, rng.choice([0.35, 0.6, 1, 1, 1.6, 3, 5]), individuals=1)
            for _ in range(rng.integers(0, self.style.most_strangers + 1))
        ]
        ground = self._ground(rng)
        for _ in range(2):
            background = self._background(rng, ground)
            if self.style.camouflage and rng.random() < self.style.camouflage:
                *colour, cover = cv2.mean(cast[0].sprites[0])
                shade = np.float32(rng.uniform(0.3, 0.9) / max(cover, 0.01))
                background = 0.2 * background + shade * np.array(colour, np.float32)
            canvas = Canvas(rng, background)
            for stranger in strangers:
                places = layouts.sparse(rng, stranger, self.side)[: rng.integers(1, 5)]
                self._lay(rng, canvas, stranger, places, UNLABELLED, scale=1)
            options = [
                layouts.sparse,
                layouts.scattered,
                layouts.piled,
                layouts.bundled,
                layouts.gridded,
            ]
            main = options[rng.choice(5, p=self.style.layouts)]
            scale = np.exp(rng.normal(0, 0.13))
            places = main(rng, cast[0], self.side, self._room)
            others = options[rng.choice(5, p=[0.65, 0.12, 0.08, 0.07, 0.08])](
                rng, cast[1], self.side
            )
            layers = [(cast[0], places, 0), (cast[1], others, 1)]
            layers = layers[: 1 + (rng.random() < self.style.second_kind)]
            # The smaller crowd lies on top, so that both can be seen.
            for kind, rows, label in sorted(layers, key=lambda layer: -len(layer[1])):
                self._lay(rng, canvas, kind, rows, label, scale)
            yield canvas
            if rng.random() < 0.5:
                ground = self._ground(rng)
            if rng.random() < 0.6:  # A drone turns between the examples and the frame.
                yaw = rng.uniform(0, 2 * np.pi)
                cast = [replace(kind, angle=kind.angle + yaw) for kind in cast]

    def _real_pair(self, rng: Generator, cast: list[Kind]) -> Iterator[Canvas]:
        """Crops of labelled photos. Pasted objects turn the real ones into hard negatives."""
        photos = self._pick(rng, self.material.photos)
        for _ in range(2):
            photo = self._pick(rng, photos)
            assert photo.boxes is not None
            anchor = photo.boxes[rng.integers(len(photo.boxes))]
            scale = self.object_size / mean_size(photo.boxes) * np.exp(rng.normal(0, 0.15))
            centre = (anchor[:2] + anchor[2:]) / 2 + rng.uniform(-0.3, 0.3, 2) * self.side / scale
            crop, boxes = self._crop(rng, cached_image(photo.path), scale, centre, photo.boxes)
            canvas = Canvas(rng, crop)
            for box in boxes[np.argsort(-(boxes[:, 2:] - boxes[:, :2]).prod(axis=1))]:
                canvas.label(box, 0)
            if rng.random() < 0.5:
                self._lay(rng, canvas, cast[1], layouts.sparse(rng, cast[1], self.side), 1, scale=1)
            yield canvas

    def _kind(self, rng: Generator, relative_size: float, individuals: int = 5) -> Kind:
        if rng.random() < 0.4:
            texture = cached_image(self._pick(rng, self.material.backgrounds))
            texture = cv2.resize(texture, (160, 160)).astype(np.float32) / 255
            outline = self._pick(rng, shapes.OUTLINES)
            sprites = shapes.draw_family(rng, outline, texture, individuals)
        else:
            files = self._pick(rng, self.material.cutouts)
            sprites = recolour(rng, [cached_cutout(f).astype(np.float32) / 255 for f in files[:5]])
        return make_kind(rng, sprites[:individuals], self.object_size * relative_size)

    def _ground(self, rng: Generator) -> Path:
        """Labelled photos serve too: they are full of real things that nobody asked for."""
        if self.material.photos and rng.random() < 0.12:
            return self._pick(rng, self._pick(rng, self.material.photos)).path
        return self._pick(rng, self.material.backgrounds)

    def _background(self, rng: Generator, ground: Path) -> np.ndarray:
        background = self._texture(rng, ground)
        for _ in range(rng.choice([0, 0, 1, 3])):
            other = self._texture(rng, self._pick(rng, self.material.backgrounds))
            effects.inlay(rng, background, other)
        plainness = rng.choice([0, 0.6, 0.95], p=self.style.plainness)
        background = cv2.transform(
            background,
            np.column_stack([np.eye(3) * (1 - plainness), shapes.random_colour(rng) * plainness]),
        )
        cluttered = rng.random() < self.style.clutter
        return effects.paint_clutter(rng, background) if cluttered else background

    def _texture(self, rng: Generator, path: Path) -> np.ndarray:
        image = cached_image(path)
        scale = max(self.side / min(image.shape[:2]), np.exp(rng.uniform(-1, 0.8)))
        centre = rng.random(2) * image.shape[1::-1]
        texture, _ = self._crop(rng, image, scale, centre, np.zeros((0, 4)))
        contrast = float(rng.choice([1, rng.uniform(1, 2)]))
        mean = float(texture[::8, ::8].mean())
        return (
            texture * contrast + (mean * (1 - contrast) + float(rng.uniform(-0.05, 0.15)))
        ).clip(0, 1)

    def _crop(
        self, rng: Generator, image: np.ndarray, scale: float, centre: np.ndarray, boxes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """A randomly mirrored float crop, and the boxes in its pixels."""
        scales = scale * np.exp(rng.normal(0, 0.08) * np.array([1, -1]))
        sides = np.array(image.shape[1::-1])
        span = np.minimum(np.ceil(self.side / scales), sides).astype(int)
        left, top = np.clip(centre - span / 2, 0, sides - span).astype(int)
        size = np.clip(span * scales, 1, self.side).round().astype(int)
        part = image[top : top + span[1], left : left + span[0]]
        method = cv2.INTER_AREA if scale < 0.7 else cv2.INTER_LINEAR
        crop = np.full((self.side, self.side, 3), GREY, np.uint8)
        crop[: size[1], : size[0]] = cv2.resize(part, tuple(size), interpolation=method)
        boxes = (boxes - [left, top] * 2) * np.tile(size / span, 2)
        for _ in range(rng.integers(4)):
            crop = np.rot90(crop)
            boxes = boxes[:, [1, 2, 3, 0]] * [1, -1, 1, -1] + [0, self.side] * 2
        return np.ascontiguousarray(crop).astype(np.float32) / 255, boxes

    @staticmethod
    def _lay(
        rng: Generator, canvas: Canvas, kind: Kind, places: np.ndarray, label: int, scale: float
    ) -> None:
        for place in places:
            sprite = kind.individual(rng, min(place[2] * scale, 2.5), place[3])
            canvas.paste(sprite, place[:2], label)

    @staticmethod
    def _pick(rng: Generator, options: Sequence[T]) -> T:
        return options[int(rng.integers(len(options)))]
