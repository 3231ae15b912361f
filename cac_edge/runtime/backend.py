"""The contract that every backend keeps."""

import threading
from abc import ABC, abstractmethod
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from cac_edge.errors import BackendError
from cac_edge.model_file import Model, Spec
from cac_edge.pixels import LazyFrame, Pixels
from cac_edge.scaling import halvings

# Larger frames are tiled. 1080p passes whole.
MAX_SIDE = 2048


class Channel(IntEnum):
    """The maps of a frame. Offsets and sizes are in units of the model's object size."""

    PEAK = 0  # The heat where it is a local maximum, else 0.
    HEAT = 1
    DENSITY = 2
    OFFSET_X = 3
    OFFSET_Y = 4
    LOG_WIDTH = 5
    LOG_HEIGHT = 6


class Search(NamedTuple):
    """For the peaks above a threshold, in a frame that is first scaled to a width and height."""

    frame: Pixels
    size: tuple[int, int]
    slots: np.ndarray
    threshold: float

    def on_host(self) -> np.ndarray:
        """The frame as an array to upload, already smaller if that comes cheap."""
        frame = self.frame
        return frame.halved(halvings(frame, *self.size)) if isinstance(frame, LazyFrame) else frame


class Cells(NamedTuple):
    """The peaks of some maps, in the order of their places."""

    places: np.ndarray  # (N, 3): target, row and column.
    values: np.ndarray  # (N, 7): each `Channel` there.

    @classmethod
    def of_maps(cls, maps: np.ndarray, threshold: float) -> "Cells":
        above = maps[Channel.PEAK :: len(Channel)] > threshold
        target, row, column = np.unravel_index(np.flatnonzero(above), above.shape)
        by_target = maps.reshape(-1, len(Channel), *maps.shape[1:])
        return cls(np.column_stack([target, row, column]), by_target[target, :, row, column])

    @classmethod
    def of_rows(cls, rows: np.ndarray) -> "Cells":
        """From a place and its values in each row, in any order."""
        rows = rows[np.lexsort(rows[:, 2::-1].T)]
        return cls(rows[:, :3].astype(int), rows[:, 3:])


def min_side(spec: Spec) -> int:
    return spec.side_multiple * (1 if spec.key_channels else 2)


def slots_shape(spec: Spec, targets: int = 1) -> tuple[int, int]:
    return targets * spec.slots, spec.vector_size + 1


def maps_shape(spec: Spec, height: int, width: int, targets: int = 1) -> tuple[int, int, int]:
    """That of a backend's result: the targets' maps, then any keys, four channels to a map."""
    channels = targets * len(Channel) + spec.key_channels // 4
    return channels, -(-height // spec.map_stride), -(-width // spec.map_stride)


class Backend(ABC):
    """Runs one model. Any number of threads may call it.

    A constructor is quick, and raises `BackendError` if the backend cannot run here.
    """

    name: str
    precision: str
    description: str  # Versions, precision and device, for reports.

    def __init__(self, model: Model) -> None:
        self.model = model
        self.spec = model.spec
        self.max_side = MAX_SIDE
        self._lock = threading.RLock()
        self._prepared = self._closed = False

    def prepare(self) -> None:
        """Do the slow part of starting, once."""
        with self._lock:
            if self._closed:
                raise BackendError("this counter is closed; make a new one")
            if not self._prepared:
                self._load()
                self._prepared = True

    def run(self, frame: np.ndarray, slots: np.ndarray) -> np.ndarray:
        """The float32 maps of a uint8 BGR frame. The caller owns them.

        The slots of several targets follow one another, and so do their maps.
        """
        spec = self.spec
        sides = range(min_side(spec), self.max_side + 1, spec.side_multiple)
        shape_fits = frame.shape[2:] == (3,) and all(side in sides for side in frame.shape[:2])
        if frame.dtype != np.uint8 or not shape_fits:
            raise ValueError(
                f"expected uint8 with sides in {sides}, not {frame.dtype} {frame.shape}"
            )
        shapes = [slots_shape(spec, targets + 1) for targets in range(spec.targets)]
        if slots.dtype != np.float32 or slots.shape not in shapes:
            raise ValueError(f"expected float32 in {shapes}, not {slots.dtype} {slots.shape}")
        return self._take_turn(frame, slots)

    def find(self, search: Search) -> Cells | None:
        """Scale, tile and sift on a device. None leaves that to the host, and to `run`."""
        return None

    def close(self) -> None:
        with self._lock:
            if self._prepared:
                self._unload()
            self._prepared, self._closed = False, True

    def _take_turn(self, frame: np.ndarray, slots: np.ndarray) -> np.ndarray:
        with self._lock:
            self.prepare()
            return self._run(frame, slots)

    @abstractmethod
    def _load(self) -> None: ...

    @abstractmethod
    def _run(self, frame: np.ndarray, slots: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _unload(self) -> None: ...
