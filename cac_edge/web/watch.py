"""One camera, counted on a thread of its own whether or not anyone is looking."""

import hashlib
import logging
import threading
import time
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Literal

import cac_edge
from cac_edge.counter import Counter
from cac_edge.errors import Error
from cac_edge.exemplars import Exemplars
from cac_edge.media.address import Address
from cac_edge.media.sources import Frame, Source, open_source
from cac_edge.outputs.mqtt import Mqtt
from cac_edge.pixels import Pixels
from cac_edge.result import Result
from cac_edge.setup_file import CameraSetup, check_openable
from cac_edge.tracking.tick import Tick
from cac_edge.web.ledger import Standing
from cac_edge.web.pictures import preview
from cac_edge.web.running_totals import RunningTotals

log = logging.getLogger(__name__)

Health = Literal["connecting", "live", "playing", "ended", "reconnecting", "failed"]
RETRY_SECONDS = 2
RATE_SECONDS = 3
STOP_SECONDS = 3
WARNING_SECONDS = 5  # A warning outlasts its frame by so long, so that a person can read it.


@dataclass(frozen=True, eq=False)
class Shot:
    """The newest frame, which is all that browsers are ever given."""

    serial: int
    frame: Pixels
    tick: Tick | None
    warnings: tuple[str, ...] = ()  # Of this frame and of those just before.

    @property
    def size(self) -> tuple[int, int]:
        return self.frame.shape[1], self.frame.shape[0]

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
        model: str,
        network_fps: float | None,
        teach: bool,
        mqtt: Mqtt | None,
    ) -> None:
        self.name, self.place, self._counter, self._mqtt = setup.name, place, counter, mqtt
        self._model, self._network_fps, self._teach = model, network_fps, teach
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
        if self.standing.finished:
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
            if not reset and (setup, exemplars) == (self._orders.setup, self._orders.exemplars):
                return
            self._orders = _Orders(setup, exemplars, self._orders.resets + reset)
            self._changed.notify_all()
        if (source := self._source) and source.live and not source.connected:
            source.close()  # No frame will come to wake the thread.

    def stop(self) -> None:
        with self._changed:
            self._stopped = True
            self._changed.notify_all()
        if source := self._source:
            source.close()

    def join(self) -> None:
        self._thread.join(STOP_SECONDS)

    def _run(self) -> None:
        self._announce()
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
        before, self._obeyed = self._obeyed, self._orders
        if self._obeyed is before:
            return
        if self._is_file or self._obeyed.resets != before.resets:
            self._start_over()
        else:
            self._carry_on(self._totals.under(self._obeyed.setup))

    def _start_over(self) -> None:
        self._carry_on(RunningTotals(self._obeyed.setup, {}))

    def _carry_on(self, totals: RunningTotals) -> None:
        self._totals, self.standing = (
            totals,
            Standing(totals.figures, "" if self._is_file else None),
        )
        self._announce()

    def _announce(self) -> None:
        """Figures that no frame brought, and so no crossing."""
        if self._mqtt:
            targets = self.standing.targets
            seen = Result.empty({name: each.count for name, each in targets.items()}, None, True)
            setup, none = self._obeyed.setup, seen.labels
            tick = Tick(
                0, 0, none, seen, none, seen, none, targets, True, setup.lines + setup.zones
            )
            self._mqtt.forget(self.name)
            self._mqtt.publish(self.name, tick)

    def _follow(self, source: Source) -> None:
        if self.standing.finished is not None:  # The camera used to be a file.
            self._start_over()
        while not (self._stopped or source.frames.closed):
            self._obey()
            self._count(source.frames, source)
            if not self._interrupted():
                raise Error(f"{self.place} has ended")

    def _play(self, source: Source) -> None:
        basis = self._basis()
        if self.standing.finished == basis:
            self._show(next(source.frames).pixels, None)
        else:
            self._start_over()
            self._count(self._paced(source.frames), source)
            if self._interrupted():
                return
            if not self._obeyed.exemplars and source.length != 1:  # Round again, to be drawn on.
                self._wait(1 / source.fps)
                return
            self.standing = self.standing._replace(finished=basis)
        source.close()
        self._wait(None)

    def _basis(self) -> str:
        """Changes with whatever could change a file's totals."""
        orders, files = self._obeyed, (self.place, Path(self._model))
        stamps = [each.stat()[6::2] for each in files if isinstance(each, Path) and each.exists()]
        examples = (e for each in orders.exemplars for e in (*each.examples, *each.negatives))
        boxes = [(each.origin, each.box.tolist()) for each in examples]
        parts = (
            cac_edge.__version__,
            self._model,
            str(self.place),
            stamps,
            orders.setup,
            boxes,
            self._network_fps,
            self._teach,
        )
        return hashlib.sha256(repr(parts).encode(errors="replace")).hexdigest()

    def _count(self, frames: Iterator[Frame], source: Source) -> None:
        """Until the frames end or there are new orders."""

        def until_interrupted() -> Generator[Frame, None, None]:
            while not self._interrupted() and (frame := next(frames, None)):
                yield frame

        orders, part = self._obeyed, Source(until_interrupted(), source.length, source.fps)
        part.one_scene, part.live = True, not self._is_file
        if not orders.exemplars:
            for frame in part.frames:
                self._show(frame.pixels, None)
            return
        threshold, totals = orders.setup.threshold, self._totals
        shown_until: dict[str, float] = {}
        for tick in self._counter.stream(
            part,
            orders.exemplars,
            threshold=threshold,
            tally=totals.tally,
            network_fps=self._network_fps,
            teach=self._teach,
        ):
            tick = totals.add(tick)
            self.standing = self.standing._replace(targets=tick.targets)
            shown_until = {text: end for text, end in shown_until.items() if end > tick.time}
            shown_until |= dict.fromkeys(tick.warnings, tick.time + WARNING_SECONDS)
            self._show(tick.pixels, tick, tuple(shown_until))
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

    def _show(self, frame: Pixels, tick: Tick | None, warnings: tuple[str, ...] = ()) -> None:
        self.shot, self._failure = Shot(next(self._serials), frame, tick, warnings), None
        self._shown_at.append(time.monotonic())

    def _interrupted(self) -> bool:
        return self._stopped or self._orders is not self._obeyed

    def _wait(self, seconds: float | None) -> None:
        with self._changed:
            self._changed.wait_for(self._interrupted, seconds)
