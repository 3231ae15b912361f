"""From frames and targets to results, with a model that counts in one pass."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from cac_edge import zoom
from cac_edge.decoding import Decoder, Settings
from cac_edge.embedding import Target
from cac_edge.exemplars import DEFAULT_NAME, fingerprint
from cac_edge.looking import Query, Sighting
from cac_edge.pixels import Pixels
from cac_edge.result import Result
from cac_edge.rivals import look_with_rivals
from cac_edge.runtime.backend import Backend
from cac_edge.size_search import FAINT, search_frame


class Foresight(NamedTuple):
    """A look at a frame before its turn. It serves if the queries have not changed by then."""

    queries: list[Query]
    sightings: Future[list[Sighting]]

    def serves(self, queries: list[Query]) -> bool:
        asked = [(each.size, id(each.slots)) for each in self.queries]
        return asked == [(each.size, id(each.slots)) for each in queries]


class FrameCounter(Protocol):
    def foresee(self, frame: Pixels, pool: Executor) -> Foresight | None: ...

    def __call__(
        self, frame: Pixels, moment: zoom.Moment, early: Foresight | None = None
    ) -> Result: ...


class Detector:
    """Counts in one photo, or in the frames of one scene, where it remembers the objects' sizes."""

    def __init__(self, backend: Backend, targets: Sequence[Target], settings: Settings) -> None:
        self._backend, self._targets = backend, list(targets)
        self.decode = Decoder(backend.spec, targets, settings)
        self._floor, self._needs_maps = min(self.decode.floor, FAINT), self.decode.needs_maps
        self._zooms: list[zoom.Zoom] = []
        self._scene: tuple[int, ...] = ()
        self._last: tuple[tuple[int, ...], list[Query]] = (), []

    def foresee(self, frame: Pixels, pool: Executor) -> Foresight | None:
        """Any thread may call this."""
        shape, queries = self._last
        if frame.shape != shape:
            return None
        return Foresight(queries, pool.submit(self._look, frame, queries))

    def __call__(
        self, frame: Pixels, moment: zoom.Moment, early: Foresight | None = None
    ) -> Result:
        return self.decode(frame, self.sight(frame, moment, early))

    def learn(
        self, index: int, slots: np.ndarray, floor: float, growth: float, moment: zoom.Moment
    ) -> None:
        """Look for one target with these slots, down to that score, at `growth` times its size."""
        self._floor = min(self._floor, floor)
        self._targets[index] = replace(self._targets[index], slots=slots.copy())
        if growth != 1:
            self._zooms[index].hold(self._zooms[index].size * growth, moment.time)

    def sight(
        self, frame: Pixels, moment: zoom.Moment, early: Foresight | None = None
    ) -> list[Sighting]:
        """Each target's candidates, for `decode`."""
        time, resolution, _ = moment
        if not self._zooms or (resolution == 1 and frame.shape != self._scene):  # Another photo.
            self._zooms = [zoom.Zoom(target.size) for target in self._targets]
            self._scene = frame.shape
        pairs = list(zip(self._targets, self._zooms, strict=True))
        if any(held.wants_search(time) for held in self._zooms):
            origin = fingerprint(frame)
            for target, held in pairs:
                if origin in target.sizes_at_home:
                    held.hold(target.sizes_at_home[origin] / resolution, time)
        queries = [Query(each.slots, held.size * resolution, each.rival) for each, held in pairs]
        self._last = frame.shape, queries
        if early and early.serves(queries):
            sightings = early.sightings.result()
        else:
            sightings = self._look(frame, queries)
        if not self._backend.spec.measures:
            return sightings
        for index, held in enumerate(self._zooms):
            if held.wants_search(time):
                query = queries[index]
                size = search_frame(self._backend, frame, query, sightings[index], held.far_octaves)
                held.searched(size / resolution, time)
                if size != query.size:
                    sightings[index] = self._look(frame, [query._replace(size=size)])[0]
            held.follow(sightings[index], moment)
        return sightings

    def _look(self, frame: Pixels, queries: list[Query]) -> list[Sighting]:
        return look_with_rivals(self._backend, frame, queries, self._floor, self._needs_maps)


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
