"""From the candidates that a model found to the result that the caller asked for."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import get_args

import cv2
import numpy as np

from cac_edge.doubts import doubts, lowest_score
from cac_edge.embedding import Target
from cac_edge.errors import InputError
from cac_edge.looking import Sighting
from cac_edge.model_file import Method, Spec
from cac_edge.peaks import Peaks, distinct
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

    def __post_init__(self) -> None:
        check_threshold(self.threshold)
        if self.method not in (None, *get_args(Method)):
            raise InputError(f"method must be 'peaks' or 'integral', not {self.method!r}")


class Decoder:
    """Merges duplicate candidates, applies the threshold, and says what is in doubt.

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

    @stage("peaks")
    def __call__(self, frame: Pixels, sightings: Sequence[Sighting]) -> Result:
        """The result for a frame, from one sighting of each target."""
        spec, size = self._spec, frame.shape[1::-1]
        candidates = Peaks.joined([each.peaks for each in sightings])
        labels = np.repeat(np.arange(len(sightings)), [len(s.peaks.scores) for s in sightings])
        keep = distinct(candidates, spec.merge_distance)
        candidates, labels = candidates.subset(keep), labels[keep]
        warnings = [
            sentence
            for label, target in enumerate(self._targets)
            for sentence in doubts(target, candidates.scores[labels == label], self.threshold)
        ]
        passed = candidates.scores > self.threshold
        (points, sides, scores), labels = candidates.subset(passed), labels[passed]
        points = points.clip(0, np.subtract(size, 0.5))
        boxes = np.hstack([points - sides / 2, points + sides / 2]).clip(0, size * 2)
        counts = np.bincount(labels, minlength=len(sightings)).tolist()
        if self._method == "integral" and (counts[0] or spec.method == "integral"):
            # A model that was made to find points sums bare ground to a little too.
            density = sightings[0].maps[Channel.DENSITY]
            counts = [round(spec.density_gain * density.sum(dtype=np.float64))]
        return Result(
            counts={each.name: count for each, count in zip(self._targets, counts, strict=True)},
            points=points.astype(np.float32),
            scores=scores,
            boxes=boxes.astype(np.float32),
            labels=labels,
            heatmap=self._heat(frame, sightings) if self._heatmap else None,
            warnings=tuple(warnings),
        )

    def _heat(self, frame: Pixels, sightings: Sequence[Sighting]) -> np.ndarray:
        height, width = frame.shape[:2]
        heatmap = np.zeros((height, width), np.float32)
        for sighting in sightings:
            across, down = self._spec.map_stride / sighting.factors
            heat = cv2.resize(sighting.maps[Channel.HEAT], None, fx=across, fy=down)
            covered = heatmap[: heat.shape[0], : heat.shape[1]]
            np.maximum(covered, heat[:height, :width], out=covered)
        return heatmap
