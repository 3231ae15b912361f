"""From example crops to the vectors that frames are matched against. Runs once per target."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import product

import cv2
import numpy as np

from cac_edge.boxes import mean_size
from cac_edge.exemplars import Example, Exemplars
from cac_edge.model_file import Model, Spec
from cac_edge.pixels import Pixels
from cac_edge.runtime.onnx_cpu import Session
from cac_edge.runtime.slots import fill_slots
from cac_edge.scaling import resize, stretch

BLUR_SIZES, MOST_BLURRED = 0.35, 3


@dataclass(frozen=True, eq=False)
class Target:
    """Exemplars as one model sees them."""

    name: str
    size: float
    slots: np.ndarray
    sizes_at_home: dict[int, float]  # By the fingerprint of each image that gave examples.
    blurred: Callable[[], np.ndarray]  # The examples' vectors as if in motion, made on first use.


class Embedder:
    """Always on the CPU in FP32, so that every backend matches against the same vectors."""

    def __init__(self, model: Model) -> None:
        self.spec = model.spec
        self._embed = Session(model.graph("embed"), threads=1)

    def __call__(self, exemplars: Exemplars) -> Target:
        spec, views = self.spec, self._views(exemplars)
        slots = fill_slots(self.vectors(exemplars), spec.slots)
        # Spare slots have no share in the mean, but can be an object's best match.
        for slot, (degrees, (crop, box)) in zip(
            slots[len(views) :], product(spec.spare_turns, views), strict=False
        ):
            turned, turned_box = _turned(crop, box, degrees, spec)
            slot[:-1] = self._embed(crop=turned, box=turned_box)
        blurred = cache(partial(self._blurred, views[:MOST_BLURRED]))
        return Target(exemplars.name, exemplars.size, slots, exemplars.sizes_by_origin, blurred)

    def vectors(self, exemplars: Exemplars) -> np.ndarray:
        return np.array([self._embed(crop=crop, box=box) for crop, box in self._views(exemplars)])

    def in_frame(self, frame: Pixels, boxes: np.ndarray) -> Iterator[np.ndarray]:
        """The vectors that these would have as examples, each made only when it is taken."""
        for box in boxes:
            scale = self.spec.object_size / mean_size(boxes)
            reach = self.spec.crop_side / scale / 2 + 1
            corner = ((box[:2] + box[2:]) / 2 - reach).clip(0).astype(int)
            (left, top), side = (
                corner.tolist(),
                8 * math.ceil(reach / 4),
            )  # Such sides halve quickly.
            part = np.asarray(frame[top : top + side, left : left + side])
            crop, inner = _centred(Example(part, box - np.tile(corner, 2), 1), scale, self.spec)
            yield self._embed(crop=crop, box=inner)

    def whole(self, frame: np.ndarray) -> np.ndarray:
        """The slots of a model that finds its own examples in the frame."""
        side = self.spec.crop_side
        box = np.array([0, 0, side, side], np.float32)
        return fill_slots(self._embed(crop=stretch(frame, side, side), box=box)[None], 1)

    def _blurred(self, views: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
        length = round(BLUR_SIZES * self.spec.object_size) | 1
        lines = np.ones((1, length)), np.ones((length, 1)), np.eye(length), np.eye(length)[::-1]
        smeared = (
            (cv2.filter2D(crop, -1, line / length), box) for crop, box in views for line in lines
        )
        return np.array([self._embed(crop=crop, box=box) for crop, box in smeared])

    def _views(self, exemplars: Exemplars) -> list[tuple[np.ndarray, np.ndarray]]:
        spec, sizes = self.spec, exemplars.usual_sizes
        return [_centred(e, spec.object_size / sizes[e.origin], spec) for e in exemplars.examples]


def _centred(example: Example, scale: float, spec: Spec) -> tuple[np.ndarray, np.ndarray]:
    """The example in the middle of the model's square, and its box there."""
    image, factors = resize(example.crop, scale / example.scale)
    box = example.box * np.tile(factors, 2)
    left, top = np.round((box[:2] + box[2:] - spec.crop_side) / 2).astype(int)
    part = image[max(top, 0) : top + spec.crop_side, max(left, 0) : left + spec.crop_side]
    square = np.full((spec.crop_side, spec.crop_side, 3), spec.pad_value, np.uint8)
    square[max(-top, 0) :, max(-left, 0) :][: part.shape[0], : part.shape[1]] = part
    return square, (box - [left, top] * 2).astype(np.float32)


def _turned(
    crop: np.ndarray, box: np.ndarray, degrees: float, spec: Spec
) -> tuple[np.ndarray, np.ndarray]:
    """A centred example at another heading, and the box of the ellipse that filled its own."""
    middle = spec.crop_side / 2
    turn = cv2.getRotationMatrix2D((middle - 0.5, middle - 0.5), degrees, 1)
    turned = cv2.warpAffine(crop, turn, crop.shape[:2], borderValue=(spec.pad_value,) * 3)
    halves = np.linalg.norm(turn[:, :2] * (box[2:] - box[:2]) / 2, axis=1)
    return turned, np.hstack([middle - halves, middle + halves]).astype(np.float32)
