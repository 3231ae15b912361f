"""Counting frame after frame."""

import math
import threading
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from numbers import Real
from time import monotonic

import numpy as np

from cac_edge.detection import Foresight, FrameCounter
from cac_edge.errors import InputError
from cac_edge.media.ahead import Ahead
from cac_edge.media.sources import Frame, Source
from cac_edge.pixels import Pixels
from cac_edge.runtime.device_frame import DeviceFrame
from cac_edge.tracking.tally import Tally
from cac_edge.tracking.tick import Tick
from cac_edge.zoom import Moment

LOOKS_AT_ONCE = 2
START_SECONDS = 0.25  # Every frame is counted for so long, to learn how the objects move.


def check_network_fps(rate: float | None) -> float | None:
    if rate is not None and not (isinstance(rate, Real) and 1 <= rate < math.inf):
        raise InputError(f"the network's rate must be 1 or more frames a second, not {rate!r}")
    return rate


class Stream:
    """An iterator of ticks, made by `Counter.stream`. It closes its source when it ends."""

    def __init__(
        self, source: Source, count: FrameCounter, tally: Tally, network_fps: float | None
    ) -> None:
        self._source = source
        self._pool = ThreadPoolExecutor(LOOKS_AT_ONCE, "cac-edge network")
        interval = 1 / network_fps if network_fps else -math.inf
        self._coming = Ahead(_planned(source, count, self._pool, interval), source.ahead)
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
    def decoder(self) -> str | None:
        """What decoded the latest frame: "cuda", "nvv4l2decoder", "software", "software, 8 threads"
        or "gstreamer". None for images and USB cameras."""
        return self._source.decoder.name

    @property
    def problems(self) -> list[str]:
        """Damage and outages that did not stop the stream."""
        return list(self._source.problems)

    def __iter__(self) -> "Stream":
        return self

    def __next__(self) -> Tick:
        try:
            with self._turn:
                return self._next()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Any thread or signal handler may call this, also during the wait for a frame."""
        self._source.close()
        if self._turn.acquire(blocking=False):  # Otherwise the reader will, at its next frame.
            try:
                self._coming.close()
                self._pool.shutdown(cancel_futures=True)
            finally:
                self._turn.release()

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _next(self) -> Tick:
        coming = self._coming.take()
        if coming is None or self._source.frames.closed:
            raise StopIteration
        (image, time, dropped, received), due, early = coming
        if self._index:  # The first frame tells how to look at the next.
            self._coming.refill()
        tick = (None if due else self.tally.carry(image, time)) or self._counted(image, time, early)
        self._index += 1
        age = None if received is None else monotonic() - received
        return replace(tick, index=self._index - 1, dropped=dropped, age=age)

    def _counted(self, image: Pixels, time: float, early: Foresight | None) -> Tick:
        self._first_size = self._first_size or image.size
        ratio = math.sqrt(image.size / self._first_size) if self._source.one_scene else 1
        result = self._count(image, Moment(time, ratio, self.tally.magnification), early)
        if result.has_points:
            return self.tally.update(image, result, time)
        ids = result.labels
        return Tick(0, time, image, result, ids, result, ids, {}, warnings=result.warnings)


def _planned(
    source: Source, count: FrameCounter, pool: Executor, interval: float
) -> Iterator[tuple[Frame, bool, Foresight | None]]:
    """Each frame, whether the network is to see it, and its look at it if that has begun."""
    due_at = -math.inf
    frame = next(source.frames, None)
    while frame:
        due, following = frame.time >= due_at or frame.time < START_SECONDS, None
        if not (due or source.live):  # The last frame completes the figures, so look for another.
            if not source.ahead and isinstance(frame.pixels, np.ndarray | DeviceFrame):
                frame = frame._replace(pixels=np.array(frame.pixels))  # Its buffer may be reused.
            try:
                following = next(source.frames, None)
            except Exception:
                yield frame, True, None
                raise
            due = following is None
        due_at = frame.time + interval - 0.1 / source.fps if due else due_at  # Times are rounded.
        early = None
        if due and source.ahead:
            with suppress(RuntimeError):  # Once the main thread has ended, pools take no work.
                early = count.foresee(frame.pixels, pool)
        yield frame, due, early
        frame = following or next(source.frames, None)
