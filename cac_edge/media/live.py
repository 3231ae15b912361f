"""Reading an address on a thread: the newest frame, and reconnection."""

import logging
import threading
import time
import weakref
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager
from importlib import import_module
from typing import NamedTuple

from cac_edge.errors import InputError
from cac_edge.media.address import Address
from cac_edge.media.feed import OPEN_SECONDS, DecoderUse, Feed, Lost, Problems, Request
from cac_edge.media.redaction import scrub
from cac_edge.media.sources import Frame, Source
from cac_edge.pixels import Pixels

log = logging.getLogger(__name__)

Connect = Callable[[Address, Request], AbstractContextManager[Feed]]

MODULES = {"camera": "camera", "url": "network", "pipeline": "gstreamer"}
FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 0.1, 1.6
STEADY_SECONDS = 5.0  # A connection that lasted this long starts the back-off afresh.
STALE_SECONDS = 0.4  # An older frame is dropped, and the next one awaited.
JUMP_SECONDS = 2.0  # A timestamp this far ahead of the wall clock's step is not believed.
MIN_STEP_SECONDS = 0.001
WAKE_SECONDS = 0.1  # Windows cannot interrupt a wait.
# How long `close` waits. A device must be free before it is opened again; a socket need not be.
RELEASE_SECONDS = {"camera": 3.0, "url": 0.3, "pipeline": 3.0}


class AddressSource(Source):
    """A camera, a stream or a pipeline. One that turns out to be a file drops nothing."""

    one_scene = True

    def __init__(self, address: Address, fps: float) -> None:
        connect = import_module(f"cac_edge.media.{MODULES[address.kind]}").connect
        self._reader = reader = _Reader(address, connect, fps)
        super().__init__(reader.frames(), None, fps, reader.problems)
        self.decoder = reader.decoder
        # The thread knows only the reader, so frames that nobody holds are collected.
        self._stop = weakref.finalize(self.frames, reader.stop)
        try:
            self.live, self.fps, self.length = reader.start()
        except BaseException:
            self.close()
            raise

    @property
    def connected(self) -> bool:
        return self._reader.connected and super().connected

    def close(self) -> None:
        self._stop()
        super().close()


class _Arrival(NamedTuple):
    convert: Callable[[], Pixels]
    time: float
    received: float
    number: int


class _Clock:
    """Follows a stream's timestamps, and the wall clock wherever they break off."""

    def __init__(self) -> None:
        self._time = 0.0
        self._stamp: float | None = None
        self._received: float | None = None

    def interrupt(self) -> None:
        self._stamp = None

    def update(self, stamp: float | None, received: float) -> float:
        if self._received is not None:
            waited = received - self._received
            step = stamp - self._stamp if stamp is not None and self._stamp is not None else 0
            self._time += max(
                step if 0 < step < waited + JUMP_SECONDS else waited, MIN_STEP_SECONDS
            )
        self._stamp, self._received = stamp, received
        return self._time


class _Reader:
    """Only its thread touches the connection: closing one under a blocked read crashes FFmpeg."""

    def __init__(self, address: Address, connect: Connect, fps: float) -> None:
        self.problems, self.decoder = Problems(), DecoderUse()
        self.connected = False
        self._address, self._connect = address, connect
        self._request = Request(fps, self.problems, lambda: self._stopped, self.decoder)
        self._thread = threading.Thread(target=self._run, name="cac-edge source", daemon=True)
        self._clock = _Clock()
        self._count = 0
        self._changed = threading.Condition()  # Guards all below.
        self._opened: tuple[bool, float, int | None] | None = None
        self._live = self._stopped = self._ended = False
        self._newest: _Arrival | None = None
        self._failure: str | None = None

    def start(self) -> tuple[bool, float, int | None]:
        """Waits for the first frame. Gives whether the source is live, its rate and its length."""
        self._thread.start()
        deadline = time.monotonic() + OPEN_SECONDS
        with self._changed:
            while not (self._opened or self._ended) and time.monotonic() < deadline:
                self._changed.wait(WAKE_SECONDS)
            if self._opened:
                return self._opened
        cause = "it gave no frame" + (
            "" if self._ended else f" in {OPEN_SECONDS:.0f} s (timed out)"
        )
        raise InputError(self._failure or f"cannot read {self._address}: {cause}")

    def stop(self) -> None:
        with self._changed:
            self._stopped, self._newest = True, None
            self._changed.notify_all()
        if self._thread.is_alive() and self._thread is not threading.current_thread():
            self._thread.join(RELEASE_SECONDS[self._address.kind])

    def frames(self) -> Generator[Frame, None, None]:
        """Time and drops count from the first frame taken: the consumer may be slow to start."""
        taken, origin, first = 0, 0.0, 0
        while arrival := self._take():
            if not taken:
                origin, first = arrival.time, arrival.number
            received = arrival.received if self._live else None
            dropped = arrival.number - first - taken
            taken += 1
            yield Frame(arrival.convert(), round(arrival.time - origin, 6), dropped, received)
        if self._failure and not self._stopped:
            raise InputError(self._failure)

    def _take(self) -> _Arrival | None:
        with self._changed:
            while not self._stopped:
                arrival, self._newest = self._newest, None
                self._changed.notify_all()
                if self._ended or (arrival and not self._is_stale(arrival)):
                    return arrival
                self._changed.wait(WAKE_SECONDS)
            return None

    def _is_stale(self, arrival: _Arrival) -> bool:
        return self._live and time.monotonic() - arrival.received > STALE_SECONDS

    def _run(self) -> None:
        delay = FIRST_RETRY_SECONDS
        while not self._stopped:
            began, cause = time.monotonic(), self._read_connection()
            was_connected, self.connected = self.connected, False
            if cause is None or self._stopped:
                break
            if not self._live:  # It never opened, or it is a file, which must not start again.
                named = str(self._address) in cause
                self._failure = cause if named else f"cannot read {self._address}: {cause}"
                break
            if was_connected:
                self.problems.report(f"lost {self._address}: {cause}; reconnecting")
                if time.monotonic() - began > STEADY_SECONDS:
                    delay = FIRST_RETRY_SECONDS
            else:
                log.debug("cannot reconnect to %s: %s", self._address, cause)
            with self._changed:
                self._changed.wait_for(lambda: self._stopped, delay)
            delay = min(2 * delay, LAST_RETRY_SECONDS)
        with self._changed:
            self._ended = True
            self._changed.notify_all()

    def _read_connection(self) -> str | None:
        """Gives the cause of a failure as text, since an exception may hold on to secrets."""
        self._clock.interrupt()
        try:
            with self._connect(self._address, self._request) as feed:
                if self._live and not feed.live:  # Such as a server's "no signal" picture.
                    raise Lost("it sent a file in place of the stream")
                for convert, stamp in feed.pictures:
                    now = time.monotonic()
                    seconds = self._clock.update(stamp, now) if feed.live else stamp or 0.0
                    self._offer(_Arrival(convert, seconds, now, self._count), feed)
                    self._count += 1
                    if self._stopped:
                        break
        except (Lost, InputError) as error:
            return str(error)
        except Exception as error:  # Nothing else would tell the consumer.
            return scrub(f"{type(error).__name__}: {error}", self._address.text)
        return None

    def _offer(self, arrival: _Arrival, feed: Feed) -> None:
        if self._opened and not self.connected:
            log.info("%s is back", self._address)
        with self._changed:
            self._changed.wait_for(lambda: feed.live or not self._newest or self._stopped)
            self._opened = self._opened or (feed.live, feed.fps, feed.length)
            self._live, self._newest, self.connected = feed.live, arrival, True
            self._changed.notify_all()
