"""Scoring a counter on labelled images."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.spatial import KDTree

from cac_edge.boxes import mean_size
from cac_edge.counter import Counter
from cac_edge.errors import InputError
from cac_edge.labels import LabelledImage
from cac_edge.media.images import read_image


@dataclass(frozen=True)
class ImageScore:
    image: str
    true: int
    counted: int
    matched: int


@dataclass(frozen=True)
class SetScore:
    """Means over a set's images."""

    images: int
    mae: float
    nae: float
    f1: float

    @classmethod
    def of(cls, scores: Sequence[ImageScore]) -> "SetScore":
        true, counted, matched = np.array([(s.true, s.counted, s.matched) for s in scores]).T
        errors, both = np.abs(counted - true), counted + true
        f1 = np.where(both > 0, 2 * matched / np.maximum(both, 1), 1)
        nae = errors / np.maximum(true, 1)
        return cls(len(scores), float(errors.mean()), float(nae.mean()), float(f1.mean()))

    @classmethod
    def mean(cls, sets: Sequence["SetScore"]) -> "SetScore":
        """Each set weighs the same, however many images it has."""
        means = np.mean([(s.mae, s.nae, s.f1) for s in sets], axis=0).tolist()
        return cls(sum(s.images for s in sets), *means)


def score_image(
    counter: Counter, labelled: LabelledImage, threshold: float | None = None
) -> ImageScore:
    """Count with the image's first three example boxes, as the FSC-147 protocol does."""
    frame = read_image(labelled.path)
    # Published labels often run over the border.
    examples = labelled.examples[:3].clip(0, frame.shape[1::-1] * 2)
    try:
        result = counter.count(frame, boxes=examples, threshold=threshold)
    except InputError as error:
        raise InputError(f"{labelled.path}: {error}") from error
    matched = count_matches(result.points, labelled.points, mean_size(examples) / 2)
    return ImageScore(labelled.path.name, len(labelled.points), result.count, matched)


def count_matches(found: np.ndarray, true: np.ndarray, radius: float) -> int:
    """The most one-to-one pairs of points that lie within `radius` of each other."""
    if not len(found) or not len(true):
        return 0
    # Explicit zeros count as edges, so points that coincide match too.
    near = KDTree(found).sparse_distance_matrix(KDTree(true), radius, output_type="coo_matrix")
    return int((maximum_bipartite_matching(near.tocsr()) >= 0).sum())


def counts_agree(actual: int, expected: int) -> bool:
    """Within 1% or one object: what a change of precision may cost."""
    return abs(actual - expected) <= max(0.01 * expected, 1)
