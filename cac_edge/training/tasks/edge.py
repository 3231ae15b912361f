"""Training `edge`: centres, boxes and density, asked of pairs of scenes."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from cac_edge.model_file import Spec
from cac_edge.models.edge import KEY_CHANNELS, MAP_STRIDE, OBJECT_SIZE, SHAPE_VALUES, SLOTS, Edge
from cac_edge.training.canvas import GREY
from cac_edge.training.distillation import lesson, load_teacher, relation_loss, unlabelled_picture
from cac_edge.training.material import Material
from cac_edge.training.recipe import EdgeRecipe, Recipe
from cac_edge.training.scenes import BUSY, SceneMaker
from cac_edge.training.sources import Data, open_pairs
from cac_edge.training.tasks import points
from cac_edge.training.tasks.base import Task
from cac_edge.training.tasks.points import Batch

STYLE = replace(
    BUSY, other_height=0.25, mixed_sizes=0.1, same_colour=0.3, other_camera=0.12, mosaics=0.55
)
LESSON_WEIGHT, RELATION_WEIGHT = 0.25, 0.15


class EdgeTask(Task[EdgeRecipe, Edge, Batch]):
    capturable = True

    def spec(self) -> Spec:
        return replace(
            edge_spec(self.recipe, self._options(), self.recipe.threshold),
            halo=224 if self.recipe.context else 192,
            cpu_tile_side=3072 if self.recipe.trunk == "mobilenet" else 2048,
        )

    def network(self) -> Edge:
        return Edge(**self._options())

    def batches(self, data: Data) -> Callable[[Generator], Batch]:
        source = open_pairs(self.recipe, data, self.recipe.scene_side, OBJECT_SIZE, STYLE)
        labelled = partial(points.make_batch, self.recipe, source)
        if not (self.recipe.teacher and isinstance(source, SceneMaker)):
            return labelled
        return partial(self._with_pictures, labelled, source.material)

    def losses(self, network: Edge, batch: Batch) -> dict[str, Tensor]:
        keys = network.keys(torch.cat([batch.images, batch.unlabelled]))
        shown = points.rows_of(keys, batch.reference)
        slots = points.slots_of(network, shown, batch.examples, batch.shares)
        asked, answers = points.rows_of(keys, batch.asked), batch.answers
        if not len(batch.unlabelled):
            return points.map_losses(self.recipe, network.match(asked, slots), answers)

        teacher, own = load_teacher(self.recipe.teacher, keys.device), keys[len(batch.images) :]
        taught = teacher.keys(batch.unlabelled)
        examples, shares, told = lesson(teacher, taught)
        spare = slots.shape[1] - shares.shape[1]
        examples = torch.cat([examples, examples[:, :spare]], dim=1)
        more = points.slots_of(network, own, examples, functional.pad(shares, (0, spare)))
        raw = network.match(torch.cat([asked, own]), torch.cat([slots, more]))
        copied = points.map_losses(self.recipe, raw[len(asked) :], told, empty_weight=1)
        return points.map_losses(self.recipe, raw[: len(asked)], answers) | {
            "lessons": LESSON_WEIGHT * (copied["centres"] + copied["geometry"]),
            "relations": RELATION_WEIGHT * relation_loss(own, taught),
        }

    def _with_pictures(
        self, labelled: Callable[[Generator], Batch], material: Material, rng: Generator
    ) -> Batch:
        side, number = self.recipe.scene_side, self.recipe.pairs
        pictures = np.stack([unlabelled_picture(rng, material, side) for _ in range(number)])
        return labelled(rng)._replace(unlabelled=torch.from_numpy(pictures))

    def _options(self) -> dict[str, Any]:
        return {key: getattr(self.recipe, key) for key in ("trunk", "channels", "context")}


def edge_spec(recipe: Recipe, options: dict[str, Any], threshold: float) -> Spec:
    return Spec(
        name=recipe.name,
        architecture=recipe.architecture,
        object_size=OBJECT_SIZE,
        crop_side=128,
        side_multiple=16,
        pad_value=GREY,
        halo=224,
        map_stride=MAP_STRIDE,
        slots=SLOTS,
        spare_turns=[45, 135, 90],
        vector_size=KEY_CHANNELS + SHAPE_VALUES,
        threshold=threshold,
        merge_distance=0.3,
        options=options,
        targets=4,
        proposes=recipe.source == "scenes",
        measures=True,
    )
