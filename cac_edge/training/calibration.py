"""Choosing how a trained model's maps are read: its threshold, its density's gain, its method."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cac_edge.boxes import centres
from cac_edge.counter import Counter
from cac_edge.evaluation import count_matches, examples_of
from cac_edge.exemplars import Exemplars
from cac_edge.labels import LabelledImage
from cac_edge.media.images import read_image
from cac_edge.model_file import Model
from cac_edge.training import questions
from cac_edge.training.scenes import PairSource

THRESHOLDS = np.arange(5, 96) / 100
F1_TOLERANCE = 0.02
OBJECTS_FOR_HALF_TRUST = 100
MOST_IMAGES = 32
# The integral gives up the tie between points and count, so it must be clearly better.
INTEGRAL_ERROR_SHARE = 0.7
LEAST_IMAGES_FOR_INTEGRAL = 3


class Case(NamedTuple):
    frame: np.ndarray
    exemplars: Exemplars
    points: np.ndarray


class Readings(NamedTuple):
    """A row per case, and for `counted` and `matched` a column per threshold."""

    true: np.ndarray
    integral: np.ndarray
    counted: np.ndarray
    matched: np.ndarray


def calibrate(
    model: Model, validation: Iterable[Case], training: Iterable[Case] | None = None
) -> dict[str, Any]:
    """Changes to the model's spec.

    The integral can become the default only with `training` cases to fit its gain on, since a gain
    fitted on the validation cases would flatter it.
    """
    seen = read(model, validation)
    gain = density_gain(seen if training is None else read(model, training))
    # A few objects say little about the threshold, so they move it only part of the way.
    trust = seen.true.sum() / (seen.true.sum() + OBJECTS_FOR_HALF_TRUST)
    threshold = trust * THRESHOLDS[best_threshold(seen)] + (1 - trust) * model.spec.threshold
    best = abs(THRESHOLDS - threshold).argmin()
    peaks_error = abs(seen.counted[:, best] - seen.true).mean()
    integral_error = abs(gain * seen.integral - seen.true).mean()
    clearly = training is not None and len(seen.true) >= LEAST_IMAGES_FOR_INTEGRAL
    clearly = clearly and integral_error < INTEGRAL_ERROR_SHARE * peaks_error
    return {
        "threshold": float(THRESHOLDS[best]),
        "density_gain": gain,
        "method": "integral" if clearly else "peaks",
    }


def read(model: Model, cases: Iterable[Case]) -> Readings:
    rows = []
    with Counter(replace(model, spec=replace(model.spec, density_gain=1))) as counter:
        for frame, exemplars, points in cases:
            found = counter.count(frame, exemplars, threshold=THRESHOLDS[0], method="integral")
            counted = (found.scores > THRESHOLDS[:, None]).sum(axis=1)
            radius = exemplars.size / 2
            matched = {n: count_matches(found.points[:n], points, radius) for n in {*counted}}
            rows.append((len(points), found.count, counted, [matched[n] for n in counted]))
    return Readings(*map(np.array, zip(*rows, strict=True)))


def best_threshold(readings: Readings) -> int:
    """The position of the best mean F1. On few images that is a plateau, whose middle is safest."""
    both = readings.counted + readings.true[:, None]
    f1 = np.where(both > 0, 2 * readings.matched / np.maximum(both, 1), 1).mean(axis=0)
    return int(np.median(np.flatnonzero(f1 >= f1.max() - F1_TOLERANCE)))


def density_gain(readings: Readings) -> float:
    return round(float((readings.true.sum() + 1) / (readings.integral.sum() + 1)), 4)


def labelled_cases(images: Sequence[LabelledImage]) -> Iterator[Case]:
    usable = [image for image in images if len(image.examples)]
    for image in usable[:: -(-len(usable) // MOST_IMAGES)]:
        frame = read_image(image.path)
        yield Case(frame, examples_of(image, frame), image.points)


def generated_cases(source: PairSource, number: int, seed: int) -> Iterator[Case]:
    for index in range(number):
        rng = np.random.default_rng([seed, index, 1])  # No training batch has a third number.
        pair = questions.labelled_pair(rng, source)
        # Every other case asks for the lesser kind, which is sparse or absent.
        chosen = questions.choose_questions(rng, pair, source.own_examples)
        asked, reference, kind = chosen[2 * (index % 2)]
        image = pair[reference].image
        boxes = questions.choose_examples(rng, pair[reference], kind, source.object_size, 3)
        boxes[:, :2] = boxes[:, :2].clip(0, len(image) - 2)
        boxes[:, 2:] = boxes[:, 2:].clip(boxes[:, :2] + 1.5, len(image))
        points = centres(pair[asked].boxes[pair[asked].kinds == kind])
        yield Case(pair[asked].image, Exemplars.cut(image, boxes), points)
