"""Frames that are not yet BGR arrays on the host, and often need never be."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np


class LazyFrame(ABC):
    """`np.asarray` gives its pixels, and always the same array."""

    shape: tuple[int, int, int]
    _array: np.ndarray | None = None

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1] * self.shape[2]

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if self._array is None:
            self._array = self._convert()
        return self._array.copy() if copy else self._array

    def __getitem__(self, key: slice | tuple[slice, slice]) -> "Pixels":
        return np.asarray(self)[key]

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (np.asarray(self),)

    def halved(self, most: int) -> np.ndarray:
        """Its pixels, with the sides halved as often as that saves time, up to `most` times."""
        return np.asarray(self)

    @abstractmethod
    def _convert(self) -> np.ndarray: ...


Pixels = np.ndarray | LazyFrame
