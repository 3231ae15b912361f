"""What is known after one frame of a video."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cac_edge.errors import InputError
from cac_edge.pixels import Pixels
from cac_edge.result import Result
from cac_edge.tracking.regions import Crossings, Line, Zone

NO_POINTS = (
    "totals, lines, zones and a lower network rate need a model that finds points, such as edge; "
    "gcnet finds none"
)


class Figures(NamedTuple):
    """The figures of one target."""

    count: int  # type: ignore[assignment]
    total: int
    lines: dict[str, Crossings]
    zones: dict[str, int]

    @staticmethod
    def sum(parts: Collection["Figures"]) -> "Figures":
        """Of several targets together."""
        lines: dict[str, Crossings] = {}
        zones: dict[str, int] = {}
        for part in parts:
            lines |= {n: ways.plus(lines.get(n, Crossings(0, 0))) for n, ways in part.lines.items()}
            zones |= {name: count + zones.get(name, 0) for name, count in part.zones.items()}
        return Figures(sum(p.count for p in parts), sum(p.total for p in parts), lines, zones)


@dataclass(frozen=True, eq=False)
class Tick:
    """One counted frame. Its figures are for all targets together."""

    index: int
    time: float
    """Seconds since the first frame."""
    pixels: Pixels = field(repr=False)
    result: Result
    """What was found in this frame alone."""
    ids: np.ndarray = field(repr=False)
    """(N,) the identity of each of the result's objects."""
    steady: Result = field(repr=False)
    """The objects in view: without passing false ones, and with those missed for a moment."""
    steady_ids: np.ndarray = field(repr=False)
    targets: dict[str, Figures]
    registered: bool = True
    """False while the camera's motion is unknown."""
    regions: tuple[Line | Zone, ...] = field(default=(), repr=False)
    """The lines and zones, in pixels of this frame."""
    dropped: int = 0
    """Frames of a live source that have been skipped so far."""
    age: float | None = None
    """Seconds from a live frame's arrival until it had been counted."""
    carried: bool = False
    """True if the network did not see this frame, and `result` was moved on from an earlier one."""
    warnings: tuple[str, ...] = ()
    """Sentences that say why the figures are in doubt, beginning with those of `result`."""

    @property
    def frame(self) -> np.ndarray:
        """In BGR. A video's frame is converted only if this is read."""
        return np.asarray(self.pixels)

    @property
    def count(self) -> int:
        """Objects in view now."""
        return self.steady.count

    @property
    def total(self) -> int:
        """Distinct objects so far. It falls when a false one is withdrawn."""
        if not self.result.has_points:
            raise InputError(NO_POINTS)
        return sum(each.total for each in self.targets.values())

    @property
    def overall(self) -> Figures:
        return Figures(self.count, self.total, self.lines, self.zones)

    @property
    def lines(self) -> dict[str, Crossings]:
        """The crossings of each line so far. They never fall."""
        names = [region.name for region in self.regions if isinstance(region, Line)]
        return dict.fromkeys(names, Crossings(0, 0)) | Figures.sum(self.targets.values()).lines

    @property
    def zones(self) -> dict[str, int]:
        """Objects in each zone now."""
        names = [region.name for region in self.regions if isinstance(region, Zone)]
        return dict.fromkeys(names, 0) | Figures.sum(self.targets.values()).zones
