"""The keys of a frame, which a large model computes once and can then be asked about quickly."""

import hashlib
import threading
from collections import OrderedDict
from tempfile import TemporaryFile
from typing import NamedTuple

import numpy as np

from cac_edge.model_file import KEY_STRIDE, Model
from cac_edge.peaks import Peaks, read_peaks
from cac_edge.runtime.backend import Backend, Cells, Channel, maps_shape, slots_shape
from cac_edge.runtime.onnx_cpu import Session
from cac_edge.runtime.tiling import Span, padded, tiles
from cac_edge.stages import stage

REMEMBERED_PIXELS = 4_000_000  # Of scaled frames. Their keys take 40 bytes for each.


class Head:
    """The light graphs that work on keys. They run on the CPU, whatever made the keys."""

    def __init__(self, model: Model) -> None:
        self.spec = model.spec
        self.match, self.pool, self.describe, self.verify = (
            Session(model.graph(name)) for name in ("match", "pool", "describe", "verify")
        )


class Tile(NamedTuple):
    down: Span
    across: Span
    keys: np.ndarray

    def holds(self, points: np.ndarray) -> np.ndarray:
        x, y = points.T
        down, across = self.down, self.across
        return np.asarray(
            (across.first <= x) & (x < across.last) & (down.first <= y) & (y < down.last)
        )


class KeyMap:
    """Points and boxes are in pixels of the scaled frame."""

    def __init__(self, backend: Backend, head: Head, scaled: np.ndarray) -> None:
        self._head, self._spec = head, backend.spec
        self.height, self.width = scaled.shape[:2]
        spec, self._tiles = backend.spec, []
        parts = tiles(self.height, self.width, spec, backend.max_side)
        for down, across in parts:
            part = padded(scaled[down.start : down.stop, across.start : across.stop], spec)
            values = backend.run(part, np.zeros(slots_shape(spec), np.float32))[len(Channel) :]
            keys = values.reshape(1, -1, len(part) // KEY_STRIDE, part.shape[1] // KEY_STRIDE)
            self._tiles.append(Tile(down, across, keys if len(parts) == 1 else _on_disk(keys)))

    @stage("network")
    def maps(self, slots: np.ndarray) -> np.ndarray:
        """The `Channel`s for one target."""
        stride, cells = self._spec.map_stride, maps_shape(self._spec, self.height, self.width)[1:]
        maps = np.empty((len(Channel), *cells), np.float32)
        for down, across, keys in self._tiles:
            own = self._head.match(keys=keys, slots=slots)
            kept = own[:, down.cells(stride, down.start), across.cells(stride, across.start)]
            maps[:, down.cells(stride), across.cells(stride)] = kept
        return maps

    def peaks(self, maps: np.ndarray, least_heat: float) -> Peaks:
        points, sides, scores = read_peaks(Cells.of_maps(maps, least_heat), 0, self._spec)
        return Peaks(points.clip(0, [self.width - 0.5, self.height - 0.5]), sides, scores)

    def describe(self, peaks: Peaks) -> np.ndarray:
        """What the verifier compares of each peak."""
        return self._sample(self._head.describe, peaks)

    def embed(self, peaks: Peaks) -> np.ndarray:
        """Each peak's vector as an example."""
        return self._sample(self._head.pool, peaks)

    @stage("network")
    def _sample(self, graph: Session, peaks: Peaks) -> np.ndarray:
        boxes = np.hstack([peaks.points - peaks.sides / 2, peaks.points + peaks.sides / 2])
        rows, vectors = [], []
        for tile in self._tiles:
            if len(own := np.flatnonzero(tile.holds(peaks.points))):
                moved = boxes[own] - [tile.across.start, tile.down.start] * 2
                rows.append(own)
                vectors.append(graph(keys=tile.keys, boxes=moved[None].astype(np.float32))[0])
        return np.vstack(vectors)[np.argsort(np.concatenate(rows))]


class KeyMaps:
    """Makes key maps, and remembers the latest, so that a correction needs no second pass."""

    def __init__(self, backend: Backend, remembered_pixels: int = REMEMBERED_PIXELS) -> None:
        self._backend, self._remembered_pixels = backend, remembered_pixels
        self.head = Head(backend.model)
        self._latest: OrderedDict[tuple[tuple[int, ...], bytes], KeyMap] = OrderedDict()
        self._lock = threading.Lock()

    def of(self, scaled: np.ndarray) -> KeyMap:
        name = scaled.shape, hashlib.blake2b(np.ascontiguousarray(scaled).data).digest()
        with self._lock:
            known = self._latest.get(name)
        keys = known or KeyMap(self._backend, self.head, scaled)
        with self._lock:
            self._latest[name] = keys
            self._latest.move_to_end(name)
            while len(self._latest) > 1 and self._pixels() > self._remembered_pixels:
                self._latest.popitem(last=False)
        return keys

    def _pixels(self) -> int:
        least = self._backend.spec.side_multiple
        return sum(max(k.height, least) * max(k.width, least) for k in self._latest.values())


def _on_disk(array: np.ndarray) -> np.ndarray:
    """A copy that the system can take out of memory, as a large photo's keys fill gigabytes."""
    with TemporaryFile() as file:
        copy = np.memmap(file, array.dtype, "w+", shape=array.shape)
    copy[:] = array
    return copy
