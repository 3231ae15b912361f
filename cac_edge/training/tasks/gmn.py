"""Training GMN: a Gaussian on each object that matches the exemplar patch, by weighted MSE."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from cac_edge.boxes import centres, mean_size
from cac_edge.model_file import Spec
from cac_edge.models.gmn import EXEMPLAR_SIDE, HEAD_CHANNELS, MAP_STRIDE, MASS, TAPS, Gmn
from cac_edge.training import questions
from cac_edge.training.canvas import GREY, Scene
from cac_edge.training.recipe import GmnRecipe
from cac_edge.training.scenes import PairSource
from cac_edge.training.sources import Data, open_pairs
from cac_edge.training.tasks.base import Task, count_error

CENTRE_CELLS = 16
MOST_TURN_DEGREES = 25


class Batch(NamedTuple):
    images: Tensor
    patches: Tensor
    asked: Tensor  # Per question, the image to count in.
    shares: Tensor  # (questions, patches): whose vectors are averaged.
    targets: Tensor
    weights: Tensor


class GmnTask(Task[GmnRecipe, Gmn, Batch]):
    def spec(self) -> Spec:
        return Spec(
            name=self.recipe.name,
            architecture="gmn",
            object_size=self.recipe.object_size,
            crop_side=EXEMPLAR_SIDE,
            side_multiple=8,
            pad_value=GREY,
            halo=80,
            map_stride=MAP_STRIDE,
            slots=1,
            spare_turns=[],
            vector_size=TAPS * HEAD_CHANNELS + 2,
            threshold=0.33,
            merge_distance=0.4,
            options=self._options(),
        )

    def network(self) -> Gmn:
        return Gmn(**self._options())

    def batches(self, data: Data) -> Callable[[Generator], Batch]:
        recipe = self.recipe
        side = recipe.scene_side
        if recipe.source == "scenes":  # A wider scene has more examples, and sparser parts.
            side = max(side, 8 * recipe.object_size)
        return partial(self._batch, open_pairs(recipe, data, side, recipe.object_size))

    def losses(self, network: Gmn, batch: Batch) -> dict[str, Tensor]:
        relation = network.relation
        biases = relation.biases(batch.shares @ network.vectors(batch.patches))
        from_images = relation.conv(network.features(batch.images))
        related = relation.cached(from_images[batch.asked], biases)
        raw = network.similarity(related)[:, 0]
        # The ReLU is left off on objects. With it, a map that is all negative never learns again.
        similarity = torch.where(batch.targets > 0.01 * network.peak_height, raw, raw.relu())
        counts = batch.targets.sum(dim=(1, 2), keepdim=True) / MASS
        weights = batch.weights * (8 / (counts + 8)) ** self.recipe.evening
        losses = {"similarity": (weights * (similarity - batch.targets) ** 2).mean()}
        if self.recipe.count_weight:
            error = count_error(raw.relu() / MASS, batch.targets / MASS)
            losses["count"] = self.recipe.count_weight * error
        if self.recipe.match_weight:
            nearness = functional.avg_pool2d(batch.targets, 2) / network.peak_height
            losses["match"] = self.recipe.match_weight * _match_loss(related, nearness)
        return losses

    def _options(self) -> dict[str, Any]:
        return {key: getattr(self.recipe, key) for key in ("sigma", "pooling", "margin")}

    def _batch(self, source: PairSource, rng: Generator) -> Batch:
        recipe = self.recipe
        images: list[np.ndarray] = []
        patches: list[np.ndarray] = []
        owners: list[int] = []
        rows: list[tuple[int, np.ndarray, np.ndarray]] = []
        for _ in range(recipe.pairs):
            pair = questions.labelled_pair(rng, source)
            windows = [self._window(rng, scene) for scene in pair]
            chosen = questions.choose_questions(rng, pair, source.own_examples)
            for (asked, kind), reference in {(a, k): r for a, r, k in chosen}.items():
                examples = questions.choose_examples(
                    rng, pair[reference], kind, source.object_size, recipe.most_examples
                )
                scale = recipe.object_size / mean_size(examples)
                patches += [_patch(rng, pair[reference].image, c, scale) for c in centres(examples)]
                owners += [len(rows)] * len(examples)
                points = windows[asked][1][pair[asked].kinds == kind]
                rows.append((len(images) + asked, self._target(points), self._weights(rng)))
            images += [image for image, _ in windows]
        shares = (np.arange(len(rows))[:, None] == owners).astype(np.float32)
        if recipe.source == "scenes" and recipe.pairs > 1:  # Pairs differ in their kinds.
            pair_of_row = np.array([row[0] // 2 for row in rows])
            for index in range(recipe.pairs):
                shares = np.vstack(
                    [shares, shares[rng.choice(np.flatnonzero(pair_of_row != index))]]
                )
                nothing = self._target(np.zeros((0, 2)))
                rows.append((2 * index + int(rng.integers(2)), nothing, self._weights(rng)))
        asked_images, targets, weights = zip(*rows, strict=True)
        shares /= shares.sum(axis=1, keepdims=True)
        columns = [images, patches, asked_images, list(shares), targets, weights]
        return Batch(*questions.stacked(columns))

    def _window(self, rng: Generator, scene: Scene) -> tuple[np.ndarray, np.ndarray]:
        """The part of a scene that the network sees, and every object's place."""
        side, scene_side = self.recipe.scene_side, len(scene.image)
        points = centres(scene.boxes)
        middle = rng.uniform(0, scene_side, 2)
        if len(points) and rng.random() < 0.6:
            middle = rng.choice(points) + rng.uniform(-0.3, 0.3, 2) * side
        left, top = np.clip(middle - side / 2, 0, scene_side - side).astype(int)
        return scene.image[top : top + side, left : left + side], points - [left, top]

    def _target(self, points: np.ndarray) -> np.ndarray:
        side = self.recipe.scene_side
        points = points[((points >= 0) & (points < side)).all(axis=1)]
        offsets = points[..., None] / MAP_STRIDE - (np.arange(side // MAP_STRIDE) + 0.5)
        density = questions.density_map(questions.gaussian_profiles(offsets, self.recipe.sigma))
        return (MASS * density).astype(np.float32)

    def _weights(self, rng: Generator) -> np.ndarray:
        cells = self.recipe.scene_side // MAP_STRIDE
        weights = (rng.random((cells, cells)) < self.recipe.sampled_share).astype(np.float32)
        centre = slice((cells - CENTRE_CELLS) // 2, (cells + CENTRE_CELLS) // 2)
        weights[centre, centre] += self.recipe.centre_weight
        return weights


def _match_loss(related: Tensor, nearness: Tensor) -> Tensor:
    """Half the channels should be quiet on matching objects, and active everywhere else."""
    logits = 20 * (0.3 - related[:, : HEAD_CHANNELS // 2].float().mean(dim=1))
    positive = (nearness > 0.5).float()
    positive = positive / (positive.sum(dim=(1, 2), keepdim=True) + 4)
    negative = (nearness < 0.05) * (logits.detach().sigmoid() + 0.01)  # Hard ones count most.
    missed = (positive * functional.softplus(-logits)).sum() / (positive.sum() + 1e-3)
    return missed + (negative * functional.softplus(logits)).sum() / (negative.sum() + 1)


def _patch(rng: Generator, image: np.ndarray, centre: np.ndarray, scale: float) -> np.ndarray:
    """An exemplar, mirrored, turned and zoomed a little."""
    degrees = rng.triangular(-MOST_TURN_DEGREES, 0, MOST_TURN_DEGREES)
    turn = cv2.getRotationMatrix2D(
        (centre - 0.5).tolist(), degrees, scale * rng.uniform(0.95, 1.05)
    )
    turn[:, 2] += EXEMPLAR_SIDE / 2 - centre
    patch = cv2.warpAffine(image, turn, (EXEMPLAR_SIDE,) * 2, borderValue=(GREY,) * 3)
    return patch[:, ::-1] if rng.random() < 0.5 else patch
