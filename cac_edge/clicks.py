"""Finding the box of the object that a person clicked on."""

import math

import numpy as np

from cac_edge.boxes import boxes_round, distances_in_sides, overlaps
from cac_edge.looking import Query, look, window
from cac_edge.peaks import Peaks
from cac_edge.pixels import Pixels
from cac_edge.runtime.backend import Backend, slots_shape

STEP = 0.5  # Octaves between the sizes that are tried.
LEAST_SIZE = 7  # Pixels.
FEWEST_ACROSS = 2.5  # How many of the largest objects would span the image.
WINDOW_SIZES = 4.7  # Each size is tried on a window that is this many objects across.
FAINT = 0.02  # A score. The click says that something is there, so a faint proposal will do.
SIZE_STRICTNESS, CENTRE_STRICTNESS = 2, 10
AGREEING_IOU = 0.5


def box_at(backend: Backend, frame: Pixels, point: np.ndarray) -> np.ndarray | None:
    """The box that the network's proposals at all sizes agree on, or None if there are none."""
    most = max(math.sqrt(frame.shape[0] * frame.shape[1]) / FEWEST_ACROSS, LEAST_SIZE)
    sizes = most * 2 ** -np.arange(0, math.log2(most / LEAST_SIZE) + STEP / 2, STEP)
    points, sides, scores = Peaks.joined([_proposals(backend, frame, point, s) for s in sizes])
    boxes = boxes_round(points, sides)
    distances = distances_in_sides(point, boxes)
    boxes, weights = (
        each[distances < 0.5]
        for each in (boxes, scores * np.exp(-CENTRE_STRICTNESS * distances**2))
    )
    if not len(boxes):
        return None
    ious = np.array([overlaps(box, boxes) for box in boxes])
    support = ious**2 @ weights
    best = ious[support.argmax()]
    box = np.average(boxes, axis=0, weights=support * best**2 * (best > AGREEING_IOU))
    return np.asarray(box.clip(0, frame.shape[1::-1] * 2))


def _proposals(backend: Backend, frame: Pixels, point: np.ndarray, size: float) -> Peaks:
    """In pixels of the frame. Those far from the size that was asked for score less."""
    part, corner = window(frame, WINDOW_SIZES * size, point)
    anything = Query(np.zeros(slots_shape(backend.spec), np.float32), size)
    points, sides, scores = look(backend, part, [anything], FAINT)[0].peaks
    octaves = np.log2(sides.prod(axis=1) / size**2) / 2
    return Peaks(points + corner, sides, scores * np.exp(-SIZE_STRICTNESS * octaves**2))
