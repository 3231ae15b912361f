"""Training batches: scenes, the questions asked of them and the right answers as maps."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.utils.data import Dataset

from cac_edge.models.edge import MAP_STRIDE, OBJECT_SIZE
from cac_edge.training.canvas import Scene
from cac_edge.training.scenes import SceneMaker

MOST_EXAMPLES = 5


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


class Batches(Dataset[Batch]):
    """Batch `step` depends on the seed and the step alone, so that a resumed run repeats itself."""

    def __init__(self, maker: SceneMaker, pairs: int, seed: int) -> None:
        self.maker, self.pairs, self.seed = maker, pairs, seed

    def __getitem__(self, step: int) -> Batch:
        rng = np.random.default_rng([self.seed, step])
        scenes: list[Scene] = []
        questions = []
        while len(scenes) < 2 * self.pairs:
            pair = self.maker.pair(rng)
            if not any(len(scene.kinds) for scene in pair):
                continue
            for asked, reference, kind in _choose_questions(rng, pair):
                boxes = pair[asked].boxes[pair[asked].kinds == kind]
                questions.append(
                    (
                        len(scenes) + asked,
                        len(scenes) + reference,
                        *_choose_examples(rng, pair[reference], kind),
                        *answer_maps(boxes, self.maker.side),
                    )
                )
            scenes += pair
        columns = [[scene.image for scene in scenes], *zip(*questions, strict=True)]
        return Batch(*(torch.from_numpy(np.stack(column)) for column in columns))


def _choose_questions(rng: Generator, pair: list[Scene]) -> list[tuple[int, int, int]]:
    """Rows of (scene asked, reference scene, kind).

    The main kind is asked of both scenes and the lesser kind of one, which may not show it.
    """
    shown = [(i, kind) for i in (0, 1) for kind in (0, 1) if (pair[i].kinds == kind).any()]
    questions = []
    for asked, wanted in ((0, 0), (1, 0), (int(rng.integers(2)), 1)):
        odds = np.array(
            [(1 if kind == wanted else 1e-3) * (2 if i == asked else 1) for i, kind in shown]
        )
        questions.append((asked, *shown[rng.choice(len(shown), p=odds / odds.sum())]))
    return questions


def _choose_examples(rng: Generator, scene: Scene, kind: int) -> tuple[np.ndarray, np.ndarray]:
    """Boxes as people draw them: round clear objects of a typical size, a little loosely."""
    boxes = scene.boxes[scene.kinds == kind]
    sizes = np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(axis=1))
    odds = scene.visible[scene.kinds == kind] ** 4 * np.exp(-2 * np.log(sizes / OBJECT_SIZE) ** 2)
    count = min(rng.choice([1, 2, 3, 3, 3, 3, 4, 5]), len(boxes))
    boxes = boxes[rng.choice(len(boxes), count, replace=False, p=odds / odds.sum())]
    sides = np.tile(boxes[:, 2:] - boxes[:, :2], 2)
    margins = rng.uniform(-0.04, 0.1) + rng.uniform(-0.07, 0.07, (count, 4))
    boxes = np.resize(boxes + sides * margins * [-1, -1, 1, 1], (MOST_EXAMPLES, 4))
    return boxes.astype(np.float32), ((np.arange(MOST_EXAMPLES) < count) / count).astype(np.float32)


def answer_maps(boxes: np.ndarray, side: int) -> tuple[np.ndarray, ...]:
    """The nearness, geometry and density of `Batch` for one question."""
    cells = side // MAP_STRIDE
    if not len(boxes):
        empty = np.zeros((cells, cells), np.float32)
        return empty, np.stack([empty] * 4), empty
    centres, sides = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
    offsets = centres[..., None] - (np.arange(cells, dtype=np.float32) + 0.5) * MAP_STRIDE
    sigmas = np.clip(0.1 * (sides + np.sqrt(sides.prod(axis=1, keepdims=True))), 2.5, 9)
    profiles = np.exp(np.maximum(-0.5 * (offsets / sigmas[..., None]) ** 2, -30))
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
    profiles /= profiles.sum(axis=2, keepdims=True)
    return bumps.max(axis=0), geometry, profiles[:, 1].T @ profiles[:, 0]
