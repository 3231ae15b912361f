"""The object that applications hold."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from numbers import Real
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from cac_edge.boxes import check_boxes, check_points, is_empty, written
from cac_edge.clicks import box_at
from cac_edge.correction import corrected
from cac_edge.decoding import Settings
from cac_edge.detection import Detector, FrameCounter, LateDetector
from cac_edge.discovery import discover
from cac_edge.embedding import Embedder, Target
from cac_edge.errors import InputError
from cac_edge.exemplars import DEFAULT_NAME, Exemplars, check_number
from cac_edge.files import PathLike
from cac_edge.ignoring import IgnoredArea, Polygons
from cac_edge.key_map import KeyMaps
from cac_edge.large_detection import LargeDetector
from cac_edge.media.images import ImageLike, as_frame, as_pixels
from cac_edge.media.sources import DEFAULT_FPS, SourceLike, open_source
from cac_edge.model_file import Method, Model
from cac_edge.pixels import Pixels
from cac_edge.result import Result
from cac_edge.runtime.selection import BackendFactory, open_alike, open_backend
from cac_edge.stream import Stream, check_network_fps
from cac_edge.teaching.taught_detection import TaughtDetector, Teaching
from cac_edge.teaching.teacher import Teacher
from cac_edge.tracking.regions import Line, Zone
from cac_edge.tracking.tally import Tally
from cac_edge.tracking.tick import NO_POINTS
from cac_edge.whole_frame import WholeFrameCounter
from cac_edge.zoom import Moment

Targets = Exemplars | Sequence[Exemplars]


class Counter:
    """Counts objects that look like a few examples. One counter may be shared between threads.

    Images are paths, encoded bytes, PIL images, grey uint8 arrays, or uint8 BGR arrays as in
    OpenCV, on the host or on the GPU. Boxes are (x1, y1, x2, y2) in pixels.

    Args:
        model: "edge", "edge-large", "gmn", "gcnet", or the path of a model file.
        backend: "auto" for the fastest that can run, or "tensorrt", "torch", "torch-tensorrt",
            "onnxruntime", "onnxruntime-int8" or "openvino".
    """

    def __init__(
        self, model: PathLike | Model = "edge", backend: str | BackendFactory = "auto"
    ) -> None:
        loaded = model if isinstance(model, Model) else Model.load(model)
        self._backend = open_backend(backend, loaded)
        self._embedder = Embedder(loaded)
        self._key_maps = KeyMaps(self._backend) if loaded.spec.key_channels else None
        self._embedded: WeakKeyDictionary[Exemplars, Target] = WeakKeyDictionary()
        self._embedding_lock = threading.Lock()
        self._teacher = Teacher(loaded, partial(open_alike, backend, self._backend))

    @property
    def backend(self) -> str:
        """The name of the backend in use."""
        return self._backend.name

    @property
    def description(self) -> str:
        """The backend's version, precision and device, for reports."""
        return self._backend.description

    @property
    def precision(self) -> str:
        """That of the network's convolutions: "FP32", "FP16", "bf16" or "INT8"."""
        return self._backend.precision

    @property
    def finds_points(self) -> bool:
        """False for a model such as GCNet, which takes no examples and gives only a count."""
        return self._backend.spec.finds_points

    def warmup(self) -> None:
        """Do now what the first count would: on TensorRT, build or load the engine."""
        self._backend.prepare()

    def embed(
        self,
        image: ImageLike,
        boxes: ArrayLike | None = None,
        name: str = DEFAULT_NAME,
        *,
        negatives: ArrayLike | None = None,
        points: ArrayLike | None = None,
    ) -> Exemplars:
        """Learn a target from a few examples; three is a good number.

        Args:
            boxes: Tight boxes round the examples.
            negatives: Boxes round things that must not be counted.
            points: Clicks on examples, as (x, y), beside the boxes or in their place. The model
                finds a box for each.
        """
        self._check_asked(examples=True)
        frame = as_frame(image)
        size = frame.shape[1::-1]
        if len(clicks := check_points(points, *size)):
            drawn = [] if is_empty(boxes) else [*check_boxes(boxes, *size)]
            check_number(len(drawn) + len(clicks))
            boxes = drawn + self._boxes_at(frame, clicks)
        exemplars = Exemplars.cut(frame, boxes, name, negatives)
        self._targets([exemplars])
        return exemplars

    def correct(
        self,
        exemplars: Exemplars,
        image: ImageLike,
        *,
        add: ArrayLike | None = None,
        remove: ArrayLike | None = None,
    ) -> Exemplars:
        """New exemplars that also hold a person's corrections of the count in this image.

        In this image they are certain, and the latest at a place wins. In other images they are
        further examples and negatives.

        Args:
            add: Points (x, y) on objects that were missed.
            remove: Points on things that were counted and must not be.
        """
        self._check_asked(examples=True)
        if not isinstance(exemplars, Exemplars):
            raise InputError("correct takes one target, from Counter.embed or Exemplars.load")
        frame = as_frame(image)
        added, removed = (check_points(each, *frame.shape[1::-1]) for each in (add, remove))
        check_number(len(exemplars.drawn), len(removed), len(added))

        def box_round(point: np.ndarray) -> np.ndarray | None:
            with self._proposer() as counter:
                return box_at(counter._backend, frame, point)

        result = self.count(frame, exemplars, method="peaks")
        exemplars = corrected(exemplars, frame, result, added, removed, box_round)
        self._targets([exemplars])
        return exemplars

    def discover(self, image: ImageLike) -> Exemplars | None:
        """The examples that `count` uses when it is given none, or None if nothing repeats."""
        self._check_asked(examples=True)
        with self._proposer() as counter:
            return discover(counter._backend, counter._embedder, as_pixels(image))

    def count(
        self,
        image: ImageLike,
        exemplars: Targets | None = None,
        *,
        boxes: ArrayLike | None = None,
        threshold: float | None = None,
        method: Method | None = None,
        heatmap: bool = False,
        ignore: Polygons | None = None,
    ) -> Result:
        """Count in one image.

        Args:
            exemplars: One target or a list of them, from this image or another.
            boxes: Examples in this image, in place of `exemplars`. With neither, whatever repeats
                is counted.
            threshold: The score, between 0 and 1, that an object must pass; raising it counts
                fewer. The model has a default.
            method: "peaks" counts the points; "integral" sums a density map instead. The model
                has a default.
            heatmap: Whether to fill in `Result.heatmap`.
            ignore: Polygons of (x, y) corners. An object whose centre is in one is not counted.
        """
        settings = Settings(threshold, method, heatmap, IgnoredArea.of(ignore))
        count = self._counting(exemplars, boxes, settings, refresh=0)
        return count(as_pixels(image), Moment())

    def stream(
        self,
        source: SourceLike,
        exemplars: Targets | None = None,
        *,
        boxes: ArrayLike | None = None,
        threshold: float | None = None,
        method: Method | None = None,
        heatmap: bool = False,
        ignore: Polygons | None = None,
        fps: float = DEFAULT_FPS,
        refresh: float = 1.0,
        lines: Sequence[Line] = (),
        zones: Sequence[Zone] = (),
        tally: Tally | None = None,
        network_fps: float | None = None,
        teach: bool = True,
    ) -> Stream:
        """Count through a video file, a camera, a URL, a folder of frames or any images.

        The arguments are those of `count`, with `boxes` and `ignore` on the first frame. `fps`
        gives times to frames that have none of their own. GCNet finds its examples anew every
        `refresh` seconds, and when the scene changes; 0 finds them in every frame. A `tally`
        carries on from earlier streams, to join the clips of one flight. With `network_fps`, the
        network sees only so many frames of each second, and objects are carried along in between.
        Unless `teach` is false, `edge-large` judges a few frames and `edge` learns from it.
        """
        settings = Settings(threshold, method, heatmap, IgnoredArea.of(ignore))
        if not (isinstance(refresh, Real) and refresh >= 0):
            raise InputError(f"refresh must be 0 or more seconds, not {refresh!r}")
        check_network_fps(network_fps)
        if not self.finds_points and (lines or zones or tally or network_fps):
            raise InputError(NO_POINTS)
        if tally is not None and (lines or zones or not isinstance(tally, Tally)):
            raise InputError("tally must be a cac_edge.Tally, which has its own lines and zones")
        tally = tally or Tally(lines, zones)
        count = self._counting(exemplars, boxes, settings, refresh)
        opened = open_source(source, fps)  # Only now, so that bad examples open no camera.
        if teach and opened.length != 1 and method != "integral" and self._teacher.knows_student():
            teaching = Teaching(self._teacher, self._embedder, tally, opened.live)
            count = self._counting(exemplars, boxes, settings, refresh, teaching)
        return Stream(opened, count, tally, network_fps)

    def close(self) -> None:
        """Free the backend's memory. Counting afterwards is an error."""
        self._teacher.close()
        self._backend.close()

    def __enter__(self) -> "Counter":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _counting(
        self,
        exemplars: Targets | None,
        boxes: ArrayLike | None,
        settings: Settings,
        refresh: float,
        teaching: Teaching | None = None,
    ) -> FrameCounter:
        """What counts one photo, or the frames of one stream."""
        if not self.finds_points:
            given = exemplars is not None or boxes is not None
            self._check_asked(given, settings.threshold, settings.method)
            return WholeFrameCounter(self._backend, self._embedder, refresh, settings)

        def detector(wanted: list[Exemplars]) -> FrameCounter:
            targets = self._targets(wanted)
            if teaching:
                return TaughtDetector(self._backend, wanted, targets, settings, teaching)
            if self._key_maps:
                return LargeDetector(self._key_maps, targets, settings)
            return Detector(self._backend, targets, settings)

        if exemplars is not None:
            return detector(_listed(exemplars, boxes))

        def start(frame: Pixels) -> FrameCounter | None:
            nonlocal settings
            settings = replace(settings, ignored=settings.ignored.placed(frame))
            if boxes is not None:
                return detector([Exemplars.cut(frame, boxes)])
            if settings.ignored.zones:  # What repeats there is not what is wanted.
                frame = settings.ignored.cleared(np.asarray(frame), self._backend.spec.pad_value)
            found = self.discover(frame)
            return detector([found]) if found else None

        return LateDetector(start, settings.heatmap)

    @contextmanager
    def _proposer(self) -> Iterator["Counter"]:
        """A counter whose model finds objects without examples: this one, or the default."""
        if self._backend.spec.proposes:
            yield self
        else:
            with Counter(backend="onnxruntime") as default:
                yield default

    def _boxes_at(self, frame: np.ndarray, points: np.ndarray) -> list[np.ndarray]:
        boxes = []
        with self._proposer() as counter:
            for point in points:
                if (box := box_at(counter._backend, frame, point)) is None:
                    raise InputError(
                        f"no object was found at {written(point)}; click its middle, or give a box"
                    )
                boxes.append(box)
        return boxes

    def _check_asked(
        self, examples: bool, threshold: float | None = None, method: Method | None = None
    ) -> None:
        if not self.finds_points and (examples or threshold is not None or method == "peaks"):
            raise InputError(
                f"the model {self._backend.spec.name} counts whatever repeats and finds no points, "
                "so it takes no examples, threshold or method 'peaks'; edge and gmn do"
            )

    def _targets(self, wanted: list[Exemplars]) -> list[Target]:
        with self._embedding_lock:
            for exemplars in wanted:
                if exemplars not in self._embedded:
                    self._embedded[exemplars] = self._embedder(exemplars)
            return [self._embedded[exemplars] for exemplars in wanted]


def _listed(exemplars: Targets, boxes: ArrayLike | None) -> list[Exemplars]:
    if boxes is not None:
        raise InputError("say what to count with either exemplars or boxes, not both")
    listed = list(exemplars) if isinstance(exemplars, Sequence) else [exemplars]
    if not listed or not all(isinstance(each, Exemplars) for each in listed):
        raise InputError(
            "exemplars must come from Counter.embed or Exemplars.load; pass boxes as boxes=[...]"
        )
    if len({each.name for each in listed}) < len(listed):
        raise InputError("two targets share a name; name them apart, or join them with a + b")
    return listed
