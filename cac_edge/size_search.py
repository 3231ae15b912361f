"""Searching one frame for the size that most of a target's objects have in it."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from cac_edge.looking import Query, Sighting, size_limits, window
from cac_edge.pixels import Pixels
from cac_edge.rivals import look_with_rivals
from cac_edge.runtime.backend import Backend

# Sizes are in octaves from the one that is expected.
NEAR = 1.5  # Another photo from the same camera is seldom further off.
FAR_OCTAVES = (2, 3, 4)  # Tried both ways if nothing shows nearer, as with another camera.
TOLERANCE = 0.2  # Boxes this near the size that was asked for say that it is right.
FAINT = 0.2  # A score. Lower ones say nothing about the size.
# Values of `clarity`. A near size must pass HAZY. A far one must pass PLAIN, since each size that
# is tried is another chance to mistake something else for an absent target.
TRACE, HAZY, PLAIN, CLEAR = 0.33, 0.42, 0.46, 0.6
WINDOW_SIZES = 32  # A size is tried on a window with the area of a square this many objects across.


def search_frame(
    backend: Backend, frame: Pixels, query: Query, first: Sighting, far: Sequence[float]
) -> float:
    """The size at which objects show best, given the `first` sighting at the query's own size."""
    points, _, scores = first.peaks
    middle = points[scores.argmax()] if len(scores) else None

    def look(octaves: float) -> Sighting:
        resized = query._replace(size=query.size * 2**octaves)
        part, _ = window(frame, WINDOW_SIZES * resized.size, middle)
        return look_with_rivals(backend, part, [resized], FAINT)[0]

    least, most = (math.log2(size / query.size) for size in size_limits(frame, backend.spec))
    return float(query.size * 2 ** search(first, look, least, most, far))


def search(
    first: Sighting,
    look: Callable[[float], Sighting],
    least: float,
    most: float,
    far: Sequence[float],
) -> float:
    """The octaves from `first` at which objects show best. `look` takes `least` to `most`."""
    if clarity(first) >= CLEAR and abs(size_error(first)) < TOLERANCE:
        return 0
    clarities = {0.0: clarity(first)}

    def merit(level: float) -> float:
        if level not in clarities:
            clarities[level] = clarity(look(level))
        # Any change must earn its place; more so shrinking, which leaves only the clearest objects.
        near = min(max(level, -NEAR), NEAR)
        return clarities[level] - 0.035 * bool(level) - 0.005 * abs(level) - 0.035 * near

    def best_of(best: float, *others: float) -> float:
        return max([best, *(level for level in others if least <= level <= most)], key=merit)

    def climbed(best: float, reach: float) -> float:
        while True:
            steps = (level for level in (best - 0.5, best + 0.5) if abs(level) <= reach)
            if (better := best_of(best, *steps)) == best:
                return best
            best = better

    near = best_of(0, 1)
    if clarities[near] < PLAIN:  # Smaller objects cost more to look for.
        near = best_of(near, -1)
    near = best = climbed(near, NEAR)
    if clarities[near] < HAZY:
        best = best_of(near, *far, *(-level for level in far))
    elif abs(near) >= 1:  # These may be groups of smaller objects yet, or parts of larger ones.
        for level in (math.copysign(level, near) for level in far):
            best = best_of(best, level)
            if clarities.get(level, 0) < TRACE:
                break
    if abs(best) >= NEAR and clarities[best] >= TRACE:
        best = climbed(best, math.inf)
    if clarities[best] >= PLAIN:
        return best
    return near if clarities[near] >= HAZY else 0


def size_error(sighting: Sighting) -> float:
    """How many octaves larger than was asked the objects look, trusting the sure ones most."""
    weights = (sighting.peaks.scores - FAINT).clip(0) ** 2
    octaves = np.log2(sighting.peaks.sizes / sighting.size)
    return float(weights @ octaves / (weights.sum() + 1e-4))


def clarity(sighting: Sighting) -> float:
    """The mean score, by weight. At a wrong size, parts and groups add many middling ones."""
    above = (sighting.peaks.scores - FAINT).clip(0)
    return float(FAINT + above @ above / (above.sum() + 0.1))
