"""Totals and their history, kept in SQLite so that they outlast a restart or a power cut."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from cac_edge.errors import InputError
from cac_edge.tracking.regions import Crossings
from cac_edge.tracking.tick import Figures

VERSION = 1
KEPT_SECONDS = 30 * 24 * 3600
PAGE_ROWS = 2000
SCHEMA = f"""
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS totals (
        camera TEXT PRIMARY KEY, figures TEXT, finished TEXT
    );
    CREATE TABLE IF NOT EXISTS history (
        camera TEXT, time REAL, figures TEXT, PRIMARY KEY (camera, time)
    ) WITHOUT ROWID;
    PRAGMA user_version = {VERSION};
"""


class Standing(NamedTuple):
    """Where one camera's counting has got to."""

    targets: dict[str, Figures]
    # None for a live source. For a file, what it was counted with once it has ended; before, "".
    finished: str | None = None


class Ledger:
    """One thread at a time may write; any may read."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._writer = sqlite3.connect(path, check_same_thread=False)
            if (version := self._writer.execute("PRAGMA user_version").fetchone()[0]) > VERSION:
                raise InputError(f"{path} has format version {version}; upgrade cac-edge")
            self._writer.executescript(SCHEMA)
            rows = self._writer.execute("SELECT * FROM totals").fetchall()
        except sqlite3.Error as error:
            raise InputError(f"cannot use the totals in {path}: {error}") from error
        self.standings = {name: Standing(_read(figures), end) for name, figures, end in rows}

    def record(self, camera: str, standing: Standing, time: float) -> None:
        before = self.standings.get(camera, Standing({}))
        if standing == before:
            return
        figures = json.dumps(standing.targets)
        with self._writer as database:
            database.execute(
                "REPLACE INTO totals VALUES (?, ?, ?)", (camera, figures, standing.finished)
            )
            if standing.targets != before.targets:
                database.execute("REPLACE INTO history VALUES (?, ?, ?)", (camera, time, figures))
                database.execute(
                    "DELETE FROM history WHERE camera = ? AND time < ?",
                    (camera, time - KEPT_SECONDS),
                )
        self.standings[camera] = standing

    def history(
        self, camera: str, since: float, until: float
    ) -> Iterator[tuple[float, dict[str, Figures]]]:
        """Each change, from the last one before `since`. No lock is held between pages."""
        [(start,)] = self._query(
            "SELECT max(time) FROM history WHERE camera = ? AND time <= ?", camera, since
        )
        after = (start or since) - 1e-3
        page = "SELECT time, figures FROM history WHERE camera = ? AND time > ? AND time <= ? "
        while rows := self._query(page + "ORDER BY time LIMIT ?", camera, after, until, PAGE_ROWS):
            yield from ((time, _read(figures)) for time, figures in rows)
            after = rows[-1][0]

    def close(self) -> None:
        self._writer.close()

    def _query(self, query: str, *values: object) -> list[Any]:
        with closing(sqlite3.connect(self._path)) as database:
            return database.execute(query, values).fetchall()


def _read(text: str) -> dict[str, Figures]:
    return {
        name: Figures(count, total, {n: Crossings(*ways) for n, ways in lines.items()}, zones)
        for name, (count, total, lines, zones) in json.loads(text).items()
    }
