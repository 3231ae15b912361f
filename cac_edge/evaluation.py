"""Scoring a counter on labelled images."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from itertools import cycle, zip_longest
from typing import Literal

import numpy as np
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.spatial import KDTree

from cac_edge.boxes import centres, mean_size
from cac_edge.counter import Counter
from cac_edge.errors import InputError
from cac_edge.exemplars import Exemplars
from cac_edge.labels import LabelledImage
from cac_edge.media.images import read_image
from cac_edge.model_file import Method
from cac_edge.result import Result
from cac_edge.scaling import resize

Reference = Literal["own", "next", "other"]
CLOSE = 0.1  # A count that is off by this share at most is "within 10%".


@dataclass(frozen=True)
class Protocol:
    """Where an image's examples come from: itself, the set's next image, or another set."""

    examples: int = 3
    reference: Reference = "own"
    reference_scale: float = 1  # The reference image is resized by this first.


PUBLISHED = Protocol()  # As FSC-147 has it.


@dataclass(frozen=True)
class ImageScore:
    image: str
    true: int
    counted: int
    matched: int
    found: int  # Points, which are not the count when that is an integral.
    iou: float | None = None  # Unknown without labelled boxes, or with nothing found.

    @property
    def error(self) -> float:
        """The count's absolute error over the true count, or over one if there are no objects."""
        return abs(self.counted - self.true) / max(self.true, 1)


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
    ratio: float  # Counted objects over labelled ones.
    capped: float  # The NAE, with each image's error at most 1.
    within10: float  # The share of images whose count is within 10%.
    zeros: float  # The share of the images with objects that counted none.
    iou: float | None

    @classmethod
    def of(cls, scores: Sequence[ImageScore]) -> "SetScore":
        true, counted, matched, found = np.array([astuple(score)[1:5] for score in scores]).T
        errors, relative = np.abs(counted - true), np.array([score.error for score in scores])
        return cls(
            images=len(scores),
            mae=float(errors.mean()),
            nae=float(relative.mean()),
            f1=_mean_share(2 * matched, found + true),
            rmse=float(np.sqrt((errors**2).mean())),
            precision=_mean_share(matched, found),
            recall=_mean_share(matched, true),
            ratio=float((counted / np.maximum(true, 1)).mean()),
            capped=float(relative.clip(max=1).mean()),
            within10=float((relative <= CLOSE).mean()),
            zeros=float((counted[true > 0] == 0).sum() / max((true > 0).sum(), 1)),
            iou=_known_mean([score.iou for score in scores]),
        )

    @classmethod
    def mean(cls, sets: Sequence["SetScore"]) -> "SetScore":
        """Each set weighs the same, however many images it has."""
        means = np.mean([astuple(each)[1:-1] for each in sets], axis=0).tolist()
        means.append(_known_mean([each.iou for each in sets]))
        return cls(sum(each.images for each in sets), *means)


def _mean_share(parts: np.ndarray, wholes: np.ndarray) -> float:
    return float(np.where(wholes > 0, parts / np.maximum(wholes, 1), 1).mean())


def _known_mean(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None


def score_images(
    counter: Counter,
    images: Sequence[LabelledImage],
    threshold: float | None = None,
    method: Method | None = None,
    protocol: Protocol = PUBLISHED,
    other_sets: Sequence[Sequence[LabelledImage]] = (),
) -> Iterator[ImageScore]:
    asks = counter.finds_points and protocol.examples
    lenders = references(images, protocol.reference, other_sets) if asks else []
    for image, reference in zip_longest(images, lenders):
        frame, exemplars = read_image(image.path), None
        if reference:
            shown = frame if reference is image else read_image(reference.path)
            exemplars = examples_of(reference, shown, protocol)
        yield score_result(
            image, counter.count(frame, exemplars, threshold=threshold, method=method)
        )


def references(
    images: Sequence[LabelledImage], rule: Reference, other_sets: Sequence[Sequence[LabelledImage]]
) -> list[LabelledImage]:
    """For each image, the one that gives its examples. One with no objects passes its turn on."""
    lenders = [index for index, image in enumerate(images) if len(image.examples)]
    if rule == "other":
        others = [usable for each in other_sets if (usable := [i for i in each if len(i.examples)])]
        if not others:
            raise InputError("examples from another set need a folder of several labelled sets")
        return [each[i % len(each)] for i, each in zip(range(len(images)), cycle(others))]
    if not lenders:
        raise InputError(f"no image of the set of {images[0].path} has a labelled object")
    if rule == "next" and len(lenders) < 2:
        raise InputError(f"only one image of the set of {images[0].path} has a labelled object")
    places = np.searchsorted(lenders, np.arange(len(images)) + (rule == "next"))
    return [images[lenders[place % len(lenders)]] for place in places]


def score_result(labelled: LabelledImage, result: Result) -> ImageScore:
    """A point matches within half the mean size of the image's own examples."""
    radius = mean_size(labelled.examples[:3]) / 2 if len(labelled.examples) else 0
    matched = count_matches(result.points, labelled.points, radius)
    iou = None if labelled.boxes is None else mean_iou(result.boxes, labelled.boxes, radius)
    found = len(result.points)
    return ImageScore(labelled.path.name, labelled.count, result.count, matched, found, iou)


def examples_of(
    labelled: LabelledImage, frame: np.ndarray, protocol: Protocol = PUBLISHED
) -> Exemplars:
    """The image's first example boxes."""
    try:  # Published labels often run over the border.
        frame, factors = resize(frame, protocol.reference_scale)
        boxes = labelled.examples[: protocol.examples] * np.tile(factors, 2)
        return Exemplars.cut(frame, boxes.clip(0, frame.shape[1::-1] * 2))
    except InputError as error:
        raise InputError(f"{labelled.path}: {error}") from error


def mean_iou(found: np.ndarray, true: np.ndarray, radius: float) -> float | None:
    """Over the pairs of boxes whose centres are each other's nearest, and within `radius`."""
    if not len(found) or not len(true):
        return None
    distances, partners = KDTree(centres(true)).query(centres(found))
    _, theirs = KDTree(centres(found)).query(centres(true))
    paired = (theirs[partners] == np.arange(len(found))) & (distances <= radius)
    both = np.stack([found[paired], true[partners[paired]]])
    shared = (both[..., 2:].min(axis=0) - both[..., :2].max(axis=0)).clip(0).prod(axis=1)
    union = (both[..., 2:] - both[..., :2]).prod(axis=2).sum(axis=0) - shared
    return float((shared / union).mean()) if paired.any() else None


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
