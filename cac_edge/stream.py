"""Counting frame after frame."""

import math
import threading
from collections.abc import Callable
from dataclasses import replace
from time import monotonic

import numpy as np

from cac_edge.media.sources import Source
from cac_edge.result import Result
from cac_edge.tracking.tally import Tally
from cac_edge.tracking.tick import Tick
from cac_edge.zoom import Moment

FrameCounter = Callable[[np.ndarray, Moment], Result]


class Stream:
    """An iterator of ticks, made by `Counter.stream`. It closes its source when it ends."""

    def __init__(self, source: Source, count: FrameCounter, tally: Tally) -> None:
        self._source = source
        self._count = count
        self.tally = tally
        self._turn = threading.Lock()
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
    def connected(self) -> bool:
        """False while a live source is being reconnected."""
        return self._source.connected

    @property
    def problems(self) -> list[str]:
        """Damage and outages that did not stop the stream."""
        return list(self._source.problems)

    def __iter__(self) -> "Stream":
        return self

    def __next__(self) -> Tick:
        try:
            with self._turn:
                return self._tick()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Any thread may call this, also while another waits for a frame."""
        self._source.close()

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _tick(self) -> Tick:
        frame = next(self._source.frames)
        image, time = frame.image, frame.time
        self._first_size = self._first_size or image.size
        ratio = math.sqrt(image.size / self._first_size) if self._source.one_scene else 1
        result = self._count(image, Moment(time, ratio, self.tally.magnification))
        if result.has_points:
            tick = self.tally.update(image, result, time)
        else:
            tick = Tick(0, time, image, result, result.labels, result, result.labels, {})
        self._index += 1
        age = None if frame.received is None else monotonic() - frame.received
        return replace(tick, index=self._index - 1, dropped=frame.dropped, age=age)
