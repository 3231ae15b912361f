"""Comparing a way of running a model with the CPU's FP32 result."""

from collections.abc import Callable

import cv2
import numpy as np

from cac_edge.model_file import Model
from cac_edge.runtime.backend import Cells, Channel, Search
from cac_edge.runtime.onnx_cpu import Session
from cac_edge.runtime.slots import fill_slots

# FP16 rounding stays well under this; a wrong kernel or an overflow is far above it.
TOLERANCE = 0.05
TOLERANCES = {"FP32": 1e-3, "FP16": TOLERANCE, "bf16": 0.1, "INT8": 0.15}
WARM = 0.1  # Offsets and sizes mean something only where the heat is above this.


def probe(model: Model, height: int = 208, width: int = 304) -> tuple[np.ndarray, np.ndarray]:
    """A frame of discs on a rough ground, and slots that ask for them."""
    spec = model.spec
    rng = np.random.default_rng(0)
    side, radius = spec.crop_side, spec.object_size // 2
    height, width = (
        -(-each // spec.side_multiple) * spec.side_multiple for each in (height, width)
    )
    frame = rng.integers(40, 90, (max(height, side), max(width, side), 3), np.uint8)
    for y in range(side // 2, frame.shape[0], 4 * radius):
        for x in range(side // 2, frame.shape[1], 3 * radius):
            cv2.circle(frame, (x, y), radius, rng.integers(190, 255, 3).tolist(), -1, cv2.LINE_AA)
    box = np.array([-radius, -radius, radius, radius], np.float32) + side // 2
    vector = Session(model.graph("embed"), threads=1)(crop=frame[:side, :side], box=box)
    return frame[:height, :width], fill_slots(vector[None], spec.slots)


def difference_from_cpu(
    model: Model, run: Callable[[np.ndarray, np.ndarray], np.ndarray], runs: int = 1
) -> float:
    """The largest difference in any map of any run, which is infinite for a NaN."""
    frame, slots = probe(model)
    expected = Session(model.graph("count"))(frame=frame, slots=slots)
    difference = _difference if model.spec.finds_points else _count_difference
    results = (run(frame, slots) for _ in range(runs))
    return max(
        difference(maps, expected) if np.isfinite(maps).all() else np.inf for maps in results
    )


def finds_its_peaks(
    model: Model,
    run: Callable[[np.ndarray, np.ndarray], np.ndarray],
    find: Callable[[Search], Cells | None],
) -> bool:
    """Whether a frame of twice the size, halved on the device, gives the peaks of its maps."""
    frame, slots = probe(model)
    expected = Cells.of_maps(run(frame, slots), model.spec.threshold)
    large = frame.repeat(2, axis=0).repeat(2, axis=1)
    found = find(Search(large, (frame.shape[1], frame.shape[0]), slots, model.spec.threshold))
    if found is None or abs(len(found.places) - len(expected.places)) > 0.1 * len(expected.places):
        return False
    # Kernels may change from one run to the next, and rounding then moves a peak by a cell.
    apart = abs(found.places[:, None] - expected.places).max(axis=2)
    return not apart.size or bool((apart.min(axis=1) <= 1).mean() >= 0.9)


def _count_difference(actual: np.ndarray, expected: np.ndarray) -> float:
    """Without points, the count matters and single cells do not: rounding may change a class."""
    counted, true = (float(maps[Channel.DENSITY].sum()) for maps in (actual, expected))
    heat = float(np.abs(actual - expected)[Channel.HEAT].mean())
    return max(abs(counted - true) / max(true, 1), heat)


def _difference(actual: np.ndarray, expected: np.ndarray) -> float:
    actual, expected = actual[: len(Channel)], expected[: len(Channel)]  # Keys follow.
    heat = actual[Channel.HEAT]
    # Rounding may move a peak to the next cell, so peaks are held to the backend's own heat.
    lead = heat - cv2.dilate(heat, np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8))
    peaks = np.where(np.abs(lead) < 1e-4, actual[Channel.PEAK], heat * (lead > 0))
    differences = np.abs(actual - [peaks, *expected[Channel.HEAT :]])
    differences[Channel.OFFSET_X :] *= expected[Channel.HEAT] > WARM
    return float(differences.max())
