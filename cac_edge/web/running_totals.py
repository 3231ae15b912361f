"""A camera's totals across changes of set-up and restarts."""

import math
from dataclasses import replace

from cac_edge.setup_file import CameraSetup
from cac_edge.tracking.regions import Crossings
from cac_edge.tracking.tick import Figures, Tick

NOTHING = Figures(0, 0, {}, {})
RECOGNISE_SECONDS, DARK_SECONDS = 1, 10  # A camera may be dark for a while after a power cut.


class RunningTotals:
    """A tally that carries on from earlier figures.

    Identities are not stored, so the objects first seen are taken for those last in view.
    """

    def __init__(self, setup: CameraSetup, earlier: dict[str, Figures]) -> None:
        self.tally, self._setup = setup.tally(), setup
        self._earlier = self.figures = _fitted(earlier, setup)
        self._seen_again: dict[str, int] = {}
        self._deadlines: dict[str, float] = {}

    def under(self, setup: CameraSetup) -> "RunningTotals":
        if not {*self._setup.targets} <= {*setup.targets}:  # A tally cannot forget a target.
            return RunningTotals(setup, self.figures)
        self.tally.redraw(setup.lines, setup.zones, setup.size)
        self._setup = setup
        self._earlier, self.figures = _fitted(self._earlier, setup), _fitted(self.figures, setup)
        return self

    def add(self, tick: Tick) -> Tick:
        """The tally's tick, with the earlier figures in it."""
        figures = {}
        for name, earlier in self._earlier.items():
            now = tick.targets.get(name, NOTHING)
            deadline = self._deadlines.setdefault(name, tick.time + DARK_SECONDS)
            if tick.time >= deadline:
                self._deadlines[name] = -math.inf  # For good: time restarts with the source.
            elif now.total:
                self._deadlines[name] = min(deadline, tick.time + RECOGNISE_SECONDS)
                self._seen_again[name] = min(earlier.count, now.total)
            new = max(now.total - self._seen_again.get(name, 0), 0)
            both = Figures.sum([earlier, now])
            figures[name] = Figures(now.count, earlier.total + new, both.lines, now.zones)
        self.figures = figures
        return replace(tick, targets=figures)


def _fitted(figures: dict[str, Figures], setup: CameraSetup) -> dict[str, Figures]:
    """With just the set-up's targets, lines and zones."""
    known = {name: figures.get(name, NOTHING) for name in setup.targets}
    return {
        name: each._replace(
            lines={line.name: each.lines.get(line.name, Crossings(0, 0)) for line in setup.lines},
            zones={zone.name: each.zones.get(zone.name, 0) for zone in setup.zones},
        )
        for name, each in known.items()
    }
