"""Frames of any size through a backend that takes a bounded one."""

import math
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from cac_edge.runtime.backend import Backend, maps_shape, min_side


class Span(NamedTuple):
    """A tile reads start:stop along one axis, and its output counts for first:last."""

    start: int
    stop: int
    first: int
    last: int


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


def run_tiled(backend: Backend, frame: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """The maps that one pass over the whole frame would give."""
    spec, stride = backend.spec, backend.spec.map_stride
    height, width = frame.shape[:2]
    bottom, right = (max(-s % spec.side_multiple, min_side(spec) - s) for s in (height, width))
    if bottom or right:
        grey = (spec.pad_value,) * 3
        frame = cv2.copyMakeBorder(frame, 0, bottom, 0, right, cv2.BORDER_CONSTANT, value=grey)

    if max(frame.shape) <= backend.max_side:
        maps = backend.run(frame, slots)
    else:
        targets = len(slots) // spec.slots
        maps = np.empty(maps_shape(spec, frame.shape[0], frame.shape[1], targets), np.float32)
        axes = (spans(s, backend.max_side, spec.halo, spec.side_multiple) for s in frame.shape[:2])
        for y, x in product(*axes):
            tile = backend.run(frame[y.start : y.stop, x.start : x.stop], slots)
            there = [slice(s.first // stride, s.last // stride) for s in (y, x)]
            part = [
                slice((s.first - s.start) // stride, (s.last - s.start) // stride) for s in (y, x)
            ]
            maps[:, there[0], there[1]] = tile[:, part[0], part[1]]
    return maps[:, : math.ceil(height / stride), : math.ceil(width / stride)]
