"""What was found in one image."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from cac_edge.errors import InputError, import_extra

if TYPE_CHECKING:
    import supervision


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

    __iter__ = None  # Python would otherwise iterate through `__getitem__`.

    def __getitem__(self, chosen: ArrayLike | slice) -> "Result":
        """The objects that a mask, indices or a slice choose, counted anew."""
        self._need_points()
        try:
            rows = np.arange(len(self.points))[chosen].reshape(-1)  # type: ignore[index]
        except (IndexError, TypeError, ValueError) as error:
            raise InputError(
                f"choose among {len(self.points)} objects with a mask, indices or a slice: {error}"
            ) from error
        counts = np.bincount(self.labels[rows], minlength=len(self.counts)).tolist()
        return replace(
            self,
            counts=dict(zip(self.counts, counts, strict=True)),
            points=self.points[rows],
            scores=self.scores[rows],
            boxes=self.boxes[rows],
            labels=self.labels[rows],
        )

    def to_supervision(self) -> "supervision.Detections":
        """The objects as supervision's detections, with the targets as classes."""
        self._need_points()
        return import_extra("supervision", "supervision").Detections(
            xyxy=self.boxes.copy(),
            confidence=self.scores.copy(),
            class_id=self.labels.copy(),
            data={"class_name": np.array([*self.counts])[self.labels]},
        )

    def _need_points(self) -> None:
        if not self.has_points:
            raise InputError("this result is only a count; edge and gmn find each object")
