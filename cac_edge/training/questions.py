"""What is asked of a pair of scenes, with which examples, and the density that answers it."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from cac_edge.training.canvas import Scene
from cac_edge.training.scenes import PairSource


def labelled_pair(rng: Generator, source: PairSource) -> list[Scene]:
    """A pair in which something can serve as an example."""
    while True:
        pair = source.pair(rng)
        if any(len(scene.kinds) for scene in pair):
            return pair


def choose_questions(
    rng: Generator, pair: list[Scene], own_examples: float
) -> list[tuple[int, int, int]]:
    """Rows of (scene asked, reference scene, kind).

    The main kind is asked of both scenes and the lesser kind of one, which may not show it.
    """
    shown = [
        (i, kind) for i in (0, 1) for kind in (0, 1) if pair[i].visible[pair[i].kinds == kind].any()
    ]
    questions = []
    for asked, wanted in ((0, 0), (1, 0), (int(rng.integers(2)), 1)):
        odds = np.array([1 if kind == wanted else 1e-3 for _, kind in shown])
        odds = odds * [own_examples if i == asked else 1 for i, _ in shown]
        odds = odds * [1 if pair[i].scale == 1 else 1e-6 for i, _ in shown]
        questions.append((asked, *shown[rng.choice(len(shown), p=odds / odds.sum())]))
    return questions


def foreign_scene(rng: Generator, scenes: list[Scene], asked: int) -> int | None:
    """A scene whose main kind is like nothing in the one asked."""
    fitting = [
        index
        for index, scene in enumerate(scenes)
        if scene.scale == 1 and 0 in scene.kinds and scene.families[0] not in scenes[asked].families
    ]
    return int(rng.choice(fitting)) if fitting else None


def choose_looseness(rng: Generator) -> float:
    """How much larger than its object a person draws a box. Some take in the shadow."""
    return rng.uniform(1.15, 1.7) if rng.random() < 0.1 else rng.uniform(0.92, 1.15)


def choose_examples(
    rng: Generator, scene: Scene, kind: int, object_size: float, most: int, looseness: float = 1.06
) -> np.ndarray:
    """Boxes as people draw them: roughly, and mostly round clear objects of a typical size."""
    boxes = scene.boxes[scene.kinds == kind]
    sizes = looseness * np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(axis=1))
    odds = scene.visible[scene.kinds == kind] ** rng.choice([1, 4]) * np.exp(
        -rng.choice([3, 1.5]) * np.log(sizes / object_size) ** 2
    )
    odds = odds.astype(float) + 1e-30
    count = min(rng.choice([1, 1, 2, 3, 3, 3, 3, 5]), len(boxes), most)
    boxes = boxes[rng.choice(len(boxes), count, replace=False, p=odds / odds.sum())]
    sides = np.tile(boxes[:, 2:] - boxes[:, :2], 2)
    margins = (looseness - 1) / 2 + rng.uniform(-0.07, 0.07, (count, 4)) * looseness**2
    return boxes + sides * margins * [-1, -1, 1, 1]


def gaussian_profiles(offsets: np.ndarray, sigmas: np.ndarray | float) -> np.ndarray:
    """Each object's bump along x and along y, from its (N, 2, cells) offsets to the cells."""
    return np.exp(np.maximum(-0.5 * (offsets / sigmas) ** 2, -30))


def density_map(profiles: np.ndarray) -> np.ndarray:
    """Each object adds exactly 1, at the border too."""
    profiles = profiles / profiles.sum(axis=2, keepdims=True)
    return profiles[:, 1].T @ profiles[:, 0]


def stacked(columns: Iterable[Sequence[Any]]) -> list[Tensor]:
    return [torch.from_numpy(np.stack(column)) for column in columns]
