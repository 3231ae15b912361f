"""From whole frames to peaks on the device: scaling and tiling before the engine, sifting after."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cac_edge.model_file import Spec
from cac_edge.runtime.backend import Cells, Channel, Search
from cac_edge.runtime.device_frame import DeviceFrame
from cac_edge.runtime.tensorrt.cuda import Room
from cac_edge.runtime.tensorrt.runner import Runner
from cac_edge.runtime.tiling import tiles
from cac_edge.scaling import halvings

KERNELS = Path(__file__).with_name("kernels.ptx")
ROW = 4 + len(Channel)  # Floats for each peak. The first row holds only their number.
USUAL_PEAKS = 2048  # So many come back in one copy.


class Finder:
    """Every tile of every search is queued before the one wait. Its runner frees it."""

    def __init__(self, runner: Runner, spec: Spec, max_side: int) -> None:
        self._runner, self._queue, self._spec, self._max_side = runner, runner.queue, spec, max_side
        with self._queue.current():
            self._scale, self._collect = self._queue.kernels(KERNELS, "scale", "collect")
            self._source, self._found = Room(self._queue), Room(self._queue)
            self._first_rows = self._queue.pinned((1 + USUAL_PEAKS, ROW), np.float32)
        self._capacity = 16 * USUAL_PEAKS

    def __call__(self, searches: Sequence[Search]) -> list[Cells]:
        queue = self._queue
        with queue.current():
            while (count := self._run(searches)) > self._capacity:
                self._capacity = 2 * count
            rows = self._first_rows
            if count > USUAL_PEAKS:
                rows = np.empty((1 + count, ROW), np.float32)
                queue.download(rows, self._found.address)
                queue.wait()
        rows = rows[1 : 1 + count]
        return [Cells.of_rows(rows[rows[:, 0] == tag, 1:]) for tag in range(len(searches))]

    def _run(self, searches: Sequence[Search]) -> int:
        queue = self._queue
        try:
            queue.clear(self._found.fit(4 * ROW * (1 + self._capacity)), 4)
            for tag, search in enumerate(searches):
                self._enqueue(search, tag)
            with queue.stage("peaks"):
                queue.download(self._first_rows, self._found.address)
        finally:  # Even after an error, the buffers must be idle before anyone touches them.
            queue.wait()
        return int(self._first_rows.view(np.uint32)[0, 0])

    def _enqueue(self, search: Search, tag: int) -> None:
        queue, runner, spec, stride = self._queue, self._runner, self._spec, self._spec.map_stride
        (width, height), found = search.size, self._found.address
        frame = search.frame if isinstance(search.frame, DeviceFrame) else np.asarray(search.frame)
        with queue.stage("upload"):
            if isinstance(frame, DeviceFrame):
                source = [frame.address, *frame.strides]
            else:
                queue.upload(self._source.fit(frame.nbytes), frame)
                source = [self._source.address, 3 * frame.shape[1], 3, 1]
            runner.set_slots(search.slots)
        box = 2 ** halvings(frame, width, height)
        scaling = [
            *source,
            box,
            *(side // box for side in frame.shape[:2]),
            height,
            width,
            runner.frame,
        ]
        threshold = int(np.float32(search.threshold).view(np.int32))
        for y, x in tiles(height, width, spec, self._max_side):
            sides = y.stop - y.start, x.stop - x.start
            with queue.stage("scale"):
                queue.run(self._scale, sides, [*scaling, y.start, x.start, *sides, spec.pad_value])
            maps = runner.infer(*sides)
            rows, columns = y.cells(stride, y.start), x.cells(stride, x.start)
            cells = [rows.start, rows.stop, columns.start, columns.stop]
            cells += [y.first // stride, x.first // stride]
            source_maps = [runner.maps, *maps[1:], maps[0] // len(Channel)]
            output = [threshold, tag, found, found + 4 * ROW, self._capacity]
            with queue.stage("peaks"):
                queue.run(self._collect, maps[1:], [*source_maps, *cells, *output])
