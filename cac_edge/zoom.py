"""How large a target's objects are in a scene: searched for once, then held and followed."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cac_edge.looking import Sighting
from cac_edge.size_search import CLEAR, FAINT, FAR_OCTAVES, TOLERANCE, clarity, size_error

# Sizes are in octaves from the examples'. Whole steps keep a stream's frames to a few shapes.
STEP = 0.25
FOLLOW_REACH = 5
PRESENT, SURE = 0.5, 0.65  # Scores.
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
    surest = [*np.sort(sighting.peaks.scores.clip(FAINT))[:-4:-1].tolist(), FAINT, FAINT, FAINT]
    return float(0.6 * surest[0] + 0.25 * surest[1] + 0.15 * surest[2])


class Zoom:
    """One target's size over the frames of one scene."""

    def __init__(self, size: float) -> None:
        self.drawn = size  # The examples' size.
        self._level = 0.0
        self.sure = False  # Whether the target has surely been seen in this scene.
        self._searches, self._record = 0, 0.0  # The best clarity so far.
        self._search_at = self._seen_at = -math.inf
        self._usual_error = self._error = self._magnification = 0.0

    @property
    def size(self) -> float:
        return float(self.drawn * 2**self._level)

    def wants_search(self, time: float) -> bool:
        return time >= self._search_at

    @property
    def far_octaves(self) -> Sequence[float]:
        """The far sizes for the next search. After the first they take turns, to save time."""
        if self.sure:
            return ()
        return [FAR_OCTAVES[self._searches % len(FAR_OCTAVES)]] if self._searches else FAR_OCTAVES

    def searched(self, best: Sighting, moment: Moment) -> bool:
        """Take a search's size, unless the scene has shown the target better. Says if it did."""
        if taken := clarity(best) >= min(self._record, CLEAR):
            self._level = round(math.log2(best.size / moment.resolution / self.drawn), 6)
        self._searches += 1
        self._search_at, self._seen_at = moment.time + RETRY_SECONDS, -math.inf
        return taken

    def hold(self, size: float, time: float) -> None:
        """The examples are in this very frame, at this size."""
        self.drawn = size
        self.settle(size, time)

    def settle(self, size: float, time: float) -> None:
        """Objects are known to have this size."""
        self._level, self.sure = math.log2(size / self.drawn), True
        self._search_at, self._seen_at = time + LOST_SECONDS, -math.inf

    def follow(self, sighting: Sighting, moment: Moment) -> None:
        """Step after objects that grow or shrink together with the ground.

        Boxes alone would follow a patch of small ones, and the ground alone a tilted camera.
        """
        time, _, magnification = moment
        self._record = max(self._record, clarity(sighting))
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
        if confidence(sighting) >= SURE or self.sure:
            self.sure, self._search_at = True, time + LOST_SECONDS
