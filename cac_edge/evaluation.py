"""Scoring a counter on labelled images."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass

import numpy as np
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.spatial import KDTree

from cac_edge.counter import Counter
from cac_edge.errors import InputError
from cac_edge.exemplars import Exemplars
from cac_edge.labels import LabelledImage
from cac_edge.media.images import read_image
from cac_edge.model_file import Method


@dataclass(frozen=True)
class ImageScore:
    image: str
    true: int
    counted: int
    matched: int
    found: int  # Points, which are not the count when that is an integral.


@dataclass(frozen=True)
class SetScore:
    """Means over a set's images."""

    images: int
    mae: float
    nae: float
    f1: float
    rmse: float
    precision: float
    recall: float

    @classmethod
    def of(cls, scores: Sequence[ImageScore]) -> "SetScore":
        true, counted, matched, found = np.array([astuple(score)[1:] for score in scores]).T
        errors = np.abs(counted - true)
        return cls(
            images=len(scores),
            mae=float(errors.mean()),
            nae=float((errors / np.maximum(true, 1)).mean()),
            f1=_mean_share(2 * matched, found + true),
            rmse=float(np.sqrt((errors**2).mean())),
            precision=_mean_share(matched, found),
            recall=_mean_share(matched, true),
        )

    @classmethod
    def mean(cls, sets: Sequence["SetScore"]) -> "SetScore":
        """Each set weighs the same, however many images it has."""
        means = np.mean([astuple(each)[1:] for each in sets], axis=0).tolist()
        return cls(sum(each.images for each in sets), *means)


def _mean_share(parts: np.ndarray, wholes: np.ndarray) -> float:
    return float(np.where(wholes > 0, parts / np.maximum(wholes, 1), 1).mean())


def score_images(
    counter: Counter,
    images: Sequence[LabelledImage],
    threshold: float | None = None,
    method: Method | None = None,
) -> Iterator[ImageScore]:
    """An image with no objects, and so no examples, takes those of the first that has some."""
    lender = next((image for image in images if len(image.examples)), None)
    if counter.finds_points and lender is None:
        raise InputError(f"no image of the set of {images[0].path} has a labelled object")
    for image in images:
        lent = counter.finds_points and lender and not len(image.examples)
        exemplars = examples_of(lender, read_image(lender.path)) if lender and lent else None
        yield score_image(counter, image, threshold, method, exemplars)


def score_image(
    counter: Counter,
    labelled: LabelledImage,
    threshold: float | None = None,
    method: Method | None = None,
    exemplars: Exemplars | None = None,
) -> ImageScore:
    """Count with the given exemplars, or else with the image's own."""
    frame = read_image(labelled.path)
    if counter.finds_points and exemplars is None:
        exemplars = examples_of(labelled, frame)
    result = counter.count(frame, exemplars, threshold=threshold, method=method)
    matched = count_matches(result.points, labelled.points, exemplars.size / 2) if exemplars else 0
    return ImageScore(labelled.path.name, labelled.count, result.count, matched, len(result.points))


def examples_of(labelled: LabelledImage, frame: np.ndarray) -> Exemplars:
    """The image's first three example boxes, as the FSC-147 protocol has it."""
    try:  # Published labels often run over the border.
        return Exemplars.cut(frame, labelled.examples[:3].clip(0, frame.shape[1::-1] * 2))
    except InputError as error:
        raise InputError(f"{labelled.path}: {error}") from error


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
