"""From frames and targets to results, with a model that counts in one pass."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from cac_edge import zoom
from cac_edge.decoding import Decoder, Settings
from cac_edge.embedding import Target
from cac_edge.exemplars import DEFAULT_NAME, fingerprint
from cac_edge.looking import Query, Sighting
from cac_edge.mixed_sizes import HINT, MixedSizes, Sizes, View
from cac_edge.pixels import Pixels
from cac_edge.result import Result
from cac_edge.rivals import look_with_rivals
from cac_edge.runtime.backend import Backend
from cac_edge.size_search import FAINT, search_frame

Pass = tuple[int, View]  # With the place of its target.


class Foresight(NamedTuple):
    """Passes over a frame before its turn. Those that are still wanted by then are not repeated."""

    targets: Sequence[Target]
    sightings: Future[dict[Pass, Sighting]]


class FrameCounter(Protocol):
    def foresee(self, frame: Pixels, pool: Executor) -> Foresight | None: ...

    def __call__(
        self, frame: Pixels, moment: zoom.Moment, early: Foresight | None = None
    ) -> Result: ...


class Detector:
    """Counts in one photo, or in the frames of one scene, where it remembers the objects' sizes."""

    def __init__(self, backend: Backend, targets: Sequence[Target], settings: Settings) -> None:
        self._backend, self._targets = backend, tuple(targets)
        self.decode = Decoder(backend.spec, targets, settings)
        self._floor = min(self.decode.floor, FAINT)
        self._mixes = settings.method != "integral"  # An integral is of one pass's density.
        self._zooms: list[zoom.Zoom] = []
        self._mixed: list[MixedSizes] = []
        self._scene: tuple[int, ...] = ()
        self._next: tuple[tuple[int, ...], Sequence[Target], list[Pass]] = (), (), []

    def foresee(self, frame: Pixels, pool: Executor) -> Foresight | None:
        """Begin the passes that the last frame called for. Any thread may call this."""
        shape, targets, passes = self._next
        if frame.shape != shape:
            return None
        return Foresight(targets, pool.submit(self._look, frame, targets, passes))

    def __call__(
        self, frame: Pixels, moment: zoom.Moment, early: Foresight | None = None
    ) -> Result:
        return self.decode(frame, self.sight(frame, moment, early))

    def learn(
        self, index: int, slots: np.ndarray, floor: float, growth: float, moment: zoom.Moment
    ) -> None:
        """Look for one target with these slots, down to that score, at `growth` times its size."""
        self._floor = min(self._floor, floor)
        targets = list(self._targets)
        targets[index] = replace(targets[index], slots=slots.copy())
        self._targets = tuple(targets)
        if growth != 1:
            self._zooms[index].settle(self._zooms[index].size * growth, moment.time)

    def sight(
        self, frame: Pixels, moment: zoom.Moment, early: Foresight | None = None
    ) -> list[Sighting]:
        """Each target's candidates, for `decode`."""
        self._begin(frame, moment)
        targets = self._targets
        seen = early.sightings.result() if early and early.targets is targets else {}
        passes = self._passes(frame, moment)
        seen |= self._look(frame, targets, [each for each in passes if each not in seen])

        def look(index: int, view: View) -> Sighting:
            if (index, view) not in seen:
                seen.update(self._look(frame, targets, [(index, view)]))
            return seen[index, view]

        sightings = [self._sight(frame, moment, i, partial(look, i)) for i in range(len(targets))]
        self._next = frame.shape, targets, self._passes(frame, moment)
        return sightings

    def _begin(self, frame: Pixels, moment: zoom.Moment) -> None:
        """Forget what does not hold for this frame, and see whether examples were drawn on it."""
        time, resolution, _ = moment
        if not self._zooms or (resolution == 1 and frame.shape != self._scene):  # Another photo.
            self._zooms = [zoom.Zoom(target.size) for target in self._targets]
            self._scene = frame.shape
        if frame.shape != self._next[0]:
            self._mixed = [MixedSizes(self._backend.spec) for _ in self._targets]
        if any(held.wants_search(time) for held in self._zooms):
            origin = fingerprint(frame)
            for target, held in zip(self._targets, self._zooms, strict=True):
                if origin in target.sizes_at_home:
                    held.hold(target.sizes_at_home[origin] / resolution, time)

    def _sight(
        self, frame: Pixels, moment: zoom.Moment, index: int, look: Callable[[View], Sighting]
    ) -> Sighting:
        target, held, size = (
            self._targets[index],
            self._zooms[index],
            self._sizes(index, moment).main,
        )
        sighting = look(View.whole(size, frame))
        if not self._backend.spec.measures:
            return sighting
        if held.wants_search(moment.time):
            query = Query(target.slots, size, target.rival)
            size = search_frame(self._backend, frame, query, sighting, held.far_octaves)
            best = look(View.whole(size, frame))
            sighting = best if held.searched(best, moment) else sighting
        sizes = self._sizes(index, moment)
        held.follow(sighting, moment)
        if self._mixes:
            sighting = self._mixed[index].add(frame, sizes, sighting, look, moment.time)
        return sighting._replace(peaks=sighting.peaks.subset(sighting.peaks.scores > self._floor))

    def _sizes(self, index: int, moment: zoom.Moment) -> Sizes:
        held = self._zooms[index]
        return Sizes(held.size * moment.resolution, held.drawn * moment.resolution, held.sure)

    def _passes(self, frame: Pixels, moment: zoom.Moment) -> list[Pass]:
        """Those that the targets are known to need, before anything is seen of the frame."""
        passes = []
        for index, mixed in enumerate(self._mixed):
            sizes = self._sizes(index, moment)
            others = mixed.views(frame, sizes).values() if self._mixes else ()
            passes += [(index, view) for view in (View.whole(sizes.main, frame), *others)]
        return passes

    def _look(
        self, frame: Pixels, targets: Sequence[Target], passes: list[Pass]
    ) -> dict[Pass, Sighting]:
        """The points are in pixels of each view's region."""
        seen: dict[Pass, Sighting] = {}
        floor = min(self._floor, HINT) if self._backend.spec.measures else self._floor
        for region in dict.fromkeys(view.region for _, view in passes):
            own = [(index, view) for index, view in passes if view.region == region]
            queries = [Query(targets[i].slots, view.size, targets[i].rival) for i, view in own]
            sightings = look_with_rivals(
                self._backend, own[0][1].part(frame), queries, floor, self.decode.needs_maps
            )
            seen.update(zip(own, sightings, strict=True))
        return seen


class LateDetector:
    """For examples that come from the frames. It counts nothing until `start` finds some."""

    def __init__(self, start: Callable[[Pixels], FrameCounter | None], heatmap: bool) -> None:
        self._start, self._heatmap = start, heatmap
        self._detector: FrameCounter | None = None
        self._try_at, self._first_resolution = -math.inf, 1.0

    def foresee(self, frame: Pixels, pool: Executor) -> Foresight | None:
        return self._detector.foresee(frame, pool) if self._detector else None

    def __call__(
        self, frame: Pixels, moment: zoom.Moment, early: Foresight | None = None
    ) -> Result:
        time, resolution, _ = moment
        if self._detector is None and time >= self._try_at:
            self._detector, self._first_resolution = self._start(frame), resolution
            self._try_at = time + zoom.RETRY_SECONDS
        if self._detector is not None:
            return self._detector(
                frame, moment._replace(resolution=resolution / self._first_resolution), early
            )
        cold = np.zeros(frame.shape[:2], np.float32) if self._heatmap else None
        return Result.empty({DEFAULT_NAME: 0}, cold, has_points=True)
