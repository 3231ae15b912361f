"""Training GMN to match patches of a crowd that hold about as many people."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from cac_edge.labels import LabelledImage
from cac_edge.media.images import image_size
from cac_edge.model_file import Spec
from cac_edge.models.crowd import CLASSES, PATCH_SIDE, GmnCrowd
from cac_edge.models.gmn import FEATURE_CHANNELS
from cac_edge.training.canvas import GREY
from cac_edge.training.photos import cut, relit, shrunk
from cac_edge.training.questions import stacked
from cac_edge.training.recipe import CrowdRecipe
from cac_edge.training.sources import Data
from cac_edge.training.tasks.base import Task

MOST_SIDE = 2048
MEMORY = 0.99  # Of the running means that stand for the classes.


class Batch(NamedTuple):
    images: Tensor
    exemplars: Tensor  # One patch per class.
    people: Tensor  # Per patch of the images.
    classes: Tensor
    typical: Tensor  # Per image: whether it was drawn evenly, and not for its class.


class Patches:
    """The patches of the labelled photos, sorted into classes by the people in them."""

    def __init__(self, photos: list[LabelledImage]) -> None:
        self.photos = photos
        rows = []
        for index, photo in enumerate(photos):
            people = people_per_patch(photo.points * self._scale(photo), *self._sides(photo))
            rows += [(index, x, y, n) for (y, x), n in np.ndenumerate(people)]
        self._rows = np.array(rows)
        # Class 0 is empty, and each of the others is a constant factor fuller than the last.
        fullest = max(np.percentile(self._rows[:, 3], 99.5), 1)
        self._least = np.maximum(np.geomspace(1, fullest, CLASSES - 1), np.arange(1, CLASSES))
        classes = self.classify(self._rows[:, 3])
        gaps = (abs(classes - wanted) for wanted in range(CLASSES))
        self._members = [np.flatnonzero(gap == gap.min()) for gap in gaps]

    def classify(self, people: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._least, people, side="right")

    def crop(
        self, rng: Generator, wanted: int | None, side: int, zoom: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """A square round a patch of the wanted class, or of any, and the people in it."""
        row = rng.integers(len(self._rows)) if wanted is None else rng.choice(self._members[wanted])
        index, x, y, _ = self._rows[row]
        photo = self.photos[index]
        image, factors = shrunk(photo.path, self._scale(photo))
        crop, move = cut(rng, image, (np.array([x, y]) + 0.5) * PATCH_SIDE, zoom, 0, side)
        return crop, (photo.points * factors) @ move[:, :2].T + move[:, 2]

    def _scale(self, photo: LabelledImage) -> float:
        return min(MOST_SIDE / max(image_size(photo.path)), 1)

    def _sides(self, photo: LabelledImage) -> np.ndarray:
        return np.array(image_size(photo.path)) * self._scale(photo)


def people_per_patch(points: np.ndarray, width: float, height: float) -> np.ndarray:
    edges = [np.arange(max(side // PATCH_SIDE, 1) + 1) * PATCH_SIDE for side in (height, width)]
    return np.histogram2d(points[:, 1], points[:, 0], edges)[0].astype(int)


class CrowdTask(Task[CrowdRecipe, GmnCrowd, Batch]):
    def spec(self) -> Spec:
        return Spec(
            name=self.recipe.name,
            architecture="gmn-crowd",
            object_size=32,
            crop_side=PATCH_SIDE,
            side_multiple=PATCH_SIDE,
            pad_value=GREY,
            halo=PATCH_SIDE,
            map_stride=PATCH_SIDE,
            slots=1,
            spare_turns=[],
            vector_size=CLASSES * FEATURE_CHANNELS,
            threshold=1,
            merge_distance=0,
            method="integral",
            frame_sides=[2 * PATCH_SIDE, MOST_SIDE, MOST_SIDE],
        )

    def network(self) -> GmnCrowd:
        return GmnCrowd()

    def batches(self, data: Data) -> Callable[[Generator], Batch]:
        assert not isinstance(data, Path)
        return partial(self._batch, Patches(data))

    def losses(self, network: GmnCrowd, batch: Batch) -> dict[str, Tensor]:
        patches, vectors = network.patches(batch.images), network.vectors(batch.exemplars)
        apart = batch.classes.flatten()[:, None] - torch.arange(CLASSES, device=patches.device)
        wanted = torch.exp(-0.5 * (apart / max(self.recipe.softness, 1e-3)) ** 2)
        loss = ((network.responses(patches, vectors) - wanted) ** 2).mean()
        if network.training and batch.typical.any():  # The others would inflate every class.
            people = batch.people[batch.typical].flatten()
            _remember_classes(network, patches[batch.typical], vectors, people)
        return {"match": loss}

    def _batch(self, patches: Patches, rng: Generator) -> Batch:
        side = self.recipe.scene_side
        images, people, typical = [], [], []
        for _ in range(2 * self.recipe.pairs):
            # Full patches are rare, and hold most of the people.
            wanted = int(rng.integers(CLASSES)) if rng.random() < 0.3 else None
            image, points = patches.crop(rng, wanted, side, np.exp(rng.normal(0, 0.15)))
            typical.append(wanted is None)
            images.append(relit(rng, image, self.recipe.variety / 2))
            people.append(people_per_patch(points, side, side))
        exemplars = [patches.crop(rng, each, PATCH_SIDE, 1)[0] for each in range(CLASSES)]
        classes = [patches.classify(each) for each in people]
        return Batch(*stacked([images, exemplars, people, classes, typical]))


@torch.no_grad()
def _remember_classes(network: GmnCrowd, patches: Tensor, vectors: Tensor, people: Tensor) -> None:
    """A class counts for the people in the patches that it wins, which cancels its bias."""
    started = network.class_wins.any()
    network.class_vectors.lerp_(vectors.float(), 1 - MEMORY if started else 1.0)
    modes = [(module, module.training) for module in network.modules()]
    winners = network.eval().responses(patches, network.class_vectors).argmax(dim=1)
    for module, mode in modes:
        module.training = mode
    wins = torch.bincount(winners, minlength=CLASSES)
    network.class_wins.mul_(MEMORY).add_(wins)
    surplus = torch.bincount(winners, people.float(), CLASSES) - wins * network.class_people
    network.class_people.add_(surplus / network.class_wins.clamp(min=1))
