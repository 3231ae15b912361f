"""The video that is timed: a generated belt or the user's own, at each frame size."""

import re
from collections.abc import Iterable
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cac_edge.demo import WASHER_RADIUS, Belt
from cac_edge.errors import InputError
from cac_edge.media.sources import DEFAULT_FPS, Frame, first_frame, open_source
from cac_edge.outputs.video import VideoWriter
from cac_edge.scaling import scaled_size, stretch

Size = tuple[int, int]
NAMED_SIZES = {"4k": (3840, 2160), "8k": (7680, 4320)}
LEAST_SIDE, MOST_SIDE = 32, 8192
BELT_SIZES = 6  # The objects that a belt needs room for, each way.
BELT_FRAMES = 500  # A longer clip runs the belt to and fro.


class Clip(NamedTuple):
    path: Path
    size: Size
    boxes: list[list[float]]  # On its first frame.


def parse_size(text: str) -> Size:
    """Such as 1280x720, 720p or 4K. A height alone means 16:9."""
    text = text.strip().lower()
    if text in NAMED_SIZES:
        return NAMED_SIZES[text]
    if not (match := re.fullmatch(r"([0-9]{1,6})p|([0-9]{1,6}) *[x\xd7] *([0-9]{1,6})", text)):
        raise InputError(f"a frame size is WIDTHxHEIGHT, or such as 720p or 4K, not {text!r}")
    sides = (int(match[1]) * 16 / 9, int(match[1])) if match[1] else map(int, match.group(2, 3))
    width, height = (2 * round(side / 2) for side in sides)  # H.264 needs even ones.
    if not LEAST_SIDE <= min(width, height) <= max(width, height) <= MOST_SIDE:
        raise InputError(f"a frame's sides must be {LEAST_SIDE} to {MOST_SIDE} pixels, not {text}")
    return width, height


def belt_clip(path: Path, size: Size, object_px: float, frames: int) -> Clip:
    if min(size) < BELT_SIZES * object_px:
        raise InputError(f"objects of {object_px:g} px are too large for {size[0]}x{size[1]}")
    zoom = object_px / (2 * WASHER_RADIUS)
    if max(size) / zoom > MOST_SIDE:
        raise InputError(f"objects of {object_px:g} px are too small for {size[0]}x{size[1]}")
    belt = Belt(round(size[0] / zoom), round(size[1] / zoom), min(frames, BELT_FRAMES))
    places = (abs((index + len(belt)) % (2 * len(belt)) - len(belt)) for index in range(frames))
    images = (belt[min(place, len(belt) - 1)].image for place in places)
    _write(path, size, (Frame(image, i / DEFAULT_FPS) for i, image in enumerate(images)))
    return Clip(path, size, (belt.examples() * zoom).clip(0, size * 2).tolist())


def own_clip(
    path: Path, video: Path, size: Size | None, boxes: list[list[float]], frames: int
) -> Clip:
    """The video itself, or a copy in H.264 that keeps its shape and fits into `size`."""
    first = first_frame(video)
    height, width = first.shape[:2]
    if size is None:
        return Clip(video, (width, height), boxes)
    fitted = scaled_size(first, min(max(size) / max(width, height), min(size) / min(width, height)))
    size = fitted[0] + fitted[0] % 2, fitted[1] + fitted[1] % 2
    if min(size) < LEAST_SIDE:
        raise InputError(f"{video} would be {size[0]}x{size[1]}; give a larger --size")
    with closing(open_source(video)) as source:
        _write(path, size, islice(source.frames, frames), source.fps)
    factors = np.tile(np.divide(size, (width, height)), 2)
    return Clip(path, size, (np.reshape(boxes, (-1, 4)) * factors).clip(0, size * 2).tolist())


def _write(path: Path, size: Size, frames: Iterable[Frame], fps: float = DEFAULT_FPS) -> None:
    with closing(VideoWriter(path, fps)) as writer:
        for frame in frames:
            writer.write(stretch(frame.pixels, *size), frame.time)
