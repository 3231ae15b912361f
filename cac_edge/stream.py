"""Counting frame after frame."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from cac_edge.media.sources import Source
from cac_edge.result import Result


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
    """An iterator of ticks, made by `Counter.stream`. It closes its source when it ends."""

    def __init__(self, source: Source, count: Callable[[np.ndarray, float], Result]) -> None:
        self._source = source
        self._count = count
        self._index = 0
        self._first_size = 0

    @property
    def length(self) -> int | None:
        """The number of frames that the source announces, if any."""
        return self._source.length

    @property
    def problems(self) -> list[str]:
        """Damage met so far that did not stop the stream."""
        return list(self._source.problems)

    def __iter__(self) -> "Stream":
        return self

    def __next__(self) -> Tick:
        try:
            image, time = next(self._source.frames)
            self._first_size = self._first_size or image.size
            # A source that changes its resolution still shows the same scene.
            result = self._count(image, math.sqrt(image.size / self._first_size))
        except BaseException:
            self.close()
            raise
        self._index += 1
        return Tick(self._index - 1, time, image, result)

    def close(self) -> None:
        self._source.close()

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
