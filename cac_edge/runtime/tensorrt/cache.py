"""Engines on disk. A file is a plain plan that `trtexec` reads, with its checksum beside it."""

import hashlib
import json
import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import filelock
import platformdirs

from cac_edge.errors import BackendError, OutputError
from cac_edge.files import replacing

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
Engine = TypeVar("Engine")


def cache_folder() -> Path:
    return Path(os.environ.get("CAC_EDGE_CACHE") or platformdirs.user_cache_dir("cac-edge"))


def engine_path(graph: bytes, **conditions: object) -> Path:
    """Where the engine for this graph lives; any other condition gives another path."""
    key = json.dumps([FORMAT_VERSION, _checksum(graph), conditions], sort_keys=True)
    return cache_folder() / f"{_checksum(key.encode())[:32]}.engine"


def load_or_build(
    path: Path, load: Callable[[bytes], Engine | None], build: Callable[[], tuple[Engine, bytes]]
) -> Engine:
    """Load the stored plan, or build and store one if it is missing, damaged or will not load.

    Processes that start together wait for the first one's build.
    """
    checksum_path = path.with_suffix(".sha256")
    try:
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)  # Engines are executable code.
        with filelock.FileLock(path.with_suffix(".lock")):
            if path.exists() and checksum_path.exists():
                plan = path.read_bytes()
                intact = checksum_path.read_bytes() == _checksum(plan).encode()
                if intact and (engine := load(plan)) is not None:
                    return engine
                log.warning("the cached engine %s is damaged or stale; rebuilding it", path)
            engine, plan = build()
            for file, content in ((path, plan), (checksum_path, _checksum(plan).encode())):
                with replacing(file) as draft:
                    draft.write_bytes(content)
            return engine
    except (OSError, OutputError) as error:
        remedy = "set CAC_EDGE_CACHE to a writable folder"
        raise BackendError(f"cannot use the engine cache: {error}; {remedy}") from error


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
