"""Parts of the frame in which nothing is counted."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import ArrayLike

from cac_edge.errors import InputError
from cac_edge.pixels import Pixels
from cac_edge.tracking.regions import Zone, check_in_frame

MOST_POLYGONS = 64
FRACTION_BITS = 4  # OpenCV fills polygons with fixed-point corners.

Polygons = Iterable[ArrayLike | Zone]


@dataclass(frozen=True)
class IgnoredArea:
    """Polygons in the pixels of one frame, which are stretched to frames of other sizes."""

    zones: tuple[Zone, ...] = ()
    drawn_on: tuple[int, ...] | None = None  # That frame's width and height, once it is known.

    @classmethod
    def of(cls, polygons: Polygons | None) -> "IgnoredArea":
        try:
            listed = [] if polygons is None else list(polygons)
            nested = all(isinstance(each, Zone) or np.ndim(each) == 2 for each in listed)
        except (TypeError, ValueError):
            nested = False
        if not nested:
            raise InputError("ignore must be a list of polygons, each a list of (x, y) corners")
        if len(listed) > MOST_POLYGONS:
            raise InputError(f"ignore takes {MOST_POLYGONS} polygons at most")
        corners = (each.points if isinstance(each, Zone) else each for each in listed)
        return cls(tuple(Zone(f"ignore {n}", each) for n, each in enumerate(corners, 1)))

    def placed(self, frame: Pixels) -> "IgnoredArea":
        """The first frame that this is asked with is the one that the polygons were drawn on."""
        if self.drawn_on:
            return self
        check_in_frame(self.zones, np.array(frame.shape[1::-1]))
        return replace(self, drawn_on=frame.shape[1::-1])

    def holds(self, points: np.ndarray, size: ArrayLike) -> np.ndarray:
        """Which points of a frame of that width and height are in it, or on its edge."""
        inside = np.zeros(len(points), bool)
        for corners in self._corners(size):
            tests = (cv2.pointPolygonTest(corners, point, False) >= 0 for point in points.tolist())
            inside |= np.fromiter(tests, bool)
        return inside

    def cleared(self, picture: np.ndarray, value: float = 0) -> np.ndarray:
        """A frame, or a map that spans one, with `value` all over the area."""
        picture = picture.copy() if self.zones else picture
        for corners in self._corners(picture.shape[1::-1]):
            fixed = np.round((corners - 0.5).clip(-1e7, 1e7) * 2**FRACTION_BITS).astype(np.int32)
            cv2.fillPoly(picture, [fixed], (value,) * 3, shift=FRACTION_BITS)
        return picture

    def _corners(self, size: ArrayLike) -> list[np.ndarray]:
        assert self.drawn_on
        factors = np.divide(size, self.drawn_on)
        return [(factors * zone.points).astype(np.float32) for zone in self.zones]
