"""Training `edge-large`: the maps as for `edge`, and the verifier on their peaks."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
from numpy.random import Generator
from torch import Tensor

from cac_edge.model_file import Spec
from cac_edge.models.edge import OBJECT_SIZE
from cac_edge.models.edge_vit import KEY_CHANNELS, VECTOR_SIZE, EdgeVit
from cac_edge.models.vit import PATCH, WINDOW
from cac_edge.training.recipe import EdgeVitRecipe
from cac_edge.training.sources import Data, open_pairs
from cac_edge.training.tasks import points
from cac_edge.training.tasks.base import Task
from cac_edge.training.tasks.edge import STYLE, edge_spec
from cac_edge.training.tasks.points import Batch
from cac_edge.training.verification import verifier_loss

WIDE_STYLE = replace(
    STYLE, other_height=0.4, zooms=(0.85, 1.45), mixed_sizes=0.25, other_camera=0.3
)
VERIFIER_WEIGHT = 0.5


class EdgeVitTask(Task[EdgeVitRecipe, EdgeVit, Batch]):
    capturable = True

    def spec(self) -> Spec:
        window = WINDOW * PATCH
        return replace(
            edge_spec(self.recipe, self._options(), self.recipe.threshold),
            side_multiple=window,
            halo=2 * window,
            spare_turns=[],
            vector_size=VECTOR_SIZE,
            targets=1,
            proposes=False,  # It can, but `edge` finds examples as well in a sixtieth of the time.
            key_channels=KEY_CHANNELS,
        )

    def network(self) -> EdgeVit:
        return EdgeVit(**self._options())

    def batches(self, data: Data) -> Callable[[Generator], Batch]:
        source = open_pairs(self.recipe, data, self.recipe.scene_side, OBJECT_SIZE, WIDE_STYLE)
        return partial(points.make_batch, self.recipe, source)

    def losses(self, network: EdgeVit, batch: Batch) -> dict[str, Tensor]:
        keys, answers = network.keys(batch.images), batch.answers
        asked, shown = points.rows_of(keys, batch.asked), points.rows_of(keys, batch.reference)
        slots = points.slots_of(network, shown, batch.examples, batch.shares)
        raw = network.match(asked, slots)
        verdicts = verifier_loss(network, asked, raw, slots, batch.examples, batch.shares, answers)
        weights = VERIFIER_WEIGHT * points.question_weights(answers)
        return points.map_losses(self.recipe, raw, answers) | {
            "verdicts": torch.sum(verdicts * weights)
        }

    def _options(self) -> dict[str, int]:
        return {"depth": self.recipe.depth, "channels": self.recipe.channels}
