"""From frames and targets to results."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple, get_args

import cv2
import numpy as np

from cac_edge import zoom
from cac_edge.embedding import Embedder, Target
from cac_edge.errors import InputError
from cac_edge.exemplars import DEFAULT_NAME, fingerprint
from cac_edge.looking import Query, Sighting, look, window
from cac_edge.model_file import Method
from cac_edge.peaks import Peaks, distinct
from cac_edge.pixels import Pixels
from cac_edge.presence import is_present
from cac_edge.result import Result
from cac_edge.runtime.backend import Backend, Channel
from cac_edge.scaling import MAX_SCALED_PIXELS
from cac_edge.stages import stage

SEARCH_SIZES = 48  # A search looks at a window with the area of a square this many objects across.
LEAST_SIZE = 5  # Pixels. Nothing smaller is searched for.


def check_threshold(threshold: float | None) -> float | None:
    if threshold is not None and not (isinstance(threshold, Real) and 0 < threshold < 1):
        raise InputError(f"threshold must be above 0 and below 1, not {threshold!r}")
    return threshold


@dataclass(frozen=True)
class Settings:
    threshold: float | None = None
    method: Method | None = None
    heatmap: bool = False

    def __post_init__(self) -> None:
        check_threshold(self.threshold)
        if self.method not in (None, *get_args(Method)):
            raise InputError(f"method must be 'peaks' or 'integral', not {self.method!r}")


class Foresight(NamedTuple):
    """A look at a frame before its turn. It serves if the sizes have not changed by then."""

    sizes: list[float]
    sightings: Future[list[Sighting]]


class Detector:
    """Counts in one photo, or in the frames of one scene, where it remembers the objects' sizes."""

    def __init__(
        self, backend: Backend, embedder: Embedder, targets: Sequence[Target], settings: Settings
    ) -> None:
        if settings.method == "integral" and len(targets) > 1:
            raise InputError(
                "method='integral' cannot share objects out; give it one target at a time"
            )
        self._backend, self._targets, self._heatmap = backend, targets, settings.heatmap
        self._embedder = embedder
        about_points = len(targets) > 1 or settings.threshold is not None
        self._method = settings.method or ("peaks" if about_points else backend.spec.method)
        self._threshold = settings.threshold or backend.spec.threshold
        self._floor = min(self._threshold, zoom.FAINT)
        self._needs_maps = self._heatmap or self._method == "integral"
        self._zooms: list[zoom.Zoom] = []
        self._scene: tuple[int, ...] = ()
        self._last: tuple[tuple[int, ...], list[Query]] = (), []

    def foresee(self, frame: Pixels, pool: Executor) -> Foresight | None:
        """Any thread may call this."""
        shape, queries = self._last
        if frame.shape != shape:
            return None
        return Foresight([each.size for each in queries], pool.submit(self._look, frame, queries))

    def __call__(
        self, frame: Pixels, moment: zoom.Moment, early: Foresight | None = None
    ) -> Result:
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
        queries = [Query(target.slots, held.size * resolution) for target, held in pairs]
        self._last = frame.shape, queries
        if early and early.sizes == [each.size for each in queries]:
            sightings = early.sightings.result()
        else:
            sightings = self._look(frame, queries)
        if not self._backend.spec.measures:
            return self._result(frame, sightings, [True] * len(pairs))
        present = []
        for index, (target, held) in enumerate(pairs):
            if held.wants_search(time):
                octaves, sightings[index] = self._search(frame, queries[index], sightings[index])
                held.searched(octaves, time)
            peaks = sightings[index].peaks
            there = held.found or is_present(self._embedder, target, frame, peaks, self._threshold)
            if there:
                held.follow(sightings[index], moment)
            present.append(there)
        return self._result(frame, sightings, present)

    def _look(self, frame: Pixels, queries: list[Query]) -> list[Sighting]:
        return look(self._backend, frame, queries, self._floor, self._needs_maps)

    def _search(self, frame: Pixels, query: Query, first: Sighting) -> tuple[float, Sighting]:
        """The octaves from the query's size to the best, and the whole frame's sighting there."""
        points, _, scores = first.peaks
        middle = points[scores.argmax()] if len(scores) else None
        part, _ = window(frame, SEARCH_SIZES * query.size, middle)
        seen = {0.0: first}

        def look_at(image: Pixels, octaves: float) -> Sighting:
            if image is frame and octaves in seen:
                return seen[octaves]
            resized = Query(query.slots, query.size * 2**octaves)
            maps = self._needs_maps and image is frame
            sighting = look(self._backend, image, [resized], self._floor, maps)[0]
            return seen.setdefault(octaves, sighting) if image is frame else sighting

        pixels = frame.shape[0] * frame.shape[1]
        smallest = self._backend.spec.object_size * math.sqrt(1.1 * pixels / MAX_SCALED_PIXELS)
        least = np.clip(math.log2(max(smallest, LEAST_SIZE) / query.size), -zoom.SEARCH_REACH, 0)
        octaves = zoom.search(first, lambda octaves: look_at(part, octaves), float(least))
        return octaves, look_at(frame, octaves)

    @stage("peaks")
    def _result(self, frame: Pixels, sightings: list[Sighting], present: list[bool]) -> Result:
        spec, size = self._backend.spec, frame.shape[1::-1]
        found = [
            each.peaks.subset((each.peaks.scores > self._threshold) & there)
            for each, there in zip(sightings, present, strict=True)
        ]
        peaks = Peaks(*map(np.concatenate, zip(*found, strict=True)))
        keep = distinct(peaks, spec.merge_distance)
        labels = np.repeat(np.arange(len(found)), [len(each.scores) for each in found])[keep]
        points, halves = peaks.points[keep].clip(0, np.subtract(size, 0.5)), peaks.sides[keep] / 2
        boxes = np.hstack([points - halves, points + halves]).clip(0, size * 2)
        counts = np.bincount(labels, minlength=len(found)).tolist()
        if self._method == "integral" and present[0]:
            density = sightings[0].maps[Channel.DENSITY]
            counts = [round(spec.density_gain * density.sum(dtype=np.float64))]
        return Result(
            counts={each.name: count for each, count in zip(self._targets, counts, strict=True)},
            points=points.astype(np.float32),
            scores=peaks.scores[keep],
            boxes=boxes.astype(np.float32),
            labels=labels,
            heatmap=self._heat(frame, sightings) if self._heatmap else None,
        )

    def _heat(self, frame: Pixels, sightings: list[Sighting]) -> np.ndarray:
        height, width = frame.shape[:2]
        heatmap = np.zeros((height, width), np.float32)
        for sighting in sightings:
            across, down = self._backend.spec.map_stride / sighting.factors
            heat = cv2.resize(sighting.maps[Channel.HEAT], None, fx=across, fy=down)
            covered = heatmap[: heat.shape[0], : heat.shape[1]]
            np.maximum(covered, heat[:height, :width], out=covered)
        return heatmap


class LateDetector:
    """For examples that come from the frames. It counts nothing until `start` finds some."""

    def __init__(self, start: Callable[[Pixels], Detector | None], heatmap: bool) -> None:
        self._start, self._heatmap = start, heatmap
        self._detector: Detector | None = None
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
