"""What `edge` and `edge-large` share in training: questions about pairs of scenes, and losses."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from cac_edge.models.edge import OBJECT_SIZE, Edge
from cac_edge.models.edge_vit import EdgeVit
from cac_edge.training import questions
from cac_edge.training.answers import CORE, Answers, answer, centre_loss
from cac_edge.training.canvas import Scene
from cac_edge.training.recipe import Recipe
from cac_edge.training.scenes import PairSource
from cac_edge.training.tasks.base import count_error

MOST_EXAMPLES = 5
LEAST_REPEATS = 3
MIXED_SHARE = 0.2  # Of the questions about a lesser kind, which take in the main kind too.


class Batch(NamedTuple):
    """`images` has a row per scene, and everything else a row per question."""

    images: Tensor
    asked: Tensor  # The scene to count in.
    reference: Tensor  # The scene that the examples come from.
    examples: Tensor  # Boxes, repeated to fill the slots.
    shares: Tensor  # Zero for the repeats, and all zero to ask for whatever repeats.
    nearness: Tensor  # The rest are the `Answers`.
    owners: Tensor
    geometry: Tensor
    density: Tensor
    least_sizes: Tensor
    unlabelled: Tensor  # Further images, for a teacher to ask about.

    @property
    def answers(self) -> Answers:
        return Answers(*self[5:-1])


def make_batch(recipe: Recipe, source: PairSource, rng: Generator) -> Batch:
    pairs = [questions.labelled_pair(rng, source) for _ in range(recipe.pairs)]
    scenes = [scene for pair in pairs for scene in pair]
    asking = _questions(rng, scenes, source.own_examples, recipe.source == "scenes")
    rows = [_row(rng, scenes, *question) for question in asking]
    images, *columns = questions.stacked(
        [[each.image for each in scenes], *zip(*rows, strict=True)]
    )
    return Batch._make([images, *columns, images[:0].clone()])


def slots_of(network: Edge | EdgeVit, keys: Tensor, examples: Tensor, shares: Tensor) -> Tensor:
    """The slots of each question, from the keys of its reference scene."""
    vectors = network.pool(keys, examples) * shares.sum(dim=1)[:, None, None]
    return torch.cat([vectors, shares[..., None]], dim=-1)


def question_weights(answers: Answers) -> Tensor:
    """Crowded scenes count for more than sparse ones, but not in proportion."""
    return 0.3 * (answers.density.sum(dim=(1, 2)) + 8) ** -0.7 / len(answers.density)


def map_losses(
    recipe: Recipe, raw: Tensor, answers: Answers, empty_weight: float = 0
) -> dict[str, Tensor]:
    weights = question_weights(answers)[:, None, None]
    centres = centre_loss(raw, answers, empty_weight or recipe.empty_weight)
    core = answers.nearness * (answers.nearness > CORE)
    errors = (raw[:, 2:] - answers.geometry).abs()
    geometry = (2 * errors[:, :2].sum(dim=1) + errors[:, 2:].sum(dim=1)) * core
    density = functional.binary_cross_entropy_with_logits(
        raw[:, 1], answers.density, reduction="none"
    )
    losses = {
        "centres": (centres * weights).sum(),
        "geometry": 0.12 * (geometry * weights).sum(),
        "density": 0.2 * (density * weights).sum(),
    }
    if recipe.count_weight:
        losses["count"] = recipe.count_weight * count_error(raw[:, 1].sigmoid(), answers.density)
    return losses


def rows_of(maps: Tensor, numbers: Tensor) -> Tensor:
    """`maps[numbers]`, still channels last, and with a faster gradient."""
    return maps.permute(0, 2, 3, 1).index_select(0, numbers).permute(0, 3, 1, 2)


def _questions(
    rng: Generator, scenes: list[Scene], own_examples: float, varied: bool
) -> Iterator[tuple[int, int, tuple[int, ...]]]:
    """Rows of (scene asked, reference scene, kinds). No kinds ask for whatever repeats."""
    for first in range(0, len(scenes), 2):
        pair = scenes[first : first + 2]
        for asked, reference, kind in questions.choose_questions(rng, pair, own_examples):
            mixed = varied and kind and 0 in pair[reference].kinds and rng.random() < MIXED_SHARE
            yield first + asked, first + reference, (0, 1) if mixed else (kind,)
        if varied:
            asked = first + int(rng.integers(2))
            foreign = questions.foreign_scene(rng, scenes, asked) if rng.random() < 0.6 else None
            yield (asked, asked, ()) if foreign is None else (asked, foreign, (0,))


def _row(
    rng: Generator, scenes: list[Scene], asked: int, reference: int, kinds: tuple[int, ...]
) -> tuple[Any, ...]:
    scene, shown, looseness = scenes[asked], scenes[reference], 1.0
    if kinds:
        wanted = np.isin(scene.kinds, kinds) & (asked // 2 == reference // 2)
        looseness, most = questions.choose_looseness(rng), MOST_EXAMPLES // len(kinds)
        size = OBJECT_SIZE * shown.zoom
        examples = np.vstack(
            [questions.choose_examples(rng, shown, kind, size, most, looseness) for kind in kinds]
        )
        shares = (np.arange(MOST_EXAMPLES) < len(examples)) / len(examples)
    else:
        wanted = np.bincount(scene.kinds, minlength=1)[scene.kinds] >= LEAST_REPEATS
        examples, shares = np.array([0, 0, OBJECT_SIZE, OBJECT_SIZE]), np.zeros(MOST_EXAMPLES)
    return (
        asked,
        reference,
        np.resize(examples, (MOST_EXAMPLES, 4)).astype(np.float32),
        shares.astype(np.float32),
        *answer(scene.boxes[wanted], len(scene.image), looseness),
        np.float32(scene.least_size * looseness * wanted.any()),
    )
