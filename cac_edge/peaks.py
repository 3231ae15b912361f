"""From the network's maps to objects."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from cac_edge.model_file import Spec
from cac_edge.pixels import Pixels
from cac_edge.runtime.backend import Cells, Channel

ALIKE_OCTAVES = 1  # Two targets' boxes that differ more in size are one thing lying on another.


class Peaks(NamedTuple):
    points: np.ndarray
    sides: np.ndarray
    scores: np.ndarray

    @property
    def sizes(self) -> np.ndarray:
        """sqrt(width x height)."""
        return np.sqrt(self.sides[:, 0] * self.sides[:, 1])

    def subset(self, rows: np.ndarray) -> "Peaks":
        return Peaks(*(column[rows] for column in self))

    @staticmethod
    def joined(parts: Sequence["Peaks"]) -> "Peaks":
        return Peaks(*map(np.concatenate, zip(*parts, strict=True)))


def read_peaks(cells: Cells, target: int, spec: Spec) -> Peaks:
    """One target's, in pixels of the scaled frame."""
    own = cells.places[:, 0] == target
    middles, values = (cells.places[own, :0:-1] + 0.5) * spec.map_stride, cells.values[own]
    points = middles + values[:, [Channel.OFFSET_X, Channel.OFFSET_Y]] * spec.object_size
    log_sides = values[:, [Channel.LOG_WIDTH, Channel.LOG_HEIGHT]].clip(-2, 2)
    return Peaks(points, np.exp(log_sides) * spec.object_size, values[:, Channel.PEAK])


def whole_boxes(peaks: Peaks, frame: Pixels) -> np.ndarray:
    """The boxes of those that the frame's edge leaves fit to be examples."""
    points, sides, _ = peaks
    boxes = np.hstack([points - sides / 2, points + sides / 2]).clip(0, frame.shape[1::-1] * 2)
    return np.asarray(boxes[(boxes[:, 2:] - boxes[:, :2] > np.maximum(0.7 * sides, 1)).all(axis=1)])


def distinct(peaks: Peaks, merge_distance: float, labels: np.ndarray | None = None) -> np.ndarray:
    """Indices of the peaks that have no surer one on the same object, surest first.

    Peaks with different `labels` are one object only if their sizes agree too.
    """
    order = np.argsort(-peaks.scores, kind="stable")
    if len(order) < 2:
        return order
    points, sides = peaks.points[order], peaks.sides[order]
    reach = merge_distance * sides.max(axis=1)
    # The nearest few are enough, and keep the work linear however large one box is.
    _, near = KDTree(points).query(points, min(len(points), 6), distance_upper_bound=reach.max())
    weaker, place = np.nonzero(near < np.arange(len(points))[:, None])
    surer = near[weaker, place]
    apart = (points[weaker] - points[surer]) / np.sqrt(sides[weaker] * sides[surer])
    same = np.hypot(*apart.T) < merge_distance
    if labels is not None:
        octaves = np.log2(peaks.sizes[order])
        alike = abs(octaves[weaker] - octaves[surer]) < ALIKE_OCTAVES
        same &= alike | (labels[order[weaker]] == labels[order[surer]])
    return np.delete(order, weaker[same])
