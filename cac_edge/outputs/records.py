"""JSON Lines and CSV, one record per image or frame, flushed as it comes."""

import csv
import io
import json
import logging
import mmap
import os
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import ClassVar, TextIO

import numpy as np

from cac_edge.errors import OutputError
from cac_edge.media.address import Address
from cac_edge.media.sources import refuse_media_name
from cac_edge.outputs.overwriting import Kind, has_content, refusal, starts_with
from cac_edge.tracking.tick import Figures, Tick

log = logging.getLogger(__name__)

STANDARD_OUTPUT = Path("-")
# A column that a user has added makes the file theirs.
CSV_HEADER = (
    rb"source,index,time,count"
    rb'(,(total|registered|clock|warnings|NAMED[^,\r\n]*|"NAMED([^"]|"")*"))*\r?\n'
).replace(b"NAMED", b"(count|total|forward|backward|zone):")
CSV_LIVE_ROW = rb",\d{4}-\d\d-\d\dT[\d:.+-]+[,\r\n]"
JSON_START = rb'\{"source": "(\\.|[^"\\])*", "index": \d+, "time": [^,]+, "count": \d+, "counts": '
JSON_LIVE_ROW = rb', "dropped": \d+, "age": \d'


@contextmanager
def _mapped(path: Path) -> Iterator[mmap.mmap]:
    """The file's bytes, unread: a live record can be larger than memory."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        yield content


def _kind(name: str, start: bytes, live_row: bytes) -> Kind:
    def was_live(path: Path) -> bool:
        with _mapped(path) as content:
            return bool(re.search(live_row, content))

    return Kind(name, starts_with(start), was_live)


class _Lines(ABC):
    """Opens its file at the first record, so that a run that never starts destroys nothing.

    It appends if that record or an earlier one is of a live source, unless told to `overwrite`.
    """

    kind: ClassVar[Kind]

    def __init__(self, path: Path, over_time: bool, may_be_live: bool, overwrite: bool) -> None:
        """`over_time` adds what only video has: identities, totals, lines and zones."""
        refuse_media_name(path)
        self.path, self._over_time = path, over_time
        self._may_be_live, self._overwrite = may_be_live, overwrite
        self._file: TextIO | None = None

    def start(self, source: Path | Address, fps: float) -> None:
        self._source = source

    def write(self, tick: Tick) -> None:
        try:
            self._file = self._file or self._open(tick)
            self._file.write(self._line(tick))
            self._file.flush()
        except BrokenPipeError:
            raise  # The reader has seen enough, which is no failure to report.
        except OSError as error:
            raise OutputError(f"cannot write {self.path}: {error.strerror}") from error

    def close(self) -> None:
        if self._file is not None and self.path != STANDARD_OUTPUT:
            with suppress(OSError):  # Every record was flushed, or its failure reported.
                self._file.close()

    def _open(self, first: Tick) -> TextIO:
        header, file = self._header(first), sys.stdout
        if self.path != STANDARD_OUTPUT:
            if appends := self._appends(first):
                self._prepare_to_append(header)
                header = ""
            self.path.parent.mkdir(parents=True, exist_ok=True)
            file = self.path.open(
                "a" if appends else "w", encoding="utf-8", errors="backslashreplace", newline=""
            )
        file.write(header)
        return file

    def _appends(self, first: Tick) -> bool:
        if self._overwrite or not (self._may_be_live and has_content(self.path)):
            return False
        return first.age is not None or self.kind.was_live(self.path)

    def _prepare_to_append(self, header: str) -> None:
        """Check the columns, and drop a last line that a power cut or a full disk left torn."""
        with _mapped(self.path) as content:
            size, whole = len(content), content.rfind(b"\n") + 1
            found = content.readline().decode(errors="replace").rstrip() if header else ""
        if found != header.rstrip():
            cause = f"has the columns {found}, so rows of {header.rstrip()} cannot be appended"
            raise refusal(self.path, cause)
        if whole < size:
            log.warning("dropping the unfinished last line of %s", self.path)
            os.truncate(self.path, whole)
        log.info("appending to %s", self.path)

    def _header(self, tick: Tick) -> str:
        return ""

    @abstractmethod
    def _line(self, tick: Tick) -> str: ...


class JsonLines(_Lines):
    kind = _kind("JSON Lines record", JSON_START, JSON_LIVE_ROW)

    def _line(self, tick: Tick) -> str:
        result = tick.steady
        record: dict[str, object] = {
            "source": str(self._source),
            "index": tick.index,
            "time": tick.time,
            "count": tick.count,
            "counts": result.counts,
            "points": _rounded(result.points, 1),
            "scores": _rounded(result.scores, 3),
            "boxes": _rounded(result.boxes, 1),
            "labels": result.labels.tolist(),
            "warnings": tick.warnings,
        }
        if self._over_time and result.has_points:
            record |= described(tick.overall) | {
                "ids": tick.steady_ids.tolist(),
                "targets": {name: described(each) for name, each in tick.targets.items()},
                "registered": tick.registered,
            }
        if tick.age is not None:
            record |= {"dropped": tick.dropped, "age": round(tick.age, 3), "clock": _clock(tick)}
        return json.dumps(record) + "\n"


class Csv(_Lines):
    kind = _kind("CSV record", CSV_HEADER, CSV_LIVE_ROW)

    def _header(self, tick: Tick) -> str:
        return _csv_line(heading for heading, _ in self._cells(tick))

    def _line(self, tick: Tick) -> str:
        return _csv_line(value for _, value in self._cells(tick))

    def _cells(self, tick: Tick) -> list[tuple[str, object]]:
        source = self._source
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
        cells += [("clock", _clock(tick))] if self._may_be_live else []
        return [*cells, ("warnings", " ".join(tick.warnings))]


def _csv_line(values: Iterable[object]) -> str:
    csv.writer(line := io.StringIO()).writerow(values)
    return line.getvalue()


def _clock(tick: Tick) -> str:
    """The date and time at which a live frame arrived. `tick.time` starts at 0 in every run."""
    if tick.age is None:
        return ""
    arrived = datetime.now().astimezone() - timedelta(seconds=tick.age)
    return arrived.isoformat(timespec="milliseconds")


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
