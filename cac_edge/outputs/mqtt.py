"""Counts and crossings, published to an MQTT broker."""

import json
import logging
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from cac_edge.errors import OutputError
from cac_edge.media.address import Address
from cac_edge.outputs.mqtt_address import Broker
from cac_edge.outputs.mqtt_link import Link, Message
from cac_edge.outputs.records import described
from cac_edge.tracking.regions import Crossings
from cac_edge.tracking.tick import Tick

log = logging.getLogger(__name__)

VERSION = 1
COUNTS_SECONDS = 0.2  # The least time between two messages with one camera's counts.
MOST_WAITING = 10_000
FILES = "files"


@dataclass
class _Camera:
    figures: dict[str, object] = field(default_factory=dict)
    crossings: dict[tuple[str, str], Crossings] = field(default_factory=dict)
    counts: Message | None = None
    unsent: bool = False
    due: float = 0.0


class Mqtt:
    """Publishes in the background. Any thread may call any method, and only `close` waits.

    Args:
        url: mqtt://[USER:PASSWORD@]HOST[:PORT][/PREFIX], or mqtts:// for TLS.
    """

    def __init__(self, url: str) -> None:
        self._broker = Broker.parse(url)
        self._lock = threading.Lock()
        self._cameras: dict[str, _Camera] = {}
        self._waiting = deque[Message](maxlen=MOST_WAITING)
        self._overflowed = False
        self._link = Link(self._broker, self._collect)

    @property
    def prefix(self) -> str:
        """What every topic starts with."""
        return self._broker.prefix

    @property
    def connected(self) -> bool:
        return self._link.connected

    @property
    def problem(self) -> str | None:
        """Why the broker is out of reach, if it is. It holds no secret."""
        return self._link.problem

    @property
    def refused(self) -> bool:
        """Whether the problem is the login or the certificate."""
        return self._link.refused

    def publish(self, camera: str, tick: Tick, source: str | None = None) -> None:
        """A camera's first tick is its baseline: only crossings after it are events."""
        figures = _figures(tick)
        heading = {"version": VERSION, "camera": camera} | ({"source": source} if source else {})
        heading |= {"timestamp": round(time.time(), 3), "time": float(tick.time)}
        crossings = {
            (line, target): ways
            for target, each in tick.targets.items()
            for line, ways in each.lines.items()
        }
        with self._lock:
            known = self._cameras.setdefault(camera, _Camera())
            if figures == known.figures:
                return
            for (line, target), ways in crossings.items():
                for step in _steps(known.crossings.get((line, target), ways), ways):
                    event = json.dumps(heading | {"line": line, "target": target} | step)
                    self._queue(
                        Message(self._broker.topic(camera, "crossings", line), event, False)
                    )
            topic = self._broker.topic(camera, "counts")
            known.counts = Message(topic, json.dumps(heading | figures), retain=True)
            known.figures, known.crossings, known.unsent = figures, crossings, True

    def forget(self, camera: str) -> None:
        """Make the camera's next tick a baseline: its totals were reset or restored, or it left."""
        with self._lock:
            known = self._cameras.pop(camera, None)
            if known and known.counts and known.unsent:
                self._queue(known.counts)

    def close(self) -> None:
        """Send what is waiting and go offline. A broker that is away gets three seconds."""
        self._link.close()

    def __enter__(self) -> "Mqtt":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _queue(self, message: Message) -> None:
        if len(self._waiting) == self._waiting.maxlen and not self._overflowed:
            self._overflowed = True
            log.warning("%s is behind, so the oldest messages are being dropped", self._broker)
        self._waiting.append(message)

    def _collect(self, everything: bool) -> list[Message]:
        now = time.monotonic()
        with self._lock:
            messages, self._overflowed = list(self._waiting), False
            self._waiting.clear()
            for known in self._cameras.values():
                if known.counts and (everything or (known.unsent and now >= known.due)):
                    messages.append(known.counts)
                    known.unsent, known.due = False, now + COUNTS_SECONDS
        return messages


class MqttSink:
    """For one source after another. Files share a name, lest an archive fill the broker."""

    def __init__(self, mqtt: Mqtt) -> None:
        self._mqtt = mqtt
        self._names: dict[Address, str] = {}
        self._camera = FILES

    def start(self, source: Path | Address, fps: float) -> None:
        self._source = str(source)
        self._camera = self._name(source) if isinstance(source, Address) else FILES
        self._mqtt.forget(self._camera)

    def write(self, tick: Tick) -> None:
        self._mqtt.publish(self._camera, tick, self._source)

    def close(self) -> None:
        self._mqtt.close()

    def _name(self, address: Address) -> str:
        taken = address.stem in (FILES, *self._names.values())
        name = f"{address.stem}_{len(self._names) + 1}" if taken else address.stem
        return self._names.setdefault(address, name)


@contextmanager
def publishing(url: str) -> Iterator[MqttSink]:
    """A job whose login or certificate was still refused at its end has failed."""
    with Mqtt(url) as mqtt:
        yield MqttSink(mqtt)
    if mqtt.refused:
        raise OutputError(f"the counts were not published: {mqtt.problem}")


def _figures(tick: Tick) -> dict[str, object]:
    figures: dict[str, object] = {"count": tick.count, "counts": dict(tick.steady.counts)}
    if tick.result.has_points:
        targets = {name: described(each) for name, each in tick.targets.items()}
        figures |= described(tick.overall)
        figures |= {"targets": targets, "registered": bool(tick.registered)}
    return figures


def _steps(before: Crossings, now: Crossings) -> list[dict[str, object]]:
    """One for each crossing, with the totals after it. A fall or a leap is no crossing."""
    forward, backward = now.forward - before.forward, now.backward - before.backward
    if min(forward, backward) < 0 or forward + backward > MOST_WAITING:
        return []
    totals = before._asdict()
    steps: list[dict[str, object]] = []
    for direction in ["forward"] * forward + ["backward"] * backward:
        totals[direction] += 1
        steps.append({"direction": direction, **totals})
    return steps
