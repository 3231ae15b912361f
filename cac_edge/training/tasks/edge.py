"""Training `edge`: centres, boxes and density, asked of pairs of scenes."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from cac_edge.model_file import Spec
from cac_edge.models.edge import KEY_CHANNELS, MAP_STRIDE, OBJECT_SIZE, SHAPE_VALUES, SLOTS, Edge
from cac_edge.training import questions
from cac_edge.training.answers import CORE, answer, centre_loss
from cac_edge.training.canvas import GREY, Scene
from cac_edge.training.recipe import EdgeRecipe
from cac_edge.training.scenes import BUSY, PairSource
from cac_edge.training.sources import Data, open_pairs
from cac_edge.training.tasks.base import Task, count_error

MOST_EXAMPLES = 5
STYLE = replace(BUSY, other_height=0.16)
LEAST_REPEATS = 3


class Batch(NamedTuple):
    """`images` has a row per scene, and everything else a row per question."""

    images: Tensor
    asked: Tensor  # The scene to count in.
    reference: Tensor  # The scene that the examples come from.
    examples: Tensor  # Boxes, repeated to fill the slots.
    shares: Tensor  # Zero for the repeats, and all zero to ask for whatever repeats.
    nearness: Tensor  # These four are the `Answer`.
    owners: Tensor
    geometry: Tensor
    density: Tensor


class EdgeTask(Task[EdgeRecipe, Edge, Batch]):
    capturable = True

    def spec(self) -> Spec:
        return Spec(
            name=self.recipe.name,
            architecture="edge",
            object_size=OBJECT_SIZE,
            crop_side=128,
            side_multiple=16,
            pad_value=GREY,
            halo=224 if self.recipe.context else 192,
            map_stride=MAP_STRIDE,
            slots=SLOTS,
            spare_turns=[45, 135, 90],
            vector_size=KEY_CHANNELS + SHAPE_VALUES,
            threshold=self.recipe.threshold,
            merge_distance=0.3,
            options=self._options(),
            cpu_tile_side=3072 if self.recipe.trunk == "mobilenet" else 2048,
            targets=4,
            proposes=self.recipe.source == "scenes",
            measures=True,
        )

    def network(self) -> Edge:
        return Edge(**self._options())

    def batches(self, data: Data) -> Callable[[Generator], Batch]:
        source = open_pairs(self.recipe, data, self.recipe.scene_side, OBJECT_SIZE, STYLE)
        return partial(self._batch, source)

    def losses(self, network: Edge, batch: Batch) -> dict[str, Tensor]:
        keys = network.keys(batch.images)
        vectors = network.pool(_rows(keys, batch.reference), batch.examples)
        vectors = vectors * batch.shares.sum(dim=1)[:, None, None]
        slots = torch.cat([vectors, batch.shares[..., None]], dim=-1)
        raw = network.match(_rows(keys, batch.asked), slots)
        # Crowded scenes count for more than sparse ones, but not in proportion.
        counts = batch.density.sum(dim=(1, 2), keepdim=True)
        weights = 0.3 * (counts + 8) ** -0.7 / len(raw)

        centres = centre_loss(raw[:, 0], batch.nearness, batch.owners, self.recipe.empty_weight)
        core = batch.nearness * (batch.nearness > CORE)
        errors = (raw[:, 2:] - batch.geometry).abs()
        geometry = (2 * errors[:, :2].sum(dim=1) + errors[:, 2:].sum(dim=1)) * core
        density = functional.binary_cross_entropy_with_logits(
            raw[:, 1], batch.density, reduction="none"
        )
        losses = {
            "centres": (centres * weights).sum(),
            "geometry": 0.12 * (geometry * weights).sum(),
            "density": 0.2 * (density * weights).sum(),
        }
        if self.recipe.count_weight:
            error = count_error(raw[:, 1].sigmoid(), batch.density)
            losses["count"] = self.recipe.count_weight * error
        return losses

    def _options(self) -> dict[str, Any]:
        return {key: getattr(self.recipe, key) for key in ("trunk", "channels", "context")}

    def _batch(self, source: PairSource, rng: Generator) -> Batch:
        pairs = [questions.labelled_pair(rng, source) for _ in range(self.recipe.pairs)]
        scenes = [scene for pair in pairs for scene in pair]
        asking = self._questions(rng, scenes, source.own_examples)
        rows = [self._row(rng, scenes, *question) for question in asking]
        images = [scene.image for scene in scenes]
        return Batch(*questions.stacked([images, *zip(*rows, strict=True)]))

    def _questions(
        self, rng: Generator, scenes: list[Scene], own_examples: float
    ) -> Iterator[tuple[int, int, int | None]]:
        """Rows of (scene asked, reference scene, kind). No kind asks for whatever repeats."""
        for first in range(0, len(scenes), 2):
            chosen = questions.choose_questions(rng, scenes[first : first + 2], own_examples)
            for asked, reference, kind in chosen:
                yield first + asked, first + reference, kind
            if self.recipe.source == "scenes":
                asked = first + int(rng.integers(2))
                foreign = (
                    questions.foreign_scene(rng, scenes, asked) if rng.random() < 0.5 else None
                )
                yield (asked, asked, None) if foreign is None else (asked, foreign, 0)

    def _row(
        self, rng: Generator, scenes: list[Scene], asked: int, reference: int, kind: int | None
    ) -> tuple[Any, ...]:
        scene, looseness = scenes[asked], 1.0
        if kind is None:
            wanted = np.bincount(scene.kinds, minlength=1)[scene.kinds] >= LEAST_REPEATS
            examples, shares = np.array([0, 0, OBJECT_SIZE, OBJECT_SIZE]), np.zeros(MOST_EXAMPLES)
        else:
            wanted = (scene.kinds == kind) & (asked // 2 == reference // 2)
            looseness = questions.choose_looseness(rng)
            examples = questions.choose_examples(
                rng, scenes[reference], kind, OBJECT_SIZE, MOST_EXAMPLES, looseness
            )
            shares = (np.arange(MOST_EXAMPLES) < len(examples)) / len(examples)
        return (
            asked,
            reference,
            np.resize(examples, (MOST_EXAMPLES, 4)).astype(np.float32),
            shares.astype(np.float32),
            *answer(scene.boxes[wanted], self.recipe.scene_side, looseness),
        )


def _rows(maps: Tensor, numbers: Tensor) -> Tensor:
    """`maps[numbers]`, still channels last, and with a faster gradient."""
    return maps.permute(0, 2, 3, 1).index_select(0, numbers).permute(0, 3, 1, 2)
