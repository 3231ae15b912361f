"""From the candidates that a model found to the result that the caller asked for."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import get_args

import cv2
import numpy as np

from cac_edge.boxes import boxes_round
from cac_edge.doubts import doubts, lowest_score
from cac_edge.embedding import Target
from cac_edge.errors import InputError
from cac_edge.exemplars import fingerprint
from cac_edge.ignoring import IgnoredArea
from cac_edge.looking import Sighting
from cac_edge.model_file import Method, Spec
from cac_edge.peaks import Peaks, distinct
from cac_edge.pins import Pins
from cac_edge.pixels import Pixels
from cac_edge.result import Result
from cac_edge.runtime.backend import Channel
from cac_edge.stages import stage


def check_threshold(threshold: float | None) -> float | None:
    if threshold is not None and not (isinstance(threshold, Real) and 0 < threshold < 1):
        raise InputError(f"threshold must be above 0 and below 1, not {threshold!r}")
    return threshold


@dataclass(frozen=True)
class Settings:
    threshold: float | None = None
    method: Method | None = None
    heatmap: bool = False
    ignored: IgnoredArea = field(default_factory=IgnoredArea)

    def __post_init__(self) -> None:
        check_threshold(self.threshold)
        if self.method not in (None, *get_args(Method)):
            raise InputError(f"method must be 'peaks' or 'integral', not {self.method!r}")


class Decoder:
    """Merges duplicates, applies corrections and the threshold, and says what is in doubt.

    A detector gives it the candidates that score above `floor`, with their maps if `needs_maps`.
    """

    def __init__(self, spec: Spec, targets: Sequence[Target], settings: Settings) -> None:
        if settings.method == "integral" and len(targets) > 1:
            raise InputError(
                "method='integral' cannot share objects out; give it one target at a time"
            )
        self._spec, self._targets, self._heatmap = spec, targets, settings.heatmap
        about_points = len(targets) > 1 or settings.threshold is not None
        self._method = settings.method or ("peaks" if about_points else spec.method)
        self.threshold = settings.threshold or spec.threshold
        self.floor = lowest_score(self.threshold)
        self.needs_maps = self._heatmap or self._method == "integral"
        self._ignored, self._first = settings.ignored, True

    @stage("peaks")
    def __call__(self, frame: Pixels, sightings: Sequence[Sighting]) -> Result:
        """The result for a frame, from one sighting of each target."""
        spec, size = self._spec, frame.shape[1::-1]
        pins, self._ignored = self._pins(frame), self._ignored.placed(frame)
        candidates, labels = self._merged(sightings, pins)
        candidates = candidates._replace(points=candidates.points.clip(0, np.subtract(size, 0.5)))
        free = ~self._ignored.holds(candidates.points, size)
        candidates, labels = candidates.subset(free), labels[free]
        warnings = [
            sentence
            for label, target in enumerate(self._targets)
            for sentence in doubts(target, candidates.scores[labels == label], self.threshold)
        ]
        passed = candidates.scores > self.threshold
        (points, sides, scores), labels = candidates.subset(passed), labels[passed]
        boxes = boxes_round(points, sides).clip(0, size * 2)
        counts = np.bincount(labels, minlength=len(sightings)).tolist()
        if self._method == "integral" and (counts[0] or spec.method == "integral"):
            # A model that was made to find points sums bare ground to a little too.
            counts = [self._integral(sightings[0], pins[0], size)]
        return Result(
            counts={each.name: count for each, count in zip(self._targets, counts, strict=True)},
            points=points.astype(np.float32),
            scores=scores,
            boxes=boxes.astype(np.float32),
            labels=labels,
            heatmap=self._heat(frame, sightings) if self._heatmap else None,
            warnings=tuple(warnings),
        )

    def _pins(self, frame: Pixels) -> list[Pins]:
        """Each target's in this frame. Later frames of a video are not converted just to see."""
        at_hand, self._first = self._first or isinstance(frame, np.ndarray), False
        if not (at_hand and any(target.pins for target in self._targets)):
            return [Pins()] * len(self._targets)
        origin = fingerprint(frame)
        return [target.pins.get(origin, Pins()) for target in self._targets]

    def _merged(self, sightings: Sequence[Sighting], pins: list[Pins]) -> tuple[Peaks, np.ndarray]:
        """One candidate for each object, surest first, and its target. Added objects all stay."""
        reach = self._spec.merge_distance
        added = [own.objects() for own in pins]
        parts = added + [own.spare(s.peaks, reach) for s, own in zip(sightings, pins, strict=True)]
        labels = np.repeat([*range(len(pins))] * 2, [len(part.scores) for part in parts])
        candidates, certain = Peaks.joined(parts), sum(len(part.scores) for part in added)
        keep = distinct(candidates, reach, labels)
        keep = np.concatenate([np.arange(certain), keep[keep >= certain]])
        return candidates.subset(keep), labels[keep]

    def _integral(self, sighting: Sighting, pins: Pins, size: tuple[int, ...]) -> int:
        """The sum of the density, in which each pinned object is exactly one or none."""
        density = self._ignored.cleared(sighting.maps[Channel.DENSITY])
        rows, columns = np.indices(density.shape).reshape(2, -1)
        places = (np.column_stack([columns, rows]) + 0.5) * self._spec.map_stride / sighting.factors
        free = density.ravel()[~pins.cover(places)].sum(dtype=np.float64)
        added = np.count_nonzero(~self._ignored.holds(pins.objects().points, size))
        return round(self._spec.density_gain * free + added)

    def _heat(self, frame: Pixels, sightings: Sequence[Sighting]) -> np.ndarray:
        height, width = frame.shape[:2]
        heatmap = np.zeros((height, width), np.float32)
        for sighting in sightings:
            across, down = self._spec.map_stride / sighting.factors
            heat = cv2.resize(sighting.maps[Channel.HEAT], None, fx=across, fy=down)
            covered = heatmap[: heat.shape[0], : heat.shape[1]]
            np.maximum(covered, heat[:height, :width], out=covered)
        return self._ignored.cleared(heatmap)
