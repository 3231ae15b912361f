"""When and where the teacher looks. Work is counted in scaled pixels, so a file repeats exactly."""

import math

import numpy as np

from cac_edge.pixels import Pixels

CELL = 128  # The large model pads a window's sides to multiples of this many scaled pixels.
START_CELLS = 36  # The budget at the start, and the most that can be saved up.
LEAST_CELLS, MOST_CELLS = 4, 16  # Of a window, in a frame that is large enough.
COST = 200  # Of a lesson on a pixel, against the small model's pass over one.
SHARE = 0.1  # Of the small model's work, which the budget grows by.
# The pause after a window is a share of the time since the first, within these seconds.
PAUSE_SHARE, LEAST_PAUSE, MOST_PAUSE = 0.4, 0.4, 10
SAME_SCENE_PAUSES = 5  # It is so many times as long until half of the objects in view are new.
BLIND_SECONDS = 1  # For so long, the first window waits for the small model to see something.
UNSURE_WEIGHT = 3  # An object that the small model is unsure of draws a window so much more.
TRIED_PLACES = 4


class Schedule:
    """One target's budget for lessons, which is spread over time to see different objects."""

    def __init__(self) -> None:
        self._cells = float(START_CELLS)
        self._unused = 0.0  # Cells earned since the last window.
        self._began, self._last, self._pause = math.inf, -math.inf, LEAST_PAUSE
        self._total = self._interest = self._least_interest = 0
        self._found = False
        self._random = np.random.default_rng(0)

    def earn(self, scaled_pixels: float) -> None:
        """Note a pass of the small model."""
        cells = SHARE * scaled_pixels / COST / CELL**2
        self._cells, self._unused = min(self._cells + cells, START_CELLS), self._unused + cells

    def is_due(self, time: float) -> bool:
        return self._cells >= LEAST_CELLS and time >= self._last + self._pause

    def window(
        self,
        frame: Pixels,
        scale: float,
        time: float,
        points: np.ndarray,
        unsure: np.ndarray,
        total: int,
    ) -> tuple[slice, slice] | None:
        """The rows and columns to judge, which are now paid for. None if nothing calls for it.

        Args:
            scale: By which the frame is scaled for the networks.
            points: The small model's candidates, of which some are `unsure`.
            total: The target's so far. It grows with new tracks.
        """
        weights, first = np.where(unsure, UNSURE_WEIGHT, 1), math.isinf(self._last)
        arrived = total - self._total > len(points) / 2
        rested = time >= self._last + SAME_SCENE_PAUSES * self._pause
        blind = not len(points) and (self._found or (first and time >= BLIND_SECONDS))
        if (first or arrived or (rested and unsure.any())) and weights.sum() > self._least_interest:
            most = np.clip(self._cells / 2, LEAST_CELLS, MOST_CELLS)
        elif blind or self._unused >= 2 * LEAST_CELLS:
            most = LEAST_CELLS  # A small model that sees nothing may need a lesson most of all.
        else:
            return None
        whole = np.array(frame.shape[1::-1])
        cells = _shape(whole * scale / CELL, most)
        sides = np.minimum(cells * CELL / scale, whole).astype(int).clip(1)
        left, top = self._corner(whole, sides, points, weights)
        self._cells, self._unused = self._cells - cells.prod(), 0
        # The first frame's objects are not in the total yet.
        self._total, self._interest = total or len(points), weights.sum()
        self._began, self._last = min(self._began, time), time
        self._pause = np.clip(PAUSE_SHARE * (time - self._began), LEAST_PAUSE, MOST_PAUSE)
        return slice(top, top + sides[1]), slice(left, left + sides[0])

    def note(self, found: bool) -> None:
        """Whether the last window held the target. If not, the budget is kept for its arrival."""
        self._least_interest = 0 if found else max(2 * self._interest, self._least_interest)
        self._found, self._began = found, self._began if found else math.inf

    def _corner(
        self, whole: np.ndarray, sides: np.ndarray, points: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """The best of a few windows round random points, so that a still scene gets several."""
        if not len(points):
            return self._random.integers(whole - sides + 1)
        middles = self._random.choice(points, TRIED_PLACES, p=weights / weights.sum())
        corners = (middles - sides / 2).clip(0, whole - sides).astype(int)
        offsets = points - corners[:, None]
        held = ((offsets >= 0) & (offsets < sides)).all(axis=2) @ weights
        return np.asarray(corners[held.argmax()])


def _shape(frame_cells: np.ndarray, most: float) -> np.ndarray:
    """A window's width and height in cells. Cutting a frame's last sliver saves its padding."""
    cells = frame_cells.round().clip(1, most).astype(int)
    while cells.prod() > most:
        cells[cells.argmax()] -= 1
    return cells
