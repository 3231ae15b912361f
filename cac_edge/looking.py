"""The per-frame path: scale, run the network, read its peaks."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cac_edge.model_file import Spec
from cac_edge.peaks import Peaks, read_peaks
from cac_edge.pixels import Pixels
from cac_edge.runtime.backend import Backend, Cells, Channel, Search
from cac_edge.runtime.tiling import run_tiled
from cac_edge.scaling import MAX_SCALED_PIXELS, scaled_size, stretch, used_sides
from cac_edge.stages import stage

LEAST_SIZE = 5  # Pixels. Nothing smaller is looked for on a guess.
NO_MAPS = np.zeros((0, 0, 0), np.float32)


class Query(NamedTuple):
    slots: np.ndarray
    size: float  # Pixels across the objects in this frame, as far as is known.
    rival: np.ndarray | None = None  # The slots of its negatives, for `look_with_rivals`.


class Sighting(NamedTuple):
    """What one pass showed of one target."""

    size: float  # As asked.
    peaks: Peaks  # In pixels of the frame.
    maps: np.ndarray  # Empty unless they were asked for.
    factors: np.ndarray  # By which x and y were scaled for the network.


def look(
    backend: Backend, frame: Pixels, queries: Sequence[Query], threshold: float, maps: bool = False
) -> list[Sighting]:
    """Without `maps`, a GPU sends back only the peaks."""
    spec, sightings = backend.spec, {}
    for size, group in _groups([query.size for query in queries], spec.targets):
        sides = scaled_size(frame, spec.object_size / size)
        factors = np.divide(sides, used_sides(frame, *sides))
        slots, stack = np.vstack([queries[index].slots for index in group]), NO_MAPS
        cells = None if maps else backend.find(Search(frame, sides, slots, threshold))
        if cells is None:
            with stage("scale"):
                scaled = stretch(frame, *sides)
            stack = run_tiled(backend, scaled, slots)
        with stage("peaks"):
            cells = cells or Cells.of_maps(stack, threshold)
            for place, index in enumerate(group):
                points, boxes, scores = read_peaks(cells, place, spec)
                peaks = Peaks(points / factors, boxes / factors, scores)
                own = stack[place * len(Channel) : (place + 1) * len(Channel)] if maps else NO_MAPS
                sightings[index] = Sighting(queries[index].size, peaks, own, factors)
    return [sightings[index] for index in range(len(queries))]


def window(
    frame: Pixels, side: float, middle: np.ndarray | None = None
) -> tuple[Pixels, np.ndarray]:
    """A part with about the area of a square of `side`, and its corner. A small frame is itself."""
    whole = np.array(frame.shape[1::-1])
    if whole.prod() <= 1.5 * side**2:
        return frame, np.zeros(2)
    sides = np.minimum(side**2 / np.minimum(whole[::-1], side), whole).astype(int)
    centre = whole / 2 if middle is None else middle
    left, top = corner = (centre - sides / 2).clip(0, whole - sides).astype(int)
    return frame[top : top + sides[1], left : left + sides[0]], corner


def size_limits(frame: Pixels, spec: Spec) -> tuple[float, float]:
    """The least and the greatest size that may be guessed for the objects in a frame."""
    side = math.sqrt(frame.shape[0] * frame.shape[1])
    spare = 1.05  # For the rounding.
    return max(spare * spec.object_size * side / math.sqrt(MAX_SCALED_PIXELS), LEAST_SIZE), side


def _groups(sizes: list[float], most: int) -> Iterator[tuple[float, list[int]]]:
    """Each pass's size, and the places in `sizes` that share it."""
    for size in dict.fromkeys(sizes):
        alike = [index for index, each in enumerate(sizes) if each == size]
        for start in range(0, len(alike), most):
            yield size, alike[start : start + most]
