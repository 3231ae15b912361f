"""Training `edge`: centres, boxes and density, asked of pairs of scenes."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from cac_edge.model_file import Spec
from cac_edge.models.edge import KEY_CHANNELS, MAP_STRIDE, OBJECT_SIZE, SHAPE_VALUES, Edge
from cac_edge.training import questions
from cac_edge.training.canvas import GREY, Scene
from cac_edge.training.questions import density_map, gaussian_profiles
from cac_edge.training.recipe import Recipe
from cac_edge.training.scenes import PairSource
from cac_edge.training.sources import Data, open_pairs
from cac_edge.training.tasks.base import Task, count_error

MOST_EXAMPLES = 5
# Cells learn an object's box when their nearness to its centre is above this.
CORE = 0.35


class Batch(NamedTuple):
    """`images` has a row per scene, and everything else a row per question."""

    images: Tensor
    asked: Tensor  # The scene to count in.
    reference: Tensor  # The scene that the examples come from.
    examples: Tensor  # Boxes, repeated to fill the slots.
    shares: Tensor  # Zero for the repeats.
    nearness: Tensor  # 1 at the nearest object's centre, falling to 0 around it.
    geometry: Tensor  # Its offset and log size.
    density: Tensor


class EdgeTask(Task[Recipe, Edge, Batch]):
    def spec(self) -> Spec:
        return Spec(
            name=self.recipe.name,
            architecture="edge",
            object_size=OBJECT_SIZE,
            crop_side=128,
            side_multiple=16,
            pad_value=GREY,
            halo=192,
            map_stride=MAP_STRIDE,
            slots=8,
            spare_turns=[45, 135, 90],
            vector_size=KEY_CHANNELS + SHAPE_VALUES,
            threshold=0.33,
            merge_distance=0.3,
        )

    def network(self) -> Edge:
        return Edge()

    def batches(self, data: Data) -> Callable[[Generator], Batch]:
        source = open_pairs(self.recipe, data, self.recipe.scene_side, OBJECT_SIZE)
        return partial(self._batch, source)

    def losses(self, network: Edge, batch: Batch) -> dict[str, Tensor]:
        keys = network.keys(batch.images)
        vectors = network.pool(keys[batch.reference], batch.examples)
        raw = network.match(
            keys[batch.asked], torch.cat([vectors, batch.shares[..., None]], dim=-1)
        )
        # Crowded scenes count for more than sparse ones, but not in proportion.
        weights = 1 / (batch.density.sum(dim=(1, 2), keepdim=True) + 8) / len(raw)

        core = batch.nearness * (batch.nearness > CORE)
        errors = (raw[:, 2:] - batch.geometry).abs()
        geometry = (2 * errors[:, :2].sum(dim=1) + errors[:, 2:].sum(dim=1)) * core
        density = functional.binary_cross_entropy_with_logits(
            raw[:, 1], batch.density, reduction="none"
        )
        losses = {
            "centres": (
                _centre_loss(raw[:, 0], batch.nearness, self.recipe.empty_weight) * weights
            ).sum(),
            "geometry": 0.12 * (geometry * weights).sum(),
            "density": 0.2 * (density * weights).sum(),
        }
        if self.recipe.count_weight:
            error = count_error(raw[:, 1].sigmoid(), batch.density)
            losses["count"] = self.recipe.count_weight * error
        return losses

    def _batch(self, source: PairSource, rng: Generator) -> Batch:
        scenes: list[Scene] = []
        rows = []
        for _ in range(self.recipe.pairs):
            pair = questions.labelled_pair(rng, source)
            for asked, reference, kind in questions.choose_questions(
                rng, pair, source.own_examples
            ):
                boxes = pair[asked].boxes[pair[asked].kinds == kind]
                examples = questions.choose_examples(
                    rng, pair[reference], kind, OBJECT_SIZE, MOST_EXAMPLES
                )
                shares = (np.arange(MOST_EXAMPLES) < len(examples)) / len(examples)
                rows.append(
                    (
                        len(scenes) + asked,
                        len(scenes) + reference,
                        np.resize(examples, (MOST_EXAMPLES, 4)).astype(np.float32),
                        shares.astype(np.float32),
                        *answer_maps(boxes, self.recipe.scene_side),
                    )
                )
            scenes += pair
        images = [scene.image for scene in scenes]
        return Batch(*questions.stacked([images, *zip(*rows, strict=True)]))


def answer_maps(boxes: np.ndarray, side: int) -> tuple[np.ndarray, ...]:
    """The nearness, geometry and density of `Batch` for one question."""
    cells = side // MAP_STRIDE
    if not len(boxes):
        empty = np.zeros((cells, cells), np.float32)
        return empty, np.stack([empty] * 4), empty
    centres, sides = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
    offsets = centres[..., None] - (np.arange(cells, dtype=np.float32) + 0.5) * MAP_STRIDE
    sigmas = np.clip(0.1 * (sides + np.sqrt(sides.prod(axis=1, keepdims=True))), 2.5, 9)
    profiles = gaussian_profiles(offsets, sigmas[..., None])
    bumps = profiles[:, 1, :, None] * profiles[:, 0, None, :]
    owners = bumps.argmax(axis=0)
    rows, columns = np.indices(owners.shape)
    geometry = np.stack(
        [
            offsets[owners, 0, columns] / OBJECT_SIZE,
            offsets[owners, 1, rows] / OBJECT_SIZE,
            *np.log(sides / OBJECT_SIZE).T[:, owners],
        ]
    )
    return bumps.max(axis=0), geometry, density_map(profiles)


def _centre_loss(logits: Tensor, nearness: Tensor, empty_weight: float) -> Tensor:
    """CenterNet's focal loss: the nearest cell is the positive, and near misses cost little.

    Real frames hold far more empty ground per object than a small scene does, so a false peak with
    no object near it costs `empty_weight` times more.
    """
    positive = (nearness == functional.max_pool2d(nearness, 3, 1, 1)) & (nearness > CORE)
    heat = logits.sigmoid()
    missed = (1 - heat) ** 2 * functional.softplus(-logits)
    invented = (1 - nearness) ** 4 * heat**2 * functional.softplus(logits)
    empty = functional.max_pool2d(positive.float(), 13, 1, 6) == 0
    return torch.where(positive, missed, invented * (1 + (empty_weight - 1) * empty))
