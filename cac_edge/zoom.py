"""How large a target's objects are in a scene: searched for once, then held and followed."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cac_edge.looking import Sighting

# Sizes are in octaves from the examples'. Whole steps keep a stream's frames to a few shapes.
STEP = 0.25
SEARCH_REACH = 1.5
FOLLOW_REACH = 3
TOLERANCE = 0.2  # Boxes this near the size that was asked for say that it is right.
FAINT, PRESENT, SURE = 0.2, 0.5, 0.65  # Scores.
HAZY, CLEAR = 0.42, 0.6  # Values of `clarity`.
RETRY_SECONDS = 1
LOST_SECONDS = 5
FOLLOW_SECONDS = 1.5


class Moment(NamedTuple):
    """A frame's place in its stream. A photo has the defaults."""

    time: float = 0
    resolution: float = 1  # Against the first frame's.
    magnification: float = 0  # Octaves by which the ground has grown in the frame.


def confidence(sighting: Sighting) -> float:
    """The surest few scores, weighted so that one lucky peak, or one lone object, says less."""
    surest = [*np.sort(sighting.peaks.scores)[:-4:-1].tolist(), FAINT, FAINT, FAINT]
    return float(0.6 * surest[0] + 0.25 * surest[1] + 0.15 * surest[2])


def size_error(sighting: Sighting) -> float:
    """How many octaves larger than was asked the objects look, trusting the sure ones most."""
    _, sides, scores = sighting.peaks
    weights = (scores - FAINT).clip(0) ** 2
    octaves = np.log2(sides.prod(axis=1) / sighting.size**2) / 2
    return float(weights @ octaves / (weights.sum() + 1e-4))


def clarity(sighting: Sighting) -> float:
    """The mean score, by weight. At a wrong size, parts and groups add many middling ones."""
    above = (sighting.peaks.scores - FAINT).clip(0)
    return float(FAINT + above @ above / (above.sum() + 0.1))


def search(first: Sighting, look: Callable[[float], Sighting], least: float) -> float:
    """The octaves from `first` at which objects show best. `look` takes `least` or more."""
    if clarity(first) >= CLEAR and abs(size_error(first)) < TOLERANCE:
        return 0
    tried = {0.0: first}

    def merit(level: float) -> float:
        if level not in tried:
            tried[level] = look(level)
        # Any change must earn its place; more so shrinking, which leaves only the clearest objects.
        return clarity(tried[level]) - 0.035 * bool(level) - 0.005 * abs(level) - 0.035 * level

    best = max([0.0, 1.0], key=merit)
    if clarity(tried[best]) < PRESENT and least <= -1:  # Smaller objects cost more to look for.
        best = max([best, -1.0], key=merit)
    for _ in range(3):
        near = [level for level in (best - 0.5, best + 0.5) if least <= level <= SEARCH_REACH]
        best = max([best, *near], key=merit)
    return best if clarity(tried[best]) >= HAZY else 0


class Zoom:
    """One target's size over the frames of one scene."""

    def __init__(self, size: float) -> None:
        self._examples_size = size
        self._level = 0.0
        self.found = False  # Whether the target has been seen in this scene,
        self._sized = False  # and so surely that its size needs no more searching.
        self._search_at = self._seen_at = -math.inf
        self._usual_error = self._error = self._magnification = 0.0

    @property
    def size(self) -> float:
        return float(self._examples_size * 2**self._level)

    def wants_search(self, time: float) -> bool:
        return time >= self._search_at

    def searched(self, octaves: float, time: float) -> None:
        self._level = float(np.clip(self._level + octaves, -FOLLOW_REACH, FOLLOW_REACH))
        self._search_at, self._seen_at = time + RETRY_SECONDS, -math.inf

    def hold(self, size: float, time: float) -> None:
        """The examples are in this very frame, at this size."""
        self._examples_size, self._level, self.found, self._sized = size, 0, True, True
        self._search_at, self._seen_at = time + LOST_SECONDS, -math.inf

    def follow(self, sighting: Sighting, moment: Moment) -> None:
        """Step after objects that grow or shrink together with the ground.

        Boxes alone would follow a patch of small ones, and the ground alone a tilted camera.
        """
        time, _, magnification = moment
        if confidence(sighting) < PRESENT:
            return
        error, elapsed = size_error(sighting), time - self._seen_at
        if math.isinf(elapsed):
            self._usual_error = self._error = float(np.clip(error, -TOLERANCE, TOLERANCE))
            self._magnification = magnification
        self._error += (error - self._error) * min(elapsed / FOLLOW_SECONDS, 0.3)
        drift, grown = self._error - self._usual_error, magnification - self._magnification
        step = math.copysign(STEP, grown)
        if drift / step > 0.3 and abs(grown) > STEP and abs(self._level + step) <= FOLLOW_REACH:
            self._level, self._error = self._level + step, self._usual_error
            self._magnification = magnification - np.clip(grown - step, -2 * STEP, 2 * STEP)
        self._seen_at = time
        self.found = True
        if confidence(sighting) >= SURE or self._sized:
            self._sized, self._search_at = True, time + LOST_SECONDS
