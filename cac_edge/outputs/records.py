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
from cac_edge.media.address import Address
from cac_edge.media.sources import refuse_media_name
from cac_edge.tracking.tick import Figures, Tick

STANDARD_OUTPUT = Path("-")


class _Lines(ABC):
    """Opens its file at the first record, so that a run that never starts destroys nothing."""

    def __init__(self, path: Path, over_time: bool = False) -> None:
        """`over_time` adds what only video has: identities, totals, lines and zones."""
        refuse_media_name(path)
        self.path, self._over_time = path, over_time
        self._file: TextIO | None = None

    def start(self, source: Path | Address, fps: float) -> None:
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
    def _write(self, file: TextIO, source: Path | Address, tick: Tick, first: bool) -> None: ...


class JsonLines(_Lines):
    def _write(self, file: TextIO, source: Path | Address, tick: Tick, first: bool) -> None:
        result = tick.steady
        record: dict[str, object] = {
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
        if self._over_time and result.has_points:
            record |= described(tick.overall) | {
                "ids": tick.steady_ids.tolist(),
                "targets": {name: described(each) for name, each in tick.targets.items()},
                "registered": tick.registered,
            }
        if tick.age is not None:
            record |= {"dropped": tick.dropped, "age": round(tick.age, 3)}
        file.write(json.dumps(record) + "\n")


class Csv(_Lines):
    def _write(self, file: TextIO, source: Path | Address, tick: Tick, first: bool) -> None:
        # ./ leaves a name such as =1+1.jpg the same path, as text.
        name = f"./{source}" if looks_like_formula(str(source)) else str(source)
        row = {"source": name, "index": tick.index, "time": tick.time, "count": tick.count}
        several = len(tick.steady.counts) > 1
        row |= {f"count:{name}": count for name, count in tick.steady.counts.items() if several}
        cells = list(row.items())
        if self._over_time and tick.result.has_points:
            cells += figure_cells(tick.overall, "")
            for name, figures in tick.targets.items() if several else ():
                cells += figure_cells(figures, f":{name}")
            cells.append(("registered", int(tick.registered)))
        headings, values = zip(*cells, strict=True)
        csv.writer(file).writerows([headings, values] if first else [values])


def looks_like_formula(text: str) -> bool:
    """Whether a spreadsheet would run it."""
    return text.lstrip().startswith(tuple("=+-@"))


def described(figures: Figures) -> dict[str, object]:
    lines = {name: ways._asdict() for name, ways in figures.lines.items()}
    return figures._asdict() | {"lines": lines}


def figure_cells(figures: Figures, suffix: str) -> list[tuple[str, object]]:
    cells: list[tuple[str, object]] = [(f"total{suffix}", figures.total)]
    for name, ways in figures.lines.items():
        cells += [(f"{way}:{name}{suffix}", count) for way, count in ways._asdict().items()]
    return cells + [(f"zone:{name}{suffix}", count) for name, count in figures.zones.items()]


def _rounded(array: np.ndarray, digits: int) -> object:
    return array.astype(np.float64).round(digits).tolist()
