"""The maps that `edge` should give for a set of boxes, and the loss on its centre scores."""

from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cac_edge.models.edge import MAP_STRIDE, OBJECT_SIZE
from cac_edge.training.questions import density_map, gaussian_profiles

CORE = 0.35  # A cell may stand for an object when its nearness to the centre is above this.
GAP_TRUST = 0.1
REACH = np.arange(-6, 7)  # Cells round a centre that are near it at all.

Array = TypeVar("Array", np.ndarray, Tensor)


class Answer(NamedTuple):
    nearness: np.ndarray  # 1 at the nearest object's centre, falling to 0 around it.
    owners: np.ndarray  # That object's number.
    geometry: np.ndarray  # Its offset and log size.
    density: np.ndarray


class Answers(NamedTuple):
    """An `Answer` for each question of a batch."""

    nearness: Tensor
    owners: Tensor
    geometry: Tensor
    density: Tensor
    least_sizes: Tensor  # Pixels. Smaller objects may be unlabelled.

    def trust(self, raw: Tensor) -> Tensor:
        """For each cell of the raw maps: how far to believe labels that show nothing there."""
        sizes = raw[:, 4:].detach().mean(dim=1).exp() * OBJECT_SIZE
        return torch.where(sizes < self.least_sizes[:, None, None], GAP_TRUST, 1)


def gaussian_widths(sides: Array, sizes: Array) -> Array:
    """The sigma, in pixels, of an object's nearness along each side."""
    return (0.1 * (sides + sizes)).clip(2.5, 9)


def answer(boxes: np.ndarray, side: int, looseness: float) -> Answer:
    """Sizes are `looseness` times the boxes', as the examples were drawn."""
    cells = side // MAP_STRIDE
    if not len(boxes):
        empty = np.zeros((cells, cells), np.float32)
        return Answer(empty, empty.astype(np.int16), np.stack([empty] * 4), empty)
    boxes = boxes[: cells * cells]
    centres, sides = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
    offsets = centres[..., None] - (np.arange(cells, dtype=np.float32) + 0.5) * MAP_STRIDE
    sigmas = gaussian_widths(sides, np.sqrt(sides.prod(axis=1, keepdims=True)))
    profiles = gaussian_profiles(offsets, sigmas[..., None])

    # Nearness in the high bits and the owner in the low ones: one maximum then finds both.
    near = (centres[..., None].astype(int) // MAP_STRIDE + REACH).clip(0, cells - 1)
    across, down = np.take_along_axis(profiles, near, axis=2).transpose(1, 0, 2)
    bumps = (down[:, :, None] * across[:, None] * 2**24).astype(np.int64) << 16
    best = np.zeros(cells * cells, np.int64)
    places = near[:, 1, :, None] * cells + near[:, 0, None]
    np.maximum.at(best, places.ravel(), (bumps + np.arange(len(boxes))[:, None, None]).ravel())
    nearness, owners = np.divmod(best.reshape(cells, cells), 2**16)

    rows, columns = np.indices(owners.shape)
    geometry = [
        offsets[owners, 0, columns] / OBJECT_SIZE,
        offsets[owners, 1, rows] / OBJECT_SIZE,
        *np.log(sides * looseness / OBJECT_SIZE).T[:, owners],
    ]
    return Answer(
        (nearness / 2**24).astype(np.float32),
        owners.astype(np.int16),
        np.stack(geometry, dtype=np.float32),
        density_map(profiles),
    )


def centre_loss(raw: Tensor, answers: Answers, empty_weight: float) -> Tensor:
    """A focal loss in which each object's positive is a sure cell close to its centre.

    With no leeway, doubt about the centre lowers the score; with much, peaks fall on a lattice.
    Real frames hold far more empty ground per object than a small scene does, so a false peak
    with no object near it costs `empty_weight` times more.
    """
    logits, nearness, owners = raw[:, 0], answers.nearness, answers.owners
    with torch.no_grad():
        core, numbers = nearness > CORE, owners.flatten(1).long()
        merit = (logits + 8 * nearness.log()).masked_fill(~core, -torch.inf).flatten(1)
        best = torch.full_like(merit, -torch.inf).scatter_reduce(1, numbers, merit, "amax")
        positive = (merit == best.gather(1, numbers)).view_as(core) & core
        beside = functional.max_pool2d(positive.float(), 3, 1, 1) > 0
        double = (logits == functional.max_pool2d(logits, 3, 1, 1)) & ~beside
        empty = functional.max_pool2d(positive.float(), 13, 1, 6) == 0
        cost = (1 - nearness * ~double) ** 4 * (1 + (empty_weight - 1) * empty)
        cost = cost * torch.where(nearness > 0.01, 1, answers.trust(raw))
    heat = logits.sigmoid()
    missed = (1 - heat) ** 2 * functional.softplus(-logits)
    return torch.where(positive, missed, cost * heat**2 * functional.softplus(logits))
