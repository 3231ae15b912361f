"""JSON Lines and CSV, one record per image or frame, flushed as it comes."""

import csv
import json
import sys
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import TextIO

import numpy as np

from cac_edge.errors import OutputError
from cac_edge.media.sources import refuse_media_name
from cac_edge.tracking.tick import Tick

STANDARD_OUTPUT = Path("-")


class _Lines(ABC):
    """Opens its file at the first record, so that a run that never starts destroys nothing."""

    def __init__(self, path: Path) -> None:
        refuse_media_name(path)
        self.path = path
        self._file: TextIO | None = None

    def start(self, source: Path, fps: float) -> None:
        self._source = source

    def write(self, tick: Tick) -> None:
        first = self._file is None
        try:
            self._file = self._file or self._open()
            self._write(self._file, self._source, tick, first)
            self._file.flush()
        except BrokenPipeError:
            raise  # The reader has seen enough, which is no failure to report.
        except OSError as error:
            raise OutputError(f"cannot write {self.path}: {error.strerror}") from error

    def close(self) -> None:
        if self._file is not None and self.path != STANDARD_OUTPUT:
            with suppress(OSError):  # Every record was flushed, or its failure reported.
                self._file.close()

    def _open(self) -> TextIO:
        if self.path == STANDARD_OUTPUT:
            return sys.stdout
        self.path.parent.mkdir(parents=True, exist_ok=True)
        return self.path.open("w", encoding="utf-8", errors="backslashreplace", newline="")

    @abstractmethod
    def _write(self, file: TextIO, source: Path, tick: Tick, first: bool) -> None: ...


class JsonLines(_Lines):
    def _write(self, file: TextIO, source: Path, tick: Tick, first: bool) -> None:
        result = tick.result
        record = {
            "source": str(source),
            "index": tick.index,
            "time": tick.time,
            "count": tick.count,
            "counts": result.counts,
            "points": _rounded(result.points, 1),
            "scores": _rounded(result.scores, 3),
            "boxes": _rounded(result.boxes, 1),
            "labels": result.labels.tolist(),
        }
        file.write(json.dumps(record) + "\n")


class Csv(_Lines):
    def _write(self, file: TextIO, source: Path, tick: Tick, first: bool) -> None:
        counts = tick.result.counts if len(tick.result.counts) > 1 else {}
        writer = csv.writer(file)
        if first:
            writer.writerow(["source", "index", "time", "count", *(f"count:{n}" for n in counts)])
        # A spreadsheet would run a name such as =1+1.jpg; ./ leaves it the same path, as text.
        name = f"./{source}" if str(source).lstrip().startswith(tuple("=+-@")) else str(source)
        writer.writerow([name, tick.index, tick.time, tick.count, *counts.values()])


def _rounded(array: np.ndarray, digits: int) -> object:
    return array.astype(np.float64).round(digits).tolist()
