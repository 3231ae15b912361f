"""Engines on disk. A file is a plain plan that `trtexec` reads, with its checksum beside it."""

import hashlib
import json
import logging
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import filelock
import platformdirs

from cac_edge.errors import BackendError, OutputError
from cac_edge.files import replacing

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
FAILURE_SECONDS = 24 * 3600  # Not for good, as the cause may pass: a full GPU, for one.
Engine = TypeVar("Engine")


class UnusablePlanError(BackendError):
    """TensorRT will not load this plan."""


def cache_folder() -> Path:
    return Path(os.environ.get("CAC_EDGE_CACHE") or platformdirs.user_cache_dir("cac-edge"))


def engine_path(graph: bytes, **conditions: object) -> Path:
    """Where the engine for this graph lives; any other condition gives another path."""
    key = json.dumps([FORMAT_VERSION, _checksum(graph), conditions], sort_keys=True)
    return cache_folder() / f"{_checksum(key.encode())[:32]}.engine"


def load_or_build(
    path: Path, load: Callable[[bytes], Engine], build: Callable[[], bytes]
) -> Engine:
    """Load the stored plan, building it first if it is missing, damaged or will not load.

    Processes that start together wait for the first one's build. A good plan needs no lock, so a
    read-only cache serves. A build that failed is not tried again for a day.
    """
    try:
        if (engine := _load_stored(path, load)) is not None:
            return engine
        _refuse_after_failure(path)
        log.warning("building the TensorRT engine, which may take minutes; it is then cached")
        path.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(path.with_suffix(".lock")):
            if (engine := _load_stored(path, load)) is not None:
                return engine
            _refuse_after_failure(path)
            try:
                plan = build()
            except BackendError as error:
                with suppress(OutputError), replacing(_failure_path(path)) as draft:
                    draft.write_text(str(error), encoding="utf-8")
                raise
            write_checked(path, plan)
    except (OSError, OutputError) as error:
        remedy = "set CAC_EDGE_CACHE to a writable folder"
        raise BackendError(f"cannot use the engine cache: {error}; {remedy}") from error
    return load(plan)


def forget_failure(path: Path) -> None:
    """Let the next start build this engine, though the last build failed."""
    with suppress(OSError):
        _failure_path(path).unlink()


def read_checked(path: Path) -> bytes | None:
    """The file's content, or None if it is missing or does not match its checksum."""
    with suppress(FileNotFoundError):
        content = path.read_bytes()
        if path.with_suffix(".sha256").read_bytes() == _checksum(content).encode():
            return content
    return None


def write_checked(path: Path, content: bytes) -> None:
    for file, data in ((path, content), (path.with_suffix(".sha256"), _checksum(content).encode())):
        with replacing(file) as draft:
            draft.write_bytes(data)


def kernels_path(engine: Path) -> Path:
    return engine.with_name(f"{engine.stem}-kernels.cache")


def _failure_path(engine: Path) -> Path:
    return engine.with_suffix(".failed")


def _refuse_after_failure(path: Path) -> None:
    with suppress(FileNotFoundError):
        note = _failure_path(path)
        if abs(time.time() - note.stat().st_mtime) < FAILURE_SECONDS:
            reason = note.read_text(encoding="utf-8", errors="replace")
            raise BackendError(f"the last build failed ({reason}); `cac-edge build` tries again")


def _load_stored(path: Path, load: Callable[[bytes], Engine]) -> Engine | None:
    with suppress(UnusablePlanError):
        if (plan := read_checked(path)) is not None:
            return load(plan)
    return None


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
