"""One camera, counted on a thread of its own whether or not anyone is looking."""

import logging
import threading
import time
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from itertools import count, islice
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from cac_edge.counter import Counter
from cac_edge.errors import Error
from cac_edge.exemplars import Exemplars
from cac_edge.media.address import Address
from cac_edge.media.sources import Frame, Source, open_source
from cac_edge.setup_file import CameraSetup, check_openable
from cac_edge.tracking.tick import Tick
from cac_edge.web.ledger import Standing
from cac_edge.web.pictures import preview
from cac_edge.web.running_totals import RunningTotals

if TYPE_CHECKING:
    from cac_edge.outputs.mqtt import Mqtt

log = logging.getLogger(__name__)

Health = Literal["connecting", "live", "playing", "ended", "reconnecting", "failed"]
RETRY_SECONDS = 2
RATE_SECONDS = 3
STOP_SECONDS = 3


@dataclass(frozen=True, eq=False)
class Shot:
    """The newest frame, which is all that browsers are ever given."""

    serial: int
    frame: np.ndarray
    tick: Tick | None

    @cached_property
    def picture(self) -> str:
        return preview(self.frame)


@dataclass(frozen=True, eq=False)
class _Orders:
    setup: CameraSetup
    exemplars: list[Exemplars]
    resets: int = 0


class Watch:
    """A file's totals are those of one pass with one set-up, so any change plays it again."""

    def __init__(
        self,
        place: Path | Address,
        setup: CameraSetup,
        exemplars: list[Exemplars],
        standing: Standing,
        counter: Counter,
        mqtt: "Mqtt | None",
    ) -> None:
        self.name, self.place, self._counter, self._mqtt = setup.name, place, counter, mqtt
        self._orders = self._obeyed = _Orders(setup, exemplars)
        self._totals = RunningTotals(setup, standing.targets)
        self.standing = standing._replace(targets=self._totals.figures)
        self.shot: Shot | None = None
        self._source: Source | None = None
        self._is_file = isinstance(place, Path)
        self._failure: str | None = None
        self._shown_at: deque[float] = deque(maxlen=100)
        self._serials = count(time.time_ns() // 10**6)  # A page may outlive the server.
        self._changed, self._stopped = threading.Condition(), False
        self._thread = threading.Thread(target=self._run, name="cac-edge camera", daemon=True)
        self._thread.start()

    @property
    def health(self) -> Health:
        source = self._source
        if self._failure:
            return "failed"
        if self.standing.ended:
            return "ended"
        if source is None:
            return "playing" if self._is_file and self.shot else "connecting"
        return "playing" if not source.live else "live" if source.connected else "reconnecting"

    @property
    def problem(self) -> str | None:
        source = self._source
        troubled = source and source.problems and self.health != "live"
        return self._failure or (source.problems[-1] if source and troubled else None)

    @property
    def fps(self) -> float:
        now = time.monotonic()
        recent = [each for each in list(self._shown_at) if now - each < RATE_SECONDS]
        return (len(recent) - 1) / (now - recent[0]) if len(recent) > 1 else 0

    def configure(
        self, setup: CameraSetup, exemplars: list[Exemplars], reset: bool = False
    ) -> None:
        with self._changed:
            if reset or (setup, exemplars) != (self._orders.setup, self._orders.exemplars):
                self._orders = _Orders(setup, exemplars, self._orders.resets + reset)
                self._changed.notify_all()
        if self._source and self._source.live and not self._source.connected:
            self._source.close()  # No frame will come to wake the thread.

    def stop(self) -> None:
        with self._changed:
            self._stopped = True
            self._changed.notify_all()
        if source := self._source:
            source.close()

    def join(self) -> None:
        self._thread.join(STOP_SECONDS)

    def _run(self) -> None:
        while not self._stopped:
            try:
                self._obey()
                check_openable(self.place)
                with closing(open_source(self.place)) as source:
                    self._source, self._is_file = source, not source.live
                    (self._play if self._is_file else self._follow)(source)
            except Exception as error:  # One camera's trouble must leave the others running.
                cause = (
                    str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"
                )
                if cause != self._failure and not self._stopped:
                    log.error("%s: %s", self.name, cause)
                self._failure = cause
                self._wait(RETRY_SECONDS)
            self._source = None
        self._obey()

    def _obey(self) -> None:
        orders = self._orders
        if orders is self._obeyed:
            return
        if self._is_file or orders.resets != self._obeyed.resets:
            self._totals = RunningTotals(orders.setup, {})
        else:
            self._totals = self._totals.under(orders.setup)
        self._obeyed, self.standing = orders, Standing(self._totals.figures)
        if self._mqtt:
            self._mqtt.forget(self.name)

    def _follow(self, source: Source) -> None:
        while not (self._stopped or source.frames.closed):
            self._obey()
            self._count(source.frames, source.fps)
            if not self._interrupted():
                raise Error(f"{self.place} has ended")

    def _play(self, source: Source) -> None:
        if self.standing.ended:
            self._show(next(source.frames).image, None)
        else:
            rest = islice(source.frames, self.standing.frames, None)
            self._count(self._paced(rest), source.fps)
            if self._interrupted():
                return
            if not self._obeyed.exemplars and source.length != 1:  # Round again, to be drawn on.
                self._wait(1 / source.fps)
                return
            self.standing = self.standing._replace(ended=True)
        source.close()
        self._wait(None)

    def _count(self, frames: Iterator[Frame], fps: float) -> None:
        """Until the frames end or there are new orders."""

        def until_interrupted() -> Generator[Frame, None, None]:
            while not self._interrupted() and (frame := next(frames, None)):
                yield frame

        orders, part = self._obeyed, Source(until_interrupted(), None, fps)
        part.one_scene = True
        if not orders.exemplars:
            for frame in part.frames:
                self._show(frame.image, None)
            return
        threshold, totals = orders.setup.threshold, self._totals
        for tick in self._counter.stream(
            part, orders.exemplars, threshold=threshold, tally=totals.tally
        ):
            tick = totals.add(tick)
            self.standing = Standing(tick.targets, (self.standing.frames + 1) * self._is_file)
            self._show(tick.frame, tick)
            if self._mqtt:
                self._mqtt.publish(self.name, tick)

    def _paced(self, frames: Iterator[Frame]) -> Iterator[Frame]:
        """No faster than the recording."""
        due, last = time.monotonic(), None
        for frame in frames:
            due = max(due + (0 if last is None else frame.time - last), time.monotonic() - 0.2)
            last = frame.time
            self._wait(due - time.monotonic())
            yield frame

    def _show(self, frame: np.ndarray, tick: Tick | None) -> None:
        self.shot, self._failure = Shot(next(self._serials), frame, tick), None
        self._shown_at.append(time.monotonic())

    def _interrupted(self) -> bool:
        return self._stopped or self._orders is not self._obeyed

    def _wait(self, seconds: float | None) -> None:
        with self._changed:
            self._changed.wait_for(self._interrupted, seconds)
