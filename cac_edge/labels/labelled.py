"""One image with its labels."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from cac_edge.boxes import centres
from cac_edge.errors import InputError
from cac_edge.media.images import image_size

EXAMPLES = 3


@dataclass(frozen=True, eq=False)
class LabelledImage:
    path: Path
    points: np.ndarray
    examples: np.ndarray  # Boxes round a few of the objects; none if the labels give no size.
    boxes: np.ndarray | None  # One per point, where the set has them.
    tally: int | None = None  # The count, where that is all there is.
    classes: Sequence[str] = ()  # One per point, where the set has them.
    kind: str = ""  # What the counted objects are called, where that is known,
    others: Mapping[str, np.ndarray] = field(default_factory=dict)  # and the boxes of other kinds.

    @classmethod
    def of(cls, path: Path, rows: np.ndarray, classes: Sequence[str] = ()) -> "LabelledImage":
        """From rows of (x, y), or of (x1, y1, x2, y2)."""
        if rows.shape[1] == 2:
            return cls(path, rows, np.zeros((0, 4)), None, classes=classes)
        return cls(path, centres(rows), _typical(rows), rows, classes=classes)

    @property
    def count(self) -> int:
        return len(self.points) if self.tally is None else self.tally

    def only(self, classes: Collection[str]) -> "LabelledImage":
        if not self.classes:
            return self
        rows = self.points if self.boxes is None else self.boxes
        return self.of(self.path, rows[[name in classes for name in self.classes]])


def with_size(images: Sequence[LabelledImage], size: float) -> list[LabelledImage]:
    """Where there are only points, the examples become squares on those that stand most alone."""
    sized = []
    for image in images:
        if len(image.points) and not len(image.examples):
            room = KDTree(image.points).query(image.points, [2])[0][:, 0]
            borders = np.hstack([image.points, image_size(image.path) - image.points])
            alone = image.points[np.argsort(-np.minimum(room, borders.min(axis=1)))[:EXAMPLES]]
            image = replace(image, examples=np.hstack([alone - size / 2, alone + size / 2]))
        sized.append(image)
    return sized


def check_rows(rows: np.ndarray, image: Path, places: Sequence[str]) -> None:
    """Refuse points or boxes that cannot be in the image. `places` says where each row is from."""
    if not len(rows):
        return
    width, height = image_size(image)
    with np.errstate(invalid="ignore"):
        middles = (rows[:, :2] + rows[:, -2:]) / 2 / [width, height]
        faults = {
            "the numbers must be finite": ~np.isfinite(rows),
            "the box is empty or inverted": rows[:, 2:] <= rows[:, : rows.shape[1] - 2],
            f"it lies outside {image.name}, which is {width}x{height}": abs(middles - 0.5) > 0.52,
            "give pixels, not fractions": np.full(rows.shape, 0 < rows.max() <= 1),
        }
    for fault, found in faults.items():
        if found.any():
            raise InputError(f"{places[found.any(axis=1).argmax()]}: {fault}")


def _typical(boxes: np.ndarray) -> np.ndarray:
    """The boxes nearest to the median size, which are rarely cut by the border or hidden."""
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    return boxes[np.argsort(abs(areas - np.median(areas)))[:EXAMPLES]] if len(boxes) else boxes
