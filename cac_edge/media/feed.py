"""What one connection to a file, a camera, a server or a pipeline gives."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from cac_edge.pixels import Pixels

log = logging.getLogger(__name__)

OPEN_SECONDS = 10.0  # Until the first frame: a camera may be slow to start or to send a key frame.
SILENCE_SECONDS = 3.0
MAX_PROBLEMS = 100


class Picture(NamedTuple):
    convert: Callable[[], Pixels]  # Put off, since most frames of a live source may be dropped.
    time: float | None  # Seconds. A file's start at 0 and rise; a live source's are its own.


@dataclass(frozen=True)
class Feed:
    pictures: Iterator[Picture]
    """Ends when the source has ended for good, and raises `Lost` when it breaks."""
    live: bool
    fps: float
    length: int | None = None


class Lost(Exception):
    """A connection failed. The message is the cause, and holds no secret."""


class Problems(list[str]):
    """The latest troubles that did not stop a source."""

    def report(self, problem: str) -> None:
        self.append(problem)
        del self[:-MAX_PROBLEMS]
        log.warning("%s", problem)


@dataclass
class DecoderUse:
    """How a source is decoded. It outlasts a connection."""

    name: str | None = None
    hardware_refused: bool = False  # It gave no frame, so a new connection need not wait for it.


@dataclass(frozen=True)
class Request:
    """What a connection needs to know of its reader."""

    fps: float  # For sources that declare none.
    problems: Problems
    cancelled: Callable[[], bool]
    decoder: DecoderUse = field(default_factory=DecoderUse)
