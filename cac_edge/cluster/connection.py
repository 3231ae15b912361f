"""Joining a running Ray cluster. None is ever started here: its ports would be open to all."""

import logging
import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from cac_edge.errors import BackendError, InputError, import_extra

CONNECT_SECONDS = 5


def check_address(address: str) -> tuple[str, int] | None:
    """The host and port, or None for `auto`."""
    if address == "auto":
        return None
    try:
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.port and parts.netloc == address and "@" not in address:
            return parts.hostname.encode("idna").decode(), parts.port
    except ValueError:
        pass
    raise InputError(
        "--ray takes the HOST:PORT that `ray start --head` printed, or auto for the cluster "
        "that this machine is a node of"
    )


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """Yields the `ray` module."""
    # Ray's own patience lasts minutes when something else has the port.
    os.environ.setdefault("RAY_NUM_REDIS_GET_RETRIES", "1")
    os.environ.setdefault("RAY_py_gcs_connect_timeout_s", str(CONNECT_SECONDS))
    ray = import_extra("ray", "ray")
    # Ray tells of a dead worker on standard output, amid our records, and has no public switch.
    ray._private.worker._worker_logs_enabled = False
    on_terminate = signal.getsignal(signal.SIGTERM)
    try:
        if place := check_address(address):
            socket.create_connection(place, CONNECT_SECONDS).close()
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        ray.shutdown()
        raise BackendError(
            f"cannot join the Ray cluster at {address} ({error}); check that it runs, and that "
            "this machine is one of its nodes"
        ) from error
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, on_terminate)  # Ray's handler exits with another status.
    try:
        yield ray
    finally:
        ray.shutdown()
