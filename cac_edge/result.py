"""What was found in one image."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True, eq=False)
class Result:
    """The arrays have one row per object, surest first, in pixels of the image."""

    counts: dict[str, int]
    """Objects per target name, in the order that the targets were given."""
    points: np.ndarray = field(repr=False)
    """(N, 2) centres as x, y."""
    scores: np.ndarray = field(repr=False)
    """(N,) confidences from 0 to 1."""
    boxes: np.ndarray = field(repr=False)
    """(N, 4) as x1, y1, x2, y2."""
    labels: np.ndarray = field(repr=False)
    """(N,) each object's target, as a position in `counts`."""
    heatmap: np.ndarray | None = field(default=None, repr=False)
    """(height, width) scores from 0 to 1, when asked for."""
    has_points: bool = field(default=True, repr=False)
    """False from a model that gives only a count."""
    warnings: tuple[str, ...] = ()
    """Sentences that say why this count is in doubt, and what to do. Usually there are none."""

    @classmethod
    def empty(
        cls, counts: dict[str, int], heatmap: np.ndarray | None, has_points: bool
    ) -> "Result":
        points, scores, boxes = (np.zeros(shape, np.float32) for shape in ((0, 2), 0, (0, 4)))
        return cls(counts, points, scores, boxes, np.zeros(0, int), heatmap, has_points)

    @property
    def count(self) -> int:
        return sum(self.counts.values())
