"""From the boxes and clicks on a command line to targets."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from cac_edge import Counter, Exemplars
from cac_edge.boxes import parse_box, parse_point
from cac_edge.files import PathLike
from cac_edge.model_file import Model


@dataclass(frozen=True)
class Marks:
    """What --box, --point and --not-box mark on one image."""

    boxes: list[list[float]]
    points: list[list[float]]
    negatives: list[list[float]]

    @classmethod
    def parse(
        cls, boxes: list[str] | None, points: list[str] | None, negatives: list[str] | None
    ) -> "Marks":
        return cls(
            [*map(parse_box, boxes or [])],
            [*map(parse_point, points or [])],
            [*map(parse_box, negatives or [])],
        )

    @property
    def has_examples(self) -> bool:
        return bool(self.boxes or self.points)

    def examples(self, frame: np.ndarray, name: str, model: PathLike | Model) -> Exemplars:
        """Only clicks need the model. It runs on the CPU, so every backend gets the same boxes."""
        if not self.points:
            return Exemplars.cut(frame, self.boxes, name)
        with Counter(model, "onnxruntime") as counter:
            return counter.embed(frame, self.boxes, name, points=self.points)


def joined_by_name(sets: Iterable[Exemplars]) -> list[Exemplars]:
    targets: dict[str, Exemplars] = {}
    for each in sets:
        targets[each.name] = targets[each.name] + each if each.name in targets else each
    return [*targets.values()]
