"""Counting over time, for a stream or for an application that owns its capture loop."""

import math
import threading
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import TypeVar

import numpy as np

from cac_edge.errors import InputError
from cac_edge.media.images import ImageLike, as_pixels
from cac_edge.pixels import Pixels
from cac_edge.result import Result
from cac_edge.stages import stage
from cac_edge.tracking import tracks
from cac_edge.tracking.census import MOST_TARGETS, Census
from cac_edge.tracking.regions import (
    Crossings,
    Line,
    Zone,
    check_in_frame,
    checked_size,
    cross_lines,
)
from cac_edge.tracking.survey import Survey, make_survey
from cac_edge.tracking.table import Table
from cac_edge.tracking.tick import NO_POINTS, Figures, Tick

MOST_REGIONS = 64
LONGEST_CARRY = 1  # Seconds.
FIRST_STEP = 1 / 25  # Seconds that a frame stands for until there are two.
Region = TypeVar("Region", Line, Zone)


class Tally:
    """Follows objects through frames, to count each once, at lines and in zones.

    Args:
        lines, zones: In pixels of the first frame. They follow a change of resolution.
        survey: Whether to keep pictures of the ground for `survey()`. Memory then grows with the
            area covered.
        size: The width and height of the frame that the lines and zones were drawn on, if it may
            not be the first frame's.
    """

    def __init__(
        self,
        lines: Sequence[Line] = (),
        zones: Sequence[Zone] = (),
        *,
        survey: bool = False,
        size: tuple[int, int] | None = None,
    ) -> None:
        self.lines, self.zones = _listed(lines, Line), _listed(zones, Zone)
        self.surveys, self._drawn_on = survey, None if size is None else checked_size(size)
        self._lock = threading.Lock()
        self.reset()

    @property
    def magnification(self) -> float:
        """Octaves by which the ground has grown in the frame; a climbing drone's is negative."""
        census = self._census
        return census.camera.magnification if census else 0

    @property
    def totals(self) -> dict[str, int]:
        """The distinct objects so far, by target."""
        with self._lock:
            census = self._census
            return {n: int(census.totals[i]) for n, i in self._labels.items()} if census else {}

    def reset(self) -> None:
        """Forget everything, and start again from zero."""
        with self._lock:
            self._census: Census | None = None
            self._labels: dict[str, int] = {}
            self._crossings = np.zeros((len(self.lines), MOST_TARGETS, 2), int)
            self._found: Result | None = None  # In the last update,
            self._shape: tuple[int, ...] = ()  # and the shape of its frame.
            self._index, self._time, self._step = 0, math.inf, FIRST_STEP

    def redraw(
        self, lines: Sequence[Line], zones: Sequence[Zone], size: tuple[int, int] | None = None
    ) -> None:
        """Change the lines and zones. Totals stay, and so do the crossings of a name that stays."""
        lines, zones, size = _listed(lines, Line), _listed(zones, Zone), size and checked_size(size)
        with self._lock:
            if census := self._census:
                lines, zones = _fitted(lines, zones, size, census.size)
                kept = {i: lines.index(old) for i, old in enumerate(self.lines) if old in lines}
                census.refit(tracks.table(len(lines), len(zones)), kept)
            before = dict(zip((line.name for line in self.lines), self._crossings, strict=True))
            self._crossings = np.zeros((len(lines), MOST_TARGETS, 2), int)
            for sums, line in zip(self._crossings, lines, strict=True):
                sums += before.get(line.name, 0)
            self.lines, self.zones = lines, zones
            self._drawn_on = checked_size(census.size.tolist()) if census and size else size

    @stage("tracking")
    def update(self, frame: ImageLike, result: Result, time: float) -> Tick:
        """Take in a frame and what was found in it. If `time` has not risen, a new clip starts."""
        _check_result(result)
        _check_time(time)
        frame = as_pixels(frame)
        size = np.array(frame.shape[1::-1])
        with self._lock:
            census = self._census = self._census or self._start(size)
            found = self._rows(census, result, size / census.size)
            self._step = time - self._time if time > self._time else self._step
            ids = census.update(frame, found, self._step, gap=time <= self._time)
            self._cross(census)
            shown = census.tracks["shown"] & ~census.leaving
            tick = self._tick(frame, time, result, ids, census.tracks, shown)
            census.tidy()
            self._time, self._found, self._shape = time, result, frame.shape
            return tick

    @stage("tracking")
    def carry(self, frame: ImageLike, time: float) -> Tick | None:
        """In place of `update`, for a frame that was not counted: move the objects along.

        Totals and crossings wait for the next update. None asks for one on this frame, since the
        motion is unknown, the resolution has changed or the last update is too long ago.
        """
        _check_time(time)
        frame = as_pixels(frame)
        with self._lock:
            census, last, seconds = self._census, self._found, time - self._time
            if not (census and last and 0 < seconds < LONGEST_CARRY and frame.shape == self._shape):
                return None
            if (rows := census.carried(frame, seconds)) is None:
                return None
            in_view, size = census.in_view(rows["position"]), np.array(frame.shape[1::-1])
            result, ids = self._as_result(rows, in_view & (rows["unseen"] == 0), last, size)
            tick = self._tick(frame, time, result, ids, rows, in_view & rows["shown"])
            return replace(tick, carried=True)

    def survey(self) -> Survey:
        """The mosaic of the ground so far, and the place on it of every object in the total."""
        with self._lock:
            if not self.surveys or self._census is None:
                raise InputError("a survey needs Tally(survey=True), and at least one frame")
            return make_survey(self._census, list(self._labels))

    def _start(self, size: np.ndarray) -> Census:
        self.lines, self.zones = _fitted(self.lines, self.zones, self._drawn_on, size)
        self._drawn_on = self._drawn_on and checked_size(size.tolist())
        return Census(size, tracks.table(len(self.lines), len(self.zones)), self.surveys)

    def _tick(
        self,
        frame: Pixels,
        time: float,
        result: Result,
        ids: np.ndarray,
        rows: Table,
        shown: np.ndarray,
    ) -> Tick:
        assert self._census
        size = np.array(frame.shape[1::-1])
        factors = size / self._census.size
        steady, steady_ids = self._as_result(rows, shown, result, size)
        regions: tuple[Line | Zone, ...] = (*self.lines, *self.zones)
        if (factors != 1).any():
            regions = tuple(region.scaled(factors) for region in regions)
        self._index += 1
        return Tick(
            *(self._index - 1, time, frame, result, ids, steady, steady_ids),
            self._figures(rows, self._census.totals, shown, steady),
            registered=self._census.camera.registered,
            regions=regions,
            warnings=result.warnings,
        )

    def _rows(self, census: Census, result: Result, factors: np.ndarray) -> Table:
        if len({*self._labels, *result.counts}) > MOST_TARGETS:
            raise InputError(f"a tally takes {MOST_TARGETS} targets at most")
        labels = [self._labels.setdefault(name, len(self._labels)) for name in result.counts]
        rows = census.tracks.zeros(len(result.points))
        rows["label"], rows["score"] = np.array(labels, int)[result.labels], result.scores
        points, boxes = np.asfortranarray(result.points), np.asfortranarray(result.boxes)
        rows["position"] = rows["trail"] = points / factors
        # The frame's edge cuts boxes short on one side only.
        halves = np.maximum(abs(boxes[:, :2] - points), abs(boxes[:, 2:] - points))
        rows["sides"] = np.maximum(2 * halves / factors, 2)
        return rows

    def _cross(self, census: Census) -> None:
        crossed = cross_lines(self.lines, census.tracks, census.leaving, self._step)
        for sums, ways in zip(self._crossings, crossed, strict=True):
            rows = np.flatnonzero(ways)
            np.add.at(sums, (census.tracks["label"][rows], (ways[rows] < 0).astype(int)), 1)

    def _as_result(
        self, rows: Table, chosen: np.ndarray, like: Result, size: np.ndarray
    ) -> tuple[Result, np.ndarray]:
        """In pixels of a frame of `size`, and their identities."""
        assert self._census
        order = np.flatnonzero(chosen)[np.argsort(-rows["score"][chosen], kind="stable")]
        factors, limits = (size / self._census.size)[:, None], size[:, None]
        points, sides = (rows[n].T.take(order, axis=1) * factors for n in ("position", "sides"))
        points = points.clip(0, limits - 0.5)
        corners = [np.maximum(points - sides / 2, 0), np.minimum(points + sides / 2, limits)]
        labels = rows["label"][order].astype(int)
        counts = np.bincount(labels, minlength=len(self._labels)).tolist()
        result = Result(
            dict(zip(self._labels, counts, strict=True)),
            np.ascontiguousarray(points.T, np.float32),
            rows["score"][order],
            np.ascontiguousarray(np.concatenate(corners).T, np.float32),
            labels,
            like.heatmap,
            warnings=like.warnings,
        )
        if like.count != len(like.points):  # An integral has no objects to steady.
            result = replace(result, counts=like.counts)
        return result, rows["id"][order]

    def _figures(
        self, rows: Table, totals: np.ndarray, shown: np.ndarray, steady: Result
    ) -> dict[str, Figures]:
        inside = {
            zone.name: np.bincount(rows["label"][zone.hold(rows, i) & shown], None, MOST_TARGETS)
            for i, zone in enumerate(self.zones)
        }
        return {
            name: Figures(
                steady.counts.get(name, 0),
                int(totals[label]),
                {
                    line.name: Crossings(*ways[label].tolist())
                    for line, ways in zip(self.lines, self._crossings, strict=True)
                },
                {zone: int(counts[label]) for zone, counts in inside.items()},
            )
            for name, label in self._labels.items()
        }


def _listed(regions: Sequence[Region], kind: type[Region]) -> tuple[Region, ...]:
    what = kind.__name__
    if not isinstance(regions, Sequence) or not all(isinstance(each, kind) for each in regions):
        raise InputError(f"{what.lower()}s must be a list of cac_edge.{what}")
    if len(regions) > MOST_REGIONS:
        raise InputError(f"a tally takes {MOST_REGIONS} {what.lower()}s at most")
    if len({each.name for each in regions}) < len(regions):
        raise InputError(f"two {what.lower()}s share a name; name them apart")
    return tuple(regions)


def _fitted(
    lines: Sequence[Line], zones: Sequence[Zone], drawn_on: tuple[int, int] | None, size: np.ndarray
) -> tuple[tuple[Line, ...], tuple[Zone, ...]]:
    """In pixels of a frame of `size`."""
    drawn = size if drawn_on is None else np.array(drawn_on)
    check_in_frame([*lines, *zones], drawn)
    factors = size / drawn
    return tuple(e.scaled(factors) for e in lines), tuple(e.scaled(factors) for e in zones)


def _check_result(result: Result) -> None:
    if not isinstance(result, Result):
        raise InputError(f"a tally takes a Result from Counter.count, not {type(result).__name__}")
    if not result.has_points:
        raise InputError(NO_POINTS)
    rows = (len(result.points),)
    shapes = [np.shape(a) for a in (result.points, result.boxes, result.scores, result.labels)]
    if shapes != [(*rows, 2), (*rows, 4), rows, rows]:
        raise InputError(f"a result needs a point, box, score and label per object, not {shapes}")
    if not (np.isfinite(result.points).all() and np.isfinite(result.boxes).all()):
        raise InputError("the result has points or boxes that are not finite")


def _check_time(time: float) -> None:
    if not (isinstance(time, Real) and math.isfinite(time)):
        raise InputError(f"time must be a number of seconds, not {time!r}")
