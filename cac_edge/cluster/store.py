"""The recordings of a job on the driver's disk, so that a rerun has only the rest to count."""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from cac_edge.cluster.job import Job
from cac_edge.cluster.recording import Outcome
from cac_edge.errors import InputError
from cac_edge.files import check_outputs, replacing
from cac_edge.media.address import Address
from cac_edge.media.images import list_images
from cac_edge.runtime.tensorrt.cache import cache_folder

FORMAT_VERSION = 2


class Store:
    """A recording is a line of header, then a line per tick. It appears whole or not at all."""

    def __init__(self, job: Job, copies: Mapping[Path | Address, Path]) -> None:
        self.folder = cache_folder() / "jobs" / f"v{FORMAT_VERSION}-{job.key()}"
        self.copies = copies
        check_outputs([self.folder / "recording"])

    def path(self, file: Path) -> Path:
        name = hashlib.sha256(os.fsencode(file.absolute())).hexdigest()[:32]
        return self.folder / name[:2] / name

    def finished(self, file: Path) -> bool:
        """Whether it was counted to its end, and neither it nor its annotated copy has changed."""
        try:
            header, tick_bytes = self._read(file)
            outcome = Outcome(**header["outcome"])
            whole = not outcome.error and tick_bytes == outcome.tick_bytes
            copied = file not in self.copies or header["copy"] == stamp(self.copies[file])
            return whole and copied and header["stamp"] == stamp(file)
        except (OSError, KeyError, TypeError, ValueError):
            return False

    def outcome(self, file: Path) -> Outcome:
        return Outcome(**self._read(file)[0]["outcome"])

    def save_copy(self, file: Path, chunks: Iterable[bytes]) -> None:
        _write(self.copies[file], b"", chunks)

    def save(self, file: Path, before: str, outcome: Outcome, chunks: Iterable[bytes]) -> None:
        """`before` is the file's stamp from before it was read."""
        copy = stamp(self.copies[file]) if outcome.copy_bytes else None
        header = {"version": FORMAT_VERSION, "stamp": before, "copy": copy}
        line = json.dumps(header | {"outcome": asdict(outcome)}) + "\n"
        _write(self.path(file), line.encode(), chunks)

    def _read(self, file: Path) -> tuple[dict[str, Any], int]:
        with self.path(file).open("rb") as recording:
            line = recording.readline()
            return json.loads(line), os.fstat(recording.fileno()).st_size - len(line)


def stamp(path: Path) -> str:
    """Changes when a file does, or a folder's frames. A copy can keep mtime, but never ctime."""
    digest = hashlib.sha256()
    try:
        for file in list_images(path) if path.is_dir() else [path]:
            facts = file.stat()
            times = (facts.st_mtime_ns, facts.st_ctime_ns)
            digest.update(ascii((str(file.absolute()), facts.st_size, times)).encode())
    except (OSError, InputError):
        return "unreadable"
    return digest.hexdigest()


def _write(path: Path, start: bytes, chunks: Iterable[bytes]) -> None:
    with replacing(path) as draft, draft.open("wb") as file:
        file.write(start)
        file.writelines(chunks)
