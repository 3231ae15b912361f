"""One file's ticks without their frames: enough for every record and summary."""

import base64
import json
import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from cac_edge.errors import InputError
from cac_edge.result import Result
from cac_edge.tracking.regions import Crossings, Line, Zone
from cac_edge.tracking.tally import Tally
from cac_edge.tracking.tick import Figures, Tick

log = logging.getLogger(__name__)

NO_FRAME = np.zeros((0, 0, 3), np.uint8)
Note = tuple[int, str]  # A log record's level and text.


@dataclass
class Outcome:
    """How counting a file went. One that failed midway has both ticks and an error."""

    fps: float = 0.0
    frames: int = 0
    tick_bytes: int = 0
    copy_bytes: int = 0  # Of the annotated picture or video.
    notes: list[Note] = field(default_factory=list)
    error: str | None = None


def encode(tick: Tick) -> bytes:
    steady = tick.steady
    arrays = (steady.points, steady.scores, steady.boxes, steady.labels, tick.steady_ids)
    packed = [(a.dtype.str, a.shape, base64.b64encode(a.tobytes()).decode()) for a in arrays]
    facts = [tick.index, tick.time, steady.counts, steady.has_points, bool(tick.registered)]
    return json.dumps([*facts, tick.targets, tick.warnings, packed]).encode() + b"\n"


def decode(line: bytes, tally: Tally) -> Tick:
    index, time, counts, has_points, registered, figures, warnings, packed = json.loads(line)
    points, scores, boxes, labels, ids = (
        np.frombuffer(base64.b64decode(text), kind).reshape(shape) for kind, shape, text in packed
    )
    steady = Result(counts, points, scores, boxes, labels, has_points=has_points)
    targets = {
        name: Figures(count, total, {n: Crossings(*ways) for n, ways in lines.items()}, zones)
        for name, (count, total, lines, zones) in figures.items()
    }
    regions: tuple[Line | Zone, ...] = (*tally.lines, *tally.zones)
    found = NO_FRAME, steady, ids, steady, ids
    return Tick(index, time, *found, targets, registered, regions, warnings=tuple(warnings))


class Playback:
    """Stands in for the `Stream` of `file`, with the same warnings and the same failure."""

    def __init__(self, file: Path, recording: Path, outcome: Outcome, tally: Tally) -> None:
        self._file, self._recording, self._outcome = file, recording, outcome
        self.length, self.fps, self.tally = outcome.frames, outcome.fps, tally

    def __iter__(self) -> Iterator[Tick]:
        for level, text in self._outcome.notes:
            log.log(level, "%s", self._as_given(text))
        with self._recording.open("rb") as lines:
            lines.readline()  # The header.
            for line in lines:
                try:
                    tick = decode(line, self.tally)
                except (AttributeError, TypeError, ValueError) as error:
                    self._recording.unlink()
                    raise InputError("its stored result was damaged; run the job again") from error
                yield tick
        if self._outcome.error:
            raise InputError(self._as_given(self._outcome.error))

    def _as_given(self, text: str) -> str:
        """Workers know the file by its absolute path."""
        return text.replace(str(self._file.absolute()), str(self._file))
