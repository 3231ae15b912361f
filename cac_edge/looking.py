"""The per-frame path: scale, run the network, read its peaks."""

from collections.abc import Iterator, Sequence
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np

from cac_edge.peaks import Peaks, read_peaks
from cac_edge.runtime.backend import Backend, Channel
from cac_edge.runtime.tiling import run_tiled
from cac_edge.scaling import resize

SHARED_SIZE_RATIO = 1.35  # Targets whose sizes differ by less share one pass through the trunk.


class Query(NamedTuple):
    slots: np.ndarray
    size: float  # Pixels across the objects in this frame, as far as is known.


class Sighting(NamedTuple):
    """What one pass showed of one target."""

    size: float  # As asked.
    peaks: Peaks  # In pixels of the frame.
    maps: np.ndarray
    factors: np.ndarray  # By which x and y were scaled for the network.


def look(
    backend: Backend, frame: np.ndarray, queries: Sequence[Query], threshold: float
) -> list[Sighting]:
    spec, sightings = backend.spec, {}
    for group in _groups([query.size for query in queries], spec.targets):
        size = geometric_mean(queries[index].size for index in group)
        scaled, factors = resize(frame, spec.object_size / size)
        maps = run_tiled(backend, scaled, np.vstack([queries[index].slots for index in group]))
        for place, index in enumerate(group):
            own = maps[place * len(Channel) : (place + 1) * len(Channel)]
            points, sides, scores = read_peaks(own, threshold, spec)
            peaks = Peaks(points / factors, sides / factors, scores)
            sightings[index] = Sighting(queries[index].size, peaks, own, factors)
    return [sightings[index] for index in range(len(queries))]


def window(
    frame: np.ndarray, side: float, middle: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """A part with about the area of a square of `side`, and its corner. A small frame is itself."""
    whole = np.array(frame.shape[1::-1])
    if whole.prod() <= 1.5 * side**2:
        return frame, np.zeros(2)
    sides = np.minimum(side**2 / np.minimum(whole[::-1], side), whole).astype(int)
    centre = whole / 2 if middle is None else middle
    left, top = corner = (centre - sides / 2).clip(0, whole - sides).astype(int)
    return frame[top : top + sides[1], left : left + sides[0]], corner


def _groups(sizes: list[float], most: int) -> Iterator[list[int]]:
    group: list[int] = []
    for index in sorted(range(len(sizes)), key=sizes.__getitem__):
        if group and (len(group) == most or sizes[index] > SHARED_SIZE_RATIO * sizes[group[0]]):
            yield group
            group = []
        group.append(index)
    if group:
        yield group
