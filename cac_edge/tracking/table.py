"""Named columns that are sliced by row together, like a structured array but quick.

Each column is contiguous, so NumPy's loops run along the rows and not along an (x, y) pair.
"""

import math
from collections.abc import Sequence
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

Column = tuple[Any, ...]  # A name, a type, and for several values in a row, their number.
_Layout = dict[str, tuple[int, int | slice, np.dtype]]
_BLOCK_TYPES = (np.uint8, np.uint32, np.uint64)  # Columns of one item size share a block.


class Table:
    __slots__ = ("_blocks", "_layout", "_views")

    def __init__(self, layout: _Layout, blocks: list[np.ndarray]) -> None:
        self._layout, self._blocks = layout, blocks
        self._views: dict[str, np.ndarray] = {}

    @classmethod
    def of(cls, columns: Sequence[Column]) -> "Table":
        """With no rows."""
        layout: _Layout = {}
        used, item_sizes = [0] * len(_BLOCK_TYPES), [np.dtype(t).itemsize for t in _BLOCK_TYPES]
        for name, kind, *width in columns:
            block = item_sizes.index(np.dtype(kind).itemsize)
            start, used[block] = used[block], used[block] + math.prod(width)
            layout[name] = block, slice(start, used[block]) if width else start, np.dtype(kind)
        return cls(layout, [np.zeros((n, 0), t) for n, t in zip(used, _BLOCK_TYPES, strict=True)])

    @staticmethod
    def join(parts: Sequence["Table"]) -> "Table":
        blocks = zip(*(part._blocks for part in parts), strict=True)
        return Table(parts[0]._layout, [np.concatenate(each, axis=1) for each in blocks])

    @property
    def names(self) -> list[str]:
        return list(self._layout)

    @property
    def nbytes(self) -> int:
        return sum(block.nbytes for block in self._blocks)

    def zeros(self, rows: int) -> "Table":
        return Table(self._layout, [np.zeros((len(b), rows), b.dtype) for b in self._blocks])

    def copy(self) -> "Table":
        return Table(self._layout, [block.copy() for block in self._blocks])

    def __len__(self) -> int:
        return self._blocks[0].shape[1]

    @overload
    def __getitem__(self, key: str) -> np.ndarray: ...

    @overload
    def __getitem__(self, key: np.ndarray) -> "Table": ...

    def __getitem__(self, key: str | np.ndarray) -> "np.ndarray | Table":
        """A column itself, or a copy of the rows that a mask or indices choose."""
        if isinstance(key, str):
            if (column := self._views.get(key)) is None:
                block, place, kind = self._layout[key]
                column = self._views[key] = self._blocks[block][place].view(kind).T
            return column
        rows = _indices(key)
        return Table(self._layout, [block.take(rows, axis=1) for block in self._blocks])

    def __setitem__(self, key: str | np.ndarray, value: "ArrayLike | Table") -> None:
        if isinstance(key, str):
            if value is not (column := self[key]):
                column[:] = value
            return
        assert isinstance(value, Table)
        rows = _indices(key)
        for block, new in zip(self._blocks, value._blocks, strict=True):
            block[:, rows] = new


def _indices(key: np.ndarray) -> np.ndarray:
    return np.flatnonzero(key) if key.dtype == bool else key
