"""Where the time of a frame goes. Nothing is measured unless `cac-edge bench` asks."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import Literal, get_args

Stage = Literal["decode", "scale", "upload", "network", "peaks", "tracking"]
STAGES: tuple[Stage, ...] = get_args(Stage)

_seconds: dict[Stage, float] | None = None
_thread = threading.local()


@contextmanager
def recording() -> Iterator[dict[Stage, float]]:
    """The seconds that all threads of the process spend in each stage."""
    global _seconds
    _seconds = dict.fromkeys(STAGES, 0.0)
    try:
        yield _seconds
    finally:
        _seconds = None


def is_recording() -> bool:
    return _seconds is not None


def add(name: Stage, seconds: float) -> None:
    if (sums := _seconds) is not None:
        sums[name] += seconds


@contextmanager
def stage(name: Stage) -> Iterator[None]:
    """A stage within another is taken off the outer one."""
    if _seconds is None:
        yield
        return
    outer, _thread.stage = getattr(_thread, "stage", None), name
    started = perf_counter()
    try:
        yield
    finally:
        seconds, _thread.stage = perf_counter() - started, outer
        add(name, seconds)
        if outer:
            add(outer, -seconds)
