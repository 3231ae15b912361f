"""Pairs of labelled scenes that share their kinds, so that examples can come from the other."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from numpy.random import Generator

from cac_edge.training import backdrops, effects, layouts
from cac_edge.training.canvas import UNLABELLED, Canvas, Scene
from cac_edge.training.casting import camouflaged, invent_kind, sibling
from cac_edge.training.kinds import Kind
from cac_edge.training.lighting import Lighting
from cac_edge.training.material import Material
from cac_edge.training.real_scenes import real_scenes

LESSER_LAYOUTS = (0.68, 0.12, 0.06, 0.07, 0.07)


class PairSource(Protocol):
    """Where training gets its square scenes: generated, labelled photos or tracked video."""

    object_size: float
    own_examples: float  # The odds of examples from the scene asked about, against the other.

    def pair(self, rng: Generator) -> list[Scene]: ...


@dataclass(frozen=True)
class Style:
    """How often generated scenes have each feature."""

    layouts: tuple[float, ...]  # Of the main kind, in the order of `layouts.LAYOUTS`.
    second_kind: float
    most_strangers: int
    clutter: float
    plainness: tuple[float, ...]  # Of the ground: textured, faint, plain.
    other_height: float = 0  # The second scene of a pair is seen from much nearer or further.
    zooms: tuple[float, float] = (1, 1)  # The range of the examples' size, against the model's.
    mixed_sizes: float = 0  # The main kind comes in sizes from a quarter to four times the usual.
    same_colour: float = 0  # The lesser kind has the main kind's colour.
    other_camera: float = 0  # The second scene of a pair has quite other colours.
    mosaics: float = 0  # A labelled photo shares its scene with one of other things.


# Examples say what to count, so much else can be in the picture.
BUSY = Style((0.25, 0.13, 0.26, 0.12, 0.24), 0.55, 5, 0.5, (0.55, 0.17, 0.28))
# With no examples, one kind must plainly be the subject. Textures such as gravel are repeating
# things too, and counting them as nothing teaches that photographed objects do not count.
ONE_SUBJECT = Style((0.06, 0.16, 0.38, 0.04, 0.36), 0.05, 1, 0.15, (0.15, 0.35, 0.5))


class SceneMaker:
    own_examples = 1.5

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

    def pair(self, rng: Generator) -> list[Scene]:
        """Two scenes. Labelled kinds have about the object size; kind 0 is the most numerous."""
        far = rng.random() < self.style.other_height
        return self._photographed(rng, [1, np.exp(rng.uniform(-0.9, 0.95)) if far else 1])

    def single(self, rng: Generator) -> Scene:
        return self._photographed(rng, [1])[0]

    def _photographed(self, rng: Generator, scales: list[float]) -> list[Scene]:
        make = self._real if rng.random() < self.real_share else self._generated
        colours, coarseness, scenes = effects.camera_colours(rng), _coarseness(rng), []
        zoom = float(np.exp(rng.uniform(*np.log(self.style.zooms))))
        for scene, scale in zip(make(rng, [zoom * each for each in scales]), scales, strict=True):
            image = effects.photograph(rng, scene.image, colours, coarseness)
            scenes.append(replace(scene, image=image, scale=scale, zoom=zoom))
            if rng.random() < 0.4:  # Another day, and another camera.
                colours, coarseness = colours * rng.normal(1, 0.07, (3, 1)), _coarseness(rng)
            if self.style.other_camera and rng.random() < self.style.other_camera:
                colours = effects.camera_colours(rng) * np.exp(rng.normal(0, 0.25, (3, 1)))
                coarseness = _coarseness(rng)
        return scenes

    def _generated(self, rng: Generator, scales: list[float]) -> Iterator[Scene]:
        style, material = self.style, self.material
        # Sprites are made near their largest size, since enlarging them would blur them.
        mixed = rng.random() < style.mixed_sizes
        finer = max(scales) * (1.6 if mixed else 1)
        main, lesser = self._kind(rng, finer), None
        if rng.random() < 0.15:
            lesser = sibling(rng, main)
        if lesser is None:
            lesser = self._unlike(rng, main, finer)
            lesser = camouflaged(lesser, main) if rng.random() < style.same_colour else lesser
        main, lesser = (replace(kind, shrink=kind.shrink / finer) for kind in (main, lesser))
        if mixed:
            main = replace(main, size_spread=rng.uniform(0.35, 0.8))
        strangers = [
            self._unlike(rng, main, rng.choice([0.3, 0.5, 1, 1, 1.6, 3, 5]), individuals=1)
            for _ in range(rng.integers(0, style.most_strangers + 1))
        ]
        families = [kind.family for kind in (main, lesser, *strangers)]
        ground, terrain = backdrops.choose_ground(rng, material, families)
        lighting = Lighting.draw(rng)
        for scale in scales:
            plainness = rng.choice([0, 0.6, 0.95], p=style.plainness)
            background = backdrops.backdrop(rng, material, ground, self.side, plainness)
            if rng.random() < style.clutter:
                background = effects.paint_clutter(rng, background)
            canvas, stage = Canvas(background, lighting), self._stage(rng, main.upright)
            for stranger in strangers:
                places = layouts.sparse(rng, stranger, stage)[: rng.integers(1, 7)]
                canvas.lay(rng, stranger, places, UNLABELLED)
            shown = [(main, style.layouts), (lesser, LESSER_LAYOUTS)]
            shown = shown[: 1 + (rng.random() < style.second_kind)]
            self._arrange(rng, canvas, stage, shown, scale * np.exp(rng.normal(0, 0.1)))
            yield replace(canvas.scene(), families=(*families, terrain))
            if rng.random() < 0.5:
                ground, terrain = backdrops.choose_ground(rng, material, families)
                lighting = replace(Lighting.draw(rng), relief=lighting.relief, gloss=lighting.gloss)
            if not main.upright and rng.random() < 0.6:  # A drone turns.
                main = replace(main, angle=main.angle + rng.uniform(0, 2 * np.pi))

    def _arrange(
        self,
        rng: Generator,
        canvas: Canvas,
        stage: layouts.Stage,
        shown: list[tuple[Kind, tuple[float, ...]]],
        scale: float,
    ) -> None:
        layers = []
        for label, (kind, odds) in enumerate(shown):
            layout = layouts.LAYOUTS[rng.choice(len(odds), p=kind.layouts or odds)]
            kind = replace(kind, shrink=kind.shrink * scale)
            slanted = rng.random() < (0.45 if layout is layouts.gridded else 0.15)
            if slanted and not kind.upright:
                kind = replace(kind, slant=(rng.uniform(0.78, 1.15), rng.normal(0, 0.3)))
            places = layout(rng, kind, stage)
            if layout in (layouts.piled, layouts.gridded) and rng.random() < 0.6:
                depths = kind.colour * rng.uniform(0.15, 1)
                canvas.stain(places[:, :2], 0.7 * np.sqrt(kind.sides.prod()), depths)
            layers.append((kind, places, label))
        # The smaller crowd lies on top, so that both can be seen.
        for layer in sorted(layers, key=lambda layer: -len(layer[1])):
            canvas.lay(rng, *layer)

    def _real(self, rng: Generator, scales: list[float]) -> Iterator[Scene]:
        sizes = [scale * self.object_size for scale in scales]
        pasted = self._kind(rng, scales[0])
        return real_scenes(rng, self.material, pasted, self.side, sizes, self.style.mosaics)

    def _kind(self, rng: Generator, relative_size: float = 1, individuals: int = 6) -> Kind:
        size = self.object_size * relative_size * np.exp(rng.normal(-0.04, 0.14))
        return invent_kind(rng, self.material, size, individuals)

    def _unlike(
        self, rng: Generator, main: Kind, relative_size: float = 1, individuals: int = 6
    ) -> Kind:
        """One that nobody would take for the main kind, unless the material has no other."""
        for _ in range(5):
            kind = self._kind(rng, relative_size, individuals)
            if kind.family != main.family:
                break
        return kind

    def _stage(self, rng: Generator, upright: bool) -> layouts.Stage:
        lean = rng.choice([0.03, 0.2, rng.uniform(0.3, 0.65)], p=[0.5, 0.25, 0.25])
        # Mostly the near side is the bottom.
        turn = rng.normal(0, 0.3) if upright or rng.random() < 0.6 else rng.uniform(0, 2 * np.pi)
        return layouts.Stage(self.side, complex(1j * lean * np.exp(1j * turn)))


def _coarseness(rng: Generator) -> float:
    """Small objects are enlarged to the model's size, and bring few pixels with them."""
    return float(np.exp(rng.uniform(0.15, 1.15))) if rng.random() < 0.3 else 1
