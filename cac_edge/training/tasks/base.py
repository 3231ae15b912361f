"""What the training loop needs to know about an architecture."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

import numpy as np
from numpy.random import Generator
from torch import Tensor

from cac_edge.model_file import Spec
from cac_edge.models.layers import Network
from cac_edge.training.recipe import Recipe
from cac_edge.training.sources import Data

N = TypeVar("N", bound=Network)
R = TypeVar("R", bound=Recipe)
B = TypeVar("B", bound=tuple[np.ndarray | Tensor, ...])


@dataclass(frozen=True)
class Task(ABC, Generic[R, N, B]):
    recipe: R
    # Whether every batch has one shape and `losses` never waits for the device.
    capturable: ClassVar[bool] = False

    @abstractmethod
    def spec(self) -> Spec:
        """How the exported model is fed and read."""

    @abstractmethod
    def network(self) -> N:
        """A new network with random weights."""

    @abstractmethod
    def batches(self, data: Data) -> Callable[[Generator], B]:
        """A maker of batches, as named tuples of tensors. It must survive pickling."""

    @abstractmethod
    def losses(self, network: N, batch: B) -> dict[str, Tensor]:
        """The weighted terms, whose sum is minimised."""


def count_error(density: Tensor, true: Tensor) -> Tensor:
    """The squared error of each map's sum, over a variance that grows with the count."""
    counts = true.sum(dim=(1, 2))
    return ((density.sum(dim=(1, 2)) - counts) ** 2 / (counts + 8)).mean()
