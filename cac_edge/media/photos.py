"""Reading the next photos of a list while one is counted. A JPEG takes longer than its count."""

from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np

from cac_edge.media.address import Address
from cac_edge.media.images import read_image
from cac_edge.media.sources import SourceLike, is_image, open_source

AT_ONCE = 2


class PhotoReader:
    def __init__(self, files: Sequence[Path | Address]) -> None:
        self._unread = deque(file for file in files if isinstance(file, Path) and is_image(file))
        self._reading: dict[Path | Address, Future[np.ndarray]] = {}
        self._threads = ThreadPoolExecutor(AT_ONCE, "cac-edge reader")

    def source(self, file: Path | Address) -> SourceLike:
        """To be asked for each file once, in order. A bad photo fails when its stream is read."""
        if not is_image(file):
            return file
        while self._unread and len(self._reading) <= AT_ONCE:
            photo = self._unread.popleft()
            self._reading[photo] = self._threads.submit(read_image, photo)
        source = open_source(map(Future.result, [self._reading.pop(file)]))
        source.length = 1
        return source

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
