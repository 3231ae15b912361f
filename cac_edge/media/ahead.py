"""Decoding the next frames while this one is counted."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Generic, TypeVar

Item = TypeVar("Item")


class Ahead(Generic[Item]):
    """An iterator's items, in order, made on a thread. Its failure is raised in its turn."""

    def __init__(self, items: Iterator[Item], depth: int) -> None:
        self._items, self._depth = items, depth
        self._thread = ThreadPoolExecutor(1, "cac-edge decoder")
        self._coming: deque[Future[Item | None]] = deque()

    def take(self) -> Item | None:
        """None after the last."""
        if not self._coming:
            return next(self._items, None)
        return self._coming.popleft().result()

    def refill(self) -> None:
        with suppress(RuntimeError):  # Once the main thread has ended, pools take no work.
            while len(self._coming) < self._depth:
                self._coming.append(self._thread.submit(next, self._items, None))

    def close(self) -> None:
        self._thread.shutdown()
