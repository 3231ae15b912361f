"""From example crops to the vectors that frames are matched against. Runs once per target."""

import hashlib
import threading
from dataclasses import dataclass, field
from itertools import product

import cv2
import numpy as np

from cac_edge.exemplars import Example, Exemplars
from cac_edge.model_file import Model, Spec
from cac_edge.pins import Pins, pins_by_origin
from cac_edge.runtime.onnx_cpu import Session
from cac_edge.runtime.slots import fill_slots
from cac_edge.scaling import resize, stretch
from cac_edge.verifying import Known

MOST_KEPT_VECTORS = 1024  # Enough for the fullest target, so that a correction embeds only itself.


@dataclass(frozen=True, eq=False)
class Target:
    """Exemplars as one model sees them."""

    name: str
    size: float
    slots: np.ndarray
    sizes_at_home: dict[int, float]  # By the fingerprint of each image that gave examples.
    size_ratio: float  # Of the largest example to the smallest, each against its own image's.
    pins: dict[int, Pins] = field(default_factory=dict)  # By fingerprint too.
    rival: np.ndarray | None = None  # The negatives' slots, for a model with no verifier.
    known: Known | None = None  # For a model with a verifier.


class Embedder:
    """Always on the CPU in FP32, so that every backend matches against the same vectors."""

    def __init__(self, model: Model) -> None:
        self.spec = model.spec
        self._embed = Session(model.graph("embed"), None if self.spec.key_channels else 1)
        self._kept: dict[bytes, np.ndarray] = {}  # The least recently used comes first.
        self._lock = threading.Lock()

    def __call__(self, exemplars: Exemplars) -> Target:
        spec, views = self.spec, self.views(exemplars)
        slots = fill_slots(self.vectors(exemplars), spec.slots)
        # Spare slots have no share in the mean, but can be an object's best match.
        for slot, (degrees, (crop, box)) in zip(
            slots[len(views) :], product(spec.spare_turns, views), strict=False
        ):
            slot[:-1] = self._vector(*_turned(crop, box, degrees, spec))
        sizes, pins = exemplars.sizes_by_origin, pins_by_origin(exemplars)
        return Target(
            exemplars.name,
            exemplars.size,
            slots,
            sizes,
            exemplars.size_ratio,
            pins,
            self._rival(exemplars),
            self._known(exemplars) if spec.key_channels else None,
        )

    def vectors(self, exemplars: Exemplars) -> np.ndarray:
        return np.array([self._vector(*view) for view in self.views(exemplars)])

    def vectors_in(self, scaled: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        """Of boxes in an image that is already scaled for the network."""
        views = (_centred(Example(scaled, box, 1), 1, self.spec) for box in boxes)
        return np.reshape([self._vector(*view) for view in views], (-1, self.spec.vector_size))

    def whole(self, frame: np.ndarray) -> np.ndarray:
        """The slots of a model that finds its own examples in the frame."""
        side = self.spec.crop_side
        box = np.array([0, 0, side, side], np.float32)
        return fill_slots(self._embed(crop=stretch(frame, side, side), box=box)[None], 1)

    def _rival(self, exemplars: Exemplars) -> np.ndarray | None:
        if self.spec.key_channels or not exemplars.negatives:
            return None
        views = self.views(exemplars, negatives=True)
        return fill_slots(np.array([self._vector(*view) for view in views]), self.spec.slots)

    def _known(self, exemplars: Exemplars) -> Known:
        views = self.views(exemplars) + self.views(exemplars, negatives=True)
        vectors = np.array([self._vector(*view) for view in views])
        sides = np.array([box[2:] - box[:2] for _, box in views])
        rows = exemplars.examples + exemplars.negatives
        origins = np.array([-1 if each.place is None else each.origin for each in rows])
        places = np.array([np.zeros(4) if each.place is None else each.place for each in rows])
        return Known(vectors, sides, np.arange(len(views)) < len(exemplars), origins, places)

    def _vector(self, crop: np.ndarray, box: np.ndarray) -> np.ndarray:
        key = hashlib.sha256(crop.tobytes() + box.tobytes()).digest()
        with self._lock:
            vector = self._kept.pop(key, None)
            self._kept[key] = vector = self._embed(crop=crop, box=box) if vector is None else vector
            if len(self._kept) > MOST_KEPT_VECTORS:
                del self._kept[next(iter(self._kept))]
            return vector

    def views(
        self, exemplars: Exemplars, negatives: bool = False
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each example or negative as the network sees it, and its box there."""
        spec, sizes = self.spec, exemplars.usual_sizes
        examples = exemplars.negatives if negatives else exemplars.examples
        return [_centred(each, spec.object_size / sizes[each.origin], spec) for each in examples]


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
