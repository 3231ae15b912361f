"""Counting frame after frame."""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from cac_edge.media.sources import Source
from cac_edge.result import Result

# Takes a frame, its time, and its resolution against the first frame's.
FrameCounter = Callable[[np.ndarray, float, float], Result]


@dataclass(frozen=True, eq=False)
class Tick:
    """One counted frame."""

    index: int
    time: float
    """Seconds since the first frame."""
    frame: np.ndarray = field(repr=False)
    result: Result

    @property
    def count(self) -> int:
        """Objects in view now."""
        return self.result.count


class Stream:
    """An iterator of ticks, made by `Counter.stream`. It closes its file when it ends."""

    def __init__(self, source: Source, count: FrameCounter) -> None:
        self._source = source
        self._count = count
        self._reading = threading.Lock()
        self._index = 0
        self._first_size = 0

    @property
    def length(self) -> int | None:
        """The number of frames that the source announces, if any."""
        return self._source.length

    @property
    def fps(self) -> float:
        """The source's nominal frame rate. Each tick has its exact time."""
        return self._source.fps

    @property
    def problems(self) -> list[str]:
        """Damage met so far that did not stop the stream."""
        return list(self._source.problems)

    def __iter__(self) -> "Stream":
        return self

    def __next__(self) -> Tick:
        try:
            with self._reading:
                image, time = next(self._source.frames)
            self._first_size = self._first_size or image.size
            ratio = math.sqrt(image.size / self._first_size) if self._source.one_scene else 1
            result = self._count(image, time, ratio)
        except BaseException:
            self.close()
            raise
        self._index += 1
        return Tick(self._index - 1, time, image, result)

    def close(self) -> None:
        """Any thread may call this; it waits for a frame that is being read."""
        with self._reading:
            self._source.close()

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
