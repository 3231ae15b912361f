"""Frames of any size through a backend that takes a bounded one."""

import math
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from cac_edge.model_file import Spec
from cac_edge.runtime.backend import Backend, Channel, maps_shape, min_side


class Span(NamedTuple):
    """A tile reads start:stop along one axis, and its output counts for first:last."""

    start: int
    stop: int
    first: int
    last: int

    def cells(self, stride: int, origin: int = 0) -> slice:
        """The cells that count, in the maps of a frame that begins at `origin`."""
        return slice((self.first - origin) // stride, math.ceil((self.last - origin) / stride))


def spans(length: int, most: int, halo: int, multiple: int) -> list[Span]:
    """Equally long tiles, so that a frame needs one CUDA graph, with kept parts that abut."""
    if length <= most:
        return [Span(0, length, 0, length)]
    count = math.ceil((length - 2 * halo) / (most - 2 * halo))
    step = math.ceil((length - 2 * halo) / count / multiple) * multiple
    side = step + 2 * halo
    starts = [min(index * step, length - side) for index in range(count)]
    seams = [0, *(start + halo for start in starts[1:]), length]
    return [Span(start, start + side, *seams[i : i + 2]) for i, start in enumerate(starts)]


def tiles(height: int, width: int, spec: Spec, most: int) -> list[tuple[Span, Span]]:
    """Down and across. The last ones read into the padding, and keep nothing of it."""
    axes = []
    for side in (height, width):
        *inner, edge = spans(_padded_side(side, spec), most, spec.halo, spec.side_multiple)
        axes.append([*inner, edge._replace(last=side)])
    return list(product(axes[0], axes[1]))


def padded(frame: np.ndarray, spec: Spec) -> np.ndarray:
    bottom, right = (_padded_side(side, spec) - side for side in frame.shape[:2])
    if not (bottom or right):
        return frame
    grey = (spec.pad_value,) * 3
    return cv2.copyMakeBorder(frame, 0, bottom, 0, right, cv2.BORDER_CONSTANT, value=grey)


def run_tiled(backend: Backend, frame: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """The maps that one pass over the whole frame would give."""
    spec, stride, (height, width) = backend.spec, backend.spec.map_stride, frame.shape[:2]
    channels = len(slots) // spec.slots * len(Channel)

    def kept(y: Span, x: Span) -> np.ndarray:
        maps = backend.run(padded(frame[y.start : y.stop, x.start : x.stop], spec), slots)
        return maps[:channels, y.cells(stride, y.start), x.cells(stride, x.start)]

    parts = tiles(height, width, spec, backend.max_side)
    if len(parts) == 1:
        return kept(*parts[0])
    maps = np.empty((channels, *maps_shape(spec, height, width)[1:]), np.float32)
    for y, x in parts:
        maps[:, y.cells(stride), x.cells(stride)] = kept(y, x)
    return maps


def _padded_side(side: int, spec: Spec) -> int:
    return max(side + -side % spec.side_multiple, min_side(spec))
