"""What TensorRT says while it builds and runs an engine."""

import logging
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from types import ModuleType
from typing import Any

log = logging.getLogger(__name__)

_advice: deque[str] = deque(maxlen=6)
_building = threading.Lock()


@cache
def runtime_logger(trt: ModuleType) -> Any:
    """Not written in Python, so that TensorRT's own threads never wait for the GIL.

    TensorRT keeps the loggers that it is given, so both live for good.
    """
    return trt.Logger(trt.Logger.ERROR)


@cache
def build_logger(trt: ModuleType) -> Any:
    class Logger(trt.ILogger):  # type: ignore[misc, name-defined]
        def log(self, severity: Any, message: str) -> None:
            level = int(severity)  # The lower, the worse.
            log.debug("TensorRT: %s", message)
            # That a faster kernel lacked workspace is said only as information.
            short = level == int(trt.ILogger.INFO) and "sufficient workspace" in message
            if (short or level <= int(trt.ILogger.WARNING)) and message not in _advice:
                _advice.append(message)

    return Logger()


@contextmanager
def collecting_advice() -> Iterator[deque[str]]:
    """The last errors, warnings and advice of the build within. Builds take turns."""
    with _building:
        _advice.clear()
        yield _advice
