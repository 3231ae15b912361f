"""Training `edge`: centres, boxes and density, asked of pairs of scenes."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from numpy.random import Generator
from torch import Tensor

from cac_edge.model_file import Spec
from cac_edge.models.edge import KEY_CHANNELS, MAP_STRIDE, OBJECT_SIZE, SHAPE_VALUES, SLOTS, Edge
from cac_edge.training.canvas import GREY
from cac_edge.training.recipe import EdgeRecipe, Recipe
from cac_edge.training.scenes import BUSY
from cac_edge.training.sources import Data, open_pairs
from cac_edge.training.tasks import points
from cac_edge.training.tasks.base import Task
from cac_edge.training.tasks.points import Batch

STYLE = replace(BUSY, other_height=0.25, mixed_sizes=0.1, same_colour=0.3, mosaics=0.55)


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
        return partial(points.make_batch, self.recipe, source)

    def losses(self, network: Edge, batch: Batch) -> dict[str, Tensor]:
        keys = network.keys(batch.images)
        shown = points.rows_of(keys, batch.reference)
        slots = points.slots_of(network, shown, batch.examples, batch.shares)
        raw = network.match(points.rows_of(keys, batch.asked), slots)
        return points.map_losses(self.recipe, raw, batch.answers)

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
