"""How far the small model's peaks in a window agree with the teacher's verdict."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from cac_edge.peaks import Peaks
from cac_edge.tracking.matching import near_pairs

MATCH_REACH = 0.5  # Two points are on one object within this share of its longer side.
COUNT_WEIGHT = 0.5  # Of the count's error, against that of each object.
JITTER = 0.2  # About how far an object's score moves from frame to frame, as a logit.


class Verdict(NamedTuple):
    """What the teacher found in a window, in the pixels of that window."""

    window: np.ndarray  # Scaled for the networks.
    objects: Peaks  # Each score is the belief that it is one, from 0 to 1.
    covers: Callable[[np.ndarray], np.ndarray]  # Which points lie where the verdict holds.


class Agreement(NamedTuple):
    """The small model's peaks in some windows, each with the teacher's belief in it."""

    scores: np.ndarray
    beliefs: np.ndarray
    objects: float  # How many the teacher found.

    @classmethod
    def of(cls, peaks: Peaks, verdict: Verdict) -> "Agreement":
        """`peaks` are distinct, and the surest comes first."""
        owners, objects = match(peaks, verdict.objects), verdict.objects
        beliefs, covered = np.append(objects.scores, 0), verdict.covers(objects.points)
        judged = np.where(owners < 0, verdict.covers(peaks.points), np.append(covered, 0)[owners])
        kept = np.flatnonzero(judged)
        return cls(peaks.scores[kept], beliefs[owners[kept]], objects.scores[covered].sum())

    @classmethod
    def joined(cls, parts: list["Agreement"]) -> "Agreement":
        scores, beliefs, objects = zip(*parts, strict=True)
        return cls(np.concatenate(scores), np.concatenate(beliefs), sum(objects))

    def errors(self, threshold: float) -> float:
        """How many objects are invented or missed."""
        return float(sum(self._invented_and_missed(self.scores > threshold)))

    def costs(self, thresholds: np.ndarray) -> np.ndarray:
        """For each threshold, the errors to expect in frames like these, plus the count's error.

        The fewest errors alone would leave a count too low wherever objects are hard to find.
        """
        passing = expit((logit(self.scores) - logit(thresholds)[:, None]) / JITTER)
        invented, missed = self._invented_and_missed(passing)
        return np.asarray(invented + missed + COUNT_WEIGHT * abs(invented - missed))

    def _invented_and_missed(self, passing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return passing @ (1 - self.beliefs), self.objects - passing @ self.beliefs


def match(peaks: Peaks, objects: Peaks) -> np.ndarray:
    """The object that each peak stands for, or -1. Earlier peaks choose first."""
    reach = MATCH_REACH * peaks.sides.max(axis=1)
    rows, columns, distances = near_pairs(peaks.points, objects.points, reach)
    owners, taken = np.full(len(reach), -1), np.zeros(len(objects.scores), bool)
    for pair in np.lexsort((distances, -objects.scores[columns], rows)):
        if owners[rows[pair]] < 0 and not taken[columns[pair]]:
            owners[rows[pair]], taken[columns[pair]] = columns[pair], True
    return owners
