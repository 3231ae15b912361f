"""The losses of the `edge` network."""

import torch
from torch import Tensor
from torch.nn import functional

from cac_edge.models.edge import Edge
from cac_edge.training.batches import Batch

# Cells learn an object's box when their nearness to its centre is above this.
CORE = 0.35
# Real frames hold far more empty ground per object than a small scene does, so a false peak
# with no object near it costs this many times more.
EMPTY_GROUND_WEIGHT = 4


def edge_losses(network: Edge, batch: Batch) -> dict[str, Tensor]:
    """The weighted terms, whose sum is minimised."""
    keys = network.keys(batch.images)
    vectors = network.pool(keys[batch.reference], batch.examples)
    raw = network.match(keys[batch.asked], torch.cat([vectors, batch.shares[..., None]], dim=-1))
    # Crowded scenes count for more than sparse ones, but not in proportion.
    weights = 1 / (batch.density.sum(dim=(1, 2), keepdim=True) + 8) / len(raw)

    core = batch.nearness * (batch.nearness > CORE)
    errors = (raw[:, 2:] - batch.geometry).abs()
    geometry = (2 * errors[:, :2].sum(dim=1) + errors[:, 2:].sum(dim=1)) * core
    density = functional.binary_cross_entropy_with_logits(
        raw[:, 1], batch.density, reduction="none"
    )
    return {
        "centres": (_centre_loss(raw[:, 0], batch.nearness) * weights).sum(),
        "geometry": 0.12 * (geometry * weights).sum(),
        "density": 0.2 * (density * weights).sum(),
    }


def _centre_loss(logits: Tensor, nearness: Tensor) -> Tensor:
    """CenterNet's focal loss: the nearest cell is the positive, and near misses cost little."""
    positive = (nearness == functional.max_pool2d(nearness, 3, 1, 1)) & (nearness > CORE)
    heat = logits.sigmoid()
    missed = (1 - heat) ** 2 * functional.softplus(-logits)
    invented = (1 - nearness) ** 4 * heat**2 * functional.softplus(logits)
    empty = functional.max_pool2d(positive.float(), 13, 1, 6) == 0
    return torch.where(positive, missed, invented * (1 + (EMPTY_GROUND_WEIGHT - 1) * empty))
