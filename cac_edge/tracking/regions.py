"""Lines that objects cross and zones that they are in. Both are fixed in the frame."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from cac_edge.errors import InputError
from cac_edge.tracking.table import Table
from cac_edge.tracking.tracks import LONGEST_LOOK, sizes

Point = tuple[float, float]
MOST_CORNERS = 1000
ZONE_MARGIN, SMOOTH_SHAKE, MOST_SHAKE = 0.1, 0.06, 0.5  # Object sizes.
SHAKE_SECONDS = 1
EXIT_SECONDS = 0.25


class Crossings(NamedTuple):
    forward: int
    backward: int

    def plus(self, other: "Crossings") -> "Crossings":
        return Crossings(self.forward + other.forward, self.backward + other.backward)


@dataclass(frozen=True)
class Line:
    """A segment. Forward is from the left to the right of someone walking from start to end.

    An object that hovers at the line has crossed once its centre is `margin` object sizes past it.
    One that arrives smoothly from afar needs a quarter of that, and one that shakes needs more.
    """

    name: str
    start: Point
    end: Point
    margin: float = 0.3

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
        start, end = np.multiply(self.points, factors).tolist()
        return replace(self, start=start, end=end)

    def cross(self, tracks: Table, column: int, leaving: np.ndarray, step: float) -> np.ndarray:
        """For each track, 1 if it has now crossed forward, -1 if backward, else 0."""
        side, over, through, arriving = (
            tracks[name][:, column] for name in ("side", "over", "through", "arriving")
        )
        before, after = tracks["trail"] - self.start, tracks["position"] - self.start
        forward = self.forward
        was, past = before @ forward, after @ forward
        now = np.where(past >= 0, 1, -1)
        side[side == 0] = now[side == 0]
        flipped = over == -now
        share = (abs(was) / (abs(was) + abs(past) + 1e-9))[flipped, None]
        along = np.subtract(self.end, self.start)
        place = (before[flipped] * (1 - share) + after[flipped] * share) @ along / (along @ along)
        through[flipped], over[:] = (place >= 0) & (place <= 1), now
        size = sizes(tracks)
        arriving &= tracks["shake"] < SMOOTH_SHAKE * size
        shaking = np.minimum(2.5 * tracks["shake"], MOST_SHAKE * size)
        needed = self.margin * size / (1 + 3 * arriving) + shaking
        # One that leaves the frame gets no further, so a line at the edge needs no margin.
        just_left = tracks["unseen"] < max(EXIT_SECONDS, 1.01 * min(step, LONGEST_LOOK))
        clear = np.where(leaving, just_left, abs(past) >= needed)
        changed = (side != now) & clear & tracks["counted"] & (leaving | (tracks["unseen"] == 0))
        side[changed], arriving[changed] = now[changed], False
        arriving |= past * side > 2 * self.margin * size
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

    def hold(self, tracks: Table, column: int) -> np.ndarray:
        """Which tracks are in it. One that shakes on the edge stays where it was."""
        within, depths = tracks["within"][:, column], self.depths(tracks["position"])
        clear = (abs(depths) > ZONE_MARGIN * sizes(tracks)) | (tracks["born"] == tracks["last"])
        within[clear] = depths[clear] >= 0
        return np.asarray(within)


def cross_lines(
    lines: Sequence[Line], tracks: Table, leaving: np.ndarray, step: float
) -> list[np.ndarray]:
    """What `Line.cross` gives for each line, `step` seconds after the last call."""
    stride = tracks["position"] - tracks["trail"]
    reversal = np.sqrt(np.maximum(-(stride * tracks["stride"]).sum(axis=1), 0))
    tracks["shake"] = np.maximum(reversal, tracks["shake"] * np.exp(-step / SHAKE_SECONDS))
    ways = [line.cross(tracks, column, leaving, step) for column, line in enumerate(lines)]
    tracks["trail"], tracks["stride"] = tracks["position"], stride
    return ways


def check_in_frame(regions: Sequence[Line | Zone], size: np.ndarray) -> None:
    for region in regions:
        low, high = np.min(region.points, axis=0), np.max(region.points, axis=0)
        misses = (high < 0).any() or (low > size).any()
        if isinstance(region, Line):
            ends = np.round(region.points).astype(int).tolist()
            misses = not cv2.clipLine((0, 0, *(size + 1).tolist()), *ends)[0]
        if misses or (high <= 1).all():
            raise InputError(
                f"{region.name!r} lies outside the {size[0]}x{size[1]} frame, or is in "
                "fractions of it; give pixels"
            )


def checked_size(size: Sequence[int]) -> tuple[int, int]:
    pair = isinstance(size, Sequence) and len(size) == 2
    if not (pair and all(isinstance(side, Integral) and 0 < side < 10**7 for side in size)):
        raise InputError(f"size must be a frame's width and height in pixels, not {size!r}")
    return int(size[0]), int(size[1])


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
