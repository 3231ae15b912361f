"""Engines on disk. A file is a plain plan that `trtexec` reads, with its checksum beside it."""

import hashlib
import json
import logging
import os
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
    read-only cache serves.
    """
    try:
        if (engine := _load_stored(path, load)) is not None:
            return engine
        log.warning("building the TensorRT engine, which may take minutes; it is then cached")
        path.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(path.with_suffix(".lock")):
            if (engine := _load_stored(path, load)) is not None:
                return engine
            plan = build()
            checksum = _checksum(plan).encode()
            for file, content in ((path, plan), (path.with_suffix(".sha256"), checksum)):
                with replacing(file) as draft:
                    draft.write_bytes(content)
    except (OSError, OutputError) as error:
        remedy = "set CAC_EDGE_CACHE to a writable folder"
        raise BackendError(f"cannot use the engine cache: {error}; {remedy}") from error
    return load(plan)


def _load_stored(path: Path, load: Callable[[bytes], Engine]) -> Engine | None:
    with suppress(FileNotFoundError, UnusablePlanError):
        plan = path.read_bytes()
        if path.with_suffix(".sha256").read_bytes() == _checksum(plan).encode():
            return load(plan)
    return None


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
