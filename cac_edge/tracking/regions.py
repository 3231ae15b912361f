"""Lines that objects cross and zones that they are in. Both are fixed in the frame."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cac_edge.errors import InputError
from cac_edge.tracking.tracks import sizes

Point = tuple[float, float]
MOST_CORNERS = 1000
ZONE_MARGIN = 0.1  # Object sizes.


class Crossings(NamedTuple):
    forward: int
    backward: int


@dataclass(frozen=True)
class Line:
    """A segment. Forward is from the left to the right of someone walking from start to end.

    An object has crossed once its centre is `margin` object sizes past the line. Raise that for
    objects that shake more; lower it for those that turn back soon after the line.
    """

    name: str
    start: Point
    end: Point
    margin: float = 0.35

    def __post_init__(self) -> None:
        start, end = _checked("line", self.name, [self.start, self.end])
        if start == end:
            raise InputError(f"the line {self.name!r} ends where it starts")
        if not (isinstance(self.margin, Real) and 0 <= self.margin < np.inf):
            raise InputError(f"a line's margin must be 0 or more object sizes, not {self.margin!r}")
        object.__setattr__(self, "start", start)
        object.__setattr__(self, "end", end)

    @property
    def points(self) -> tuple[Point, ...]:
        return self.start, self.end

    @property
    def forward(self) -> np.ndarray:
        """The unit vector of a forward crossing."""
        across, down = np.subtract(self.end, self.start)
        return np.array([-down, across]) / np.hypot(across, down)

    def scaled(self, factors: np.ndarray) -> "Line":
        return replace(self, start=self.start * factors, end=self.end * factors)

    def cross(self, tracks: np.ndarray, column: int, leaving: np.ndarray) -> np.ndarray:
        """For each track, 1 if it has now crossed forward, -1 if backward, else 0."""
        side, over, through = (tracks[name][:, column] for name in ("side", "over", "through"))
        before, after = tracks["trail"] - self.start, tracks["position"] - self.start
        was, past = before @ self.forward, after @ self.forward
        now = np.where(past >= 0, 1, -1)
        side[side == 0] = now[side == 0]
        flipped = over == -now
        share = (abs(was) / (abs(was) + abs(past) + 1e-9))[flipped, None]
        along = np.subtract(self.end, self.start)
        place = (before[flipped] * (1 - share) + after[flipped] * share) @ along / (along @ along)
        through[flipped], over[:] = (place >= 0) & (place <= 1), now
        # One that leaves the frame gets no further, so a line at the edge needs no margin.
        clear = (abs(past) >= self.margin * sizes(tracks)) | leaving
        changed = (side != now) & clear & tracks["counted"]
        side[changed] = now[changed]
        return now * (changed & through)


@dataclass(frozen=True)
class Zone:
    """A polygon. An object is in it when its centre is."""

    name: str
    points: tuple[Point, ...]

    def __init__(self, name: str, points: ArrayLike) -> None:
        corners = _checked("zone", name, points)
        if not 3 <= len(corners) <= MOST_CORNERS:
            raise InputError(f"the zone {name!r} needs 3 to {MOST_CORNERS} corners")
        if np.linalg.matrix_rank(np.subtract(corners, corners[0])) < 2:
            raise InputError(f"the corners of the zone {name!r} lie on one line")
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "points", corners)

    def scaled(self, factors: np.ndarray) -> "Zone":
        return Zone(self.name, self.points * factors)

    def depths(self, points: np.ndarray) -> np.ndarray:
        """How far inside each point is; negative outside."""
        corners = np.array(self.points) @ [1, 1j]
        edges, offsets = np.roll(corners, -1) - corners, (points @ [1, 1j])[:, None] - corners
        turned = offsets * edges.conj()
        along = (turned.real / (abs(edges) ** 2).clip(1e-12)).clip(0, 1)
        straddles = (offsets.imag < 0) != (offsets.imag < edges.imag)
        inside = (straddles & ((turned.imag > 0) == (edges.imag > 0))).sum(axis=1) % 2
        return abs(offsets - along * edges).min(axis=1) * (2 * inside - 1)

    def hold(self, tracks: np.ndarray, column: int) -> np.ndarray:
        """Which tracks are in it. One that shakes on the edge stays where it was."""
        within, depths = tracks["within"][:, column], self.depths(tracks["position"])
        clear = (abs(depths) > ZONE_MARGIN * sizes(tracks)) | (tracks["born"] == tracks["last"])
        within[clear] = depths[clear] >= 0
        return np.asarray(within)


def _checked(what: str, name: str, points: ArrayLike) -> tuple[Point, ...]:
    if not isinstance(name, str) or not name.strip() or not name.isprintable():
        raise InputError(f"a {what}'s name must be printable text, not {name!r}")
    try:
        array = np.array(points, float)
    except (TypeError, ValueError):
        array = np.zeros(0)
    if array.ndim != 2 or array.shape[1] != 2 or not (abs(array) < 1e7).all():
        raise InputError(f"the {what} {name!r} needs points as (x, y) in pixels")
    return tuple((x, y) for x, y in array.tolist())
