"""Comparing a way of running a model with the CPU's FP32 result."""

from collections.abc import Callable

import cv2
import numpy as np

from cac_edge.model_file import Model
from cac_edge.runtime.backend import Channel
from cac_edge.runtime.onnx_cpu import Session
from cac_edge.runtime.slots import fill_slots

# FP16 rounding stays well under this; a wrong kernel or an overflow is far above it.
TOLERANCE = 0.05


def probe(model: Model, height: int = 208, width: int = 304) -> tuple[np.ndarray, np.ndarray]:
    """A frame of discs on a rough ground, and slots that ask for them."""
    spec = model.spec
    rng = np.random.default_rng(0)
    side, radius = spec.crop_side, spec.object_size // 2
    frame = rng.integers(40, 90, (max(height, side), max(width, side), 3), np.uint8)
    for y in range(side // 2, frame.shape[0], 4 * radius):
        for x in range(side // 2, frame.shape[1], 3 * radius):
            cv2.circle(frame, (x, y), radius, rng.integers(190, 255, 3).tolist(), -1, cv2.LINE_AA)
    box = np.array([-radius, -radius, radius, radius], np.float32) + side // 2
    vector = Session(model.graph("embed"), threads=1)(crop=frame[:side, :side], box=box)
    return frame[:height, :width], fill_slots(vector[None], spec.slots)


def difference_from_cpu(model: Model, run: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> float:
    """The largest difference in any map, which is infinite for a NaN."""
    frame, slots = probe(model)
    expected = Session(model.graph("count"))(frame=frame, slots=slots)
    actual = run(frame, slots)
    if not np.isfinite(actual).all():
        return np.inf
    # Rounding may move a peak to the next cell, so only the highest is compared.
    peak = abs(actual[Channel.PEAK].max() - expected[Channel.PEAK].max())
    return float(max(peak, np.abs(actual - expected)[Channel.HEAT :].max()))
