"""What a person decided about places in one photo. There it outranks any model."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from cac_edge.boxes import centres, sides_of
from cac_edge.exemplars import Example, Exemplars
from cac_edge.peaks import Peaks, distinct


class Pins(NamedTuple):
    """One target's added objects and negatives in one photo."""

    added: tuple[Example, ...] = ()
    removed: tuple[Example, ...] = ()

    def cover(self, points: np.ndarray) -> np.ndarray:
        """Which points lie on a pinned object, where the model has no say."""
        covered = np.zeros(len(points), bool)
        for pin in (*self.added, *self.removed):
            covered |= pin.distances(points) <= pin.reach
        return covered

    def objects(self) -> Peaks:
        """The added objects. Joined sets of exemplars may hold the same one twice."""
        boxes = np.unique(np.reshape([pin.place for pin in self.added], (-1, 4)), axis=0)
        return Peaks(centres(boxes), sides_of(boxes), np.ones(len(boxes), np.float32))

    def spare(self, peaks: Peaks, merge_distance: float) -> Peaks:
        """The peaks that no pin covers, less the duplicates of those that one does."""
        if not (self.added or self.removed):
            return peaks
        peaks = peaks.subset(distinct(peaks, merge_distance))
        return peaks.subset(~self.cover(peaks.points))


def pins_by_origin(exemplars: Exemplars) -> dict[int, Pins]:
    """By the fingerprint of each photo that has any."""
    added = [each for each in exemplars.examples if each.corrected]
    removed = [each for each in exemplars.negatives if each.place is not None]
    return {
        origin: Pins(_from(origin, added), _from(origin, removed))
        for origin in {each.origin for each in added + removed}
    }


def _from(origin: int, examples: Iterable[Example]) -> tuple[Example, ...]:
    return tuple(each for each in examples if each.origin == origin)
