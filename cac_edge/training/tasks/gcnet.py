"""Training GCNet from counts alone."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from cac_edge.errors import InputError
from cac_edge.labels import LabelledImage
from cac_edge.media.images import read_image
from cac_edge.model_file import Spec
from cac_edge.models.gcnet import CHANNELS, PATCH_CELLS, STRIDE, TOKENS, Gcnet, Simulator
from cac_edge.scaling import fit_sides, stretch
from cac_edge.training.canvas import GREY
from cac_edge.training.material import Material
from cac_edge.training.questions import stacked
from cac_edge.training.recipe import GcnetRecipe
from cac_edge.training.scenes import ONE_SUBJECT, SceneMaker
from cac_edge.training.sources import Data
from cac_edge.training.tasks.base import Task

GUIDE_SIDE = PATCH_CELLS * STRIDE
GUIDES = 3


class Counted(NamedTuple):
    image: np.ndarray
    objects: int
    examples: np.ndarray  # Boxes, which only GCNet+Exemplar sees.


class Batch(NamedTuple):
    images: Tensor  # Padded to one size.
    squares: Tensor  # For the simulator.
    guides: Tensor  # (N, 3, ...) exemplar patches, or (N, 0, ...).
    counts: Tensor


class GcnetTask(Task[GcnetRecipe, Gcnet, Batch]):
    def spec(self) -> Spec:
        return Spec(
            name=self.recipe.name,
            architecture="gcnet",
            object_size=32,
            crop_side=self.recipe.simulator_side,
            side_multiple=STRIDE,
            pad_value=GREY,
            halo=0,  # Its frames are never large enough to be tiled.
            map_stride=STRIDE,
            slots=1,
            spare_turns=[],
            vector_size=TOKENS * CHANNELS,
            threshold=1,
            merge_distance=0,
            options={"trunk": self.recipe.trunk, "variant": self.recipe.variant},
            method="integral",
            frame_sides=self.recipe.frame_sides,
        )

    def network(self) -> Gcnet:
        network = Gcnet(self.recipe.trunk, self.recipe.variant)
        if self.recipe.exemplars:
            network.guide = Simulator(self.recipe.trunk)
        return network

    def batches(self, data: Data) -> Callable[[Generator], Batch]:
        if isinstance(data, Path):
            return partial(self._batch, partial(self._generated, Material.find(data)))
        if self.recipe.exemplars and (bare := [each for each in data if not len(each.examples)]):
            raise InputError(f"GCNet+Exemplar needs example boxes, and {bare[0].path} has none")
        return partial(self._batch, partial(self._photographed, data))

    def losses(self, network: Gcnet, batch: Batch) -> dict[str, Tensor]:
        features = network.features(batch.images)
        tokens = {"count": network.simulator(network.pixels(batch.squares))}
        if network.guide is not None:
            guided = network.guide(network.pixels(batch.guides.flatten(0, 1)))
            tokens["guided_count"] = guided.unflatten(0, (-1, GUIDES)).mean(dim=1)
        power = {"l1": 1, "l2": 2}[self.recipe.loss]
        scale = (batch.counts + 8) ** self.recipe.evening
        counts = {name: network.count(features, each)[0] for name, each in tokens.items()}
        losses = {
            name: ((count - batch.counts) / scale).abs().pow(power).mean() / len(counts)
            for name, count in counts.items()
        }
        if self.recipe.steadiness:  # On a stream, the tokens are those of an earlier frame.
            moved = batch.squares.roll((STRIDE * 2 // 3,) * 2, dims=(1, 2))
            stale = network.count(features, network.simulator(network.pixels(moved)))[0]
            change = ((stale - counts["count"]) / scale).abs().mean()
            losses["steadiness"] = self.recipe.steadiness * change
        return losses

    def _generated(self, material: Material, rng: Generator) -> list[Counted]:
        """Scenes of one size, from a few large objects to hundreds of small ones.

        Objects are no larger in a larger scene, so that the count is learnt to grow with the area.
        """
        usual = self.recipe.scene_side
        side = round(usual * rng.choice([0.5, 0.5, 0.625, 0.75, 1, 1.125]) / STRIDE) * STRIDE
        counted = []
        for _ in range(2 * self.recipe.pairs):
            drawn = round(side * min(rng.uniform(0.55, 1.1), 1))  # Not every photo is sharp.
            size = min(usual / np.exp(rng.triangular(*np.log([3, 10, 30]))), side / 2)
            size = max(size * drawn / side, 4.5)
            scene = SceneMaker(material, drawn, size, self.recipe.real_share, ONE_SUBJECT).single(
                rng
            )
            boxes = scene.boxes[scene.kinds == np.bincount(scene.kinds, minlength=1).argmax()]
            image = stretch(scene.image, side, side)
            counted.append(Counted(image, len(boxes), rng.permutation(boxes) * side / drawn))
        return counted

    def _photographed(self, photos: list[LabelledImage], rng: Generator) -> list[Counted]:
        counted = []
        for index in rng.integers(len(photos), size=2 * self.recipe.pairs):
            photo, original = photos[index], read_image(photos[index].path)
            zoom = rng.uniform(0.8, 1.25)
            image = fit_sides(original, [zoom * s for s in self.recipe.frame_sides], STRIDE, zoom)
            factors = np.divide(image.shape[1::-1], original.shape[1::-1])
            counted.append(Counted(image, photo.count, photo.examples * np.tile(factors, 2)))
        return counted

    def _batch(self, draw: Callable[[Generator], list[Counted]], rng: Generator) -> Batch:
        counted = draw(rng)
        height, width = np.max([each.image.shape[:2] for each in counted], axis=0)
        side = self.recipe.simulator_side
        rows = []
        for each in counted:
            image = _augmented(rng, each.image)
            padding = (0, height - image.shape[0], 0, width - image.shape[1])
            padded = cv2.copyMakeBorder(image, *padding, cv2.BORDER_CONSTANT, value=(GREY,) * 3)
            rows.append((padded, stretch(image, side, side), self._guides(each)))
        counts = torch.tensor([float(each.objects) for each in counted])
        return Batch(*stacked(zip(*rows, strict=True)), counts)  # type: ignore[call-arg]

    def _guides(self, counted: Counted) -> np.ndarray:
        patches = np.full((GUIDES * self.recipe.exemplars, GUIDE_SIDE, GUIDE_SIDE, 3), GREY, "u1")
        for patch, box in zip(patches, np.tile(counted.examples, (GUIDES, 1)), strict=False):
            middle, sides = (box[:2] + box[2:]) / 2, np.ceil(box[2:] - box[:2]).astype(int)
            part = cv2.getRectSubPix(counted.image, sides.tolist(), middle.tolist())
            patch[:] = stretch(part, GUIDE_SIDE, GUIDE_SIDE)
        return patches


def _augmented(rng: Generator, image: np.ndarray) -> np.ndarray:
    """Flips, and a cut-out too small to change the count much."""
    image = np.flip(image, tuple(np.flatnonzero(rng.random(2) < 0.5))).copy()
    if rng.random() < 0.25:
        sides = (rng.uniform(0.04, 0.12, 2) * image.shape[:2]).astype(int)
        top, left = rng.integers(0, image.shape[:2] - sides)
        image[top : top + sides[0], left : left + sides[1]] = GREY
    return image
