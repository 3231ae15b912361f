"""From the network's maps to objects."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from cac_edge.model_file import Spec
from cac_edge.pixels import Pixels
from cac_edge.runtime.backend import Cells, Channel

ALIKE_OCTAVES = 1  # Two targets' boxes that differ more in size are one thing lying on another.
LONG_ASPECTS = (3, 4.5)  # Between these, the merge distance along a box's length grows
LONG_MERGE_DISTANCE = 0.75  # to this share of the length.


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
    # Two long objects in line cannot overlap much, but one often has a peak towards each end.
    along = np.interp(sides / sides[:, ::-1], LONG_ASPECTS, (merge_distance, LONG_MERGE_DISTANCE))
    reach = along * sides
    # The nearest few are enough, and keep the work linear however large one box is.
    _, near = KDTree(points).query(points, min(len(points), 6), distance_upper_bound=reach.max())
    weaker, place = np.nonzero(near < np.arange(len(points))[:, None])
    surer = near[weaker, place]
    apart = (points[weaker] - points[surer]) / np.sqrt(reach[weaker] * reach[surer])
    same = np.hypot(*apart.T) < 1
    if labels is not None:
        octaves = np.log2(peaks.sizes[order])
        alike = abs(octaves[weaker] - octaves[surer]) < ALIKE_OCTAVES
        same &= alike | (labels[order[weaker]] == labels[order[surer]])
    return np.delete(order, weaker[same])


def contest(ours: Peaks, theirs: Peaks, margin: float) -> tuple[Peaks, Peaks]:
    """What is left of two passes' peaks when no object may lie within a larger one.

    Such a pair is an object and its part, a group and its member, or one object twice. One of
    `theirs` stays if it scores `margin` more than all of `ours` that it pairs with.
    """
    if not (len(ours.scores) and len(theirs.scores)):
        return ours, theirs
    reach = max(ours.sides.max(), theirs.sides.max()) / 2
    pairs = KDTree(ours.points).sparse_distance_matrix(
        KDTree(theirs.points), reach, output_type="ndarray"
    )
    our, their = pairs["i"], pairs["j"]
    sides = np.maximum(ours.sides[our], theirs.sides[their])
    within = np.hypot(*((ours.points[our] - theirs.points[their]) / sides).T) < 0.5
    our, their = our[within], their[within]
    won, kept = np.ones(len(theirs.scores), bool), np.ones(len(ours.scores), bool)
    won[their[theirs.scores[their] < ours.scores[our] + margin]] = False
    kept[our[won[their]]] = False
    won[:] = True  # A peak that lost only to a loser stays.
    won[their[kept[our]]] = False
    return ours.subset(kept), theirs.subset(won)
