"""Training the verifier on the candidates that the head gives, with simulated corrections."""

import torch
from torch import Tensor
from torch.nn import functional

from cac_edge.candidates import LEAST_HEAT, MOST_CANDIDATES
from cac_edge.models.edge import MAP_STRIDE, OBJECT_SIZE
from cac_edge.models.edge_vit import EdgeVit
from cac_edge.models.layers import is_peak
from cac_edge.training.answers import Answers

MATCH_REACH = 0.5  # A candidate stands for an object within this many of its sides.
# On kinds that it has not seen, the head's scores are further off than in training.
LOGIT_SHIFT, LOGIT_NOISE = 0.55, 0.3
CORRECTED_SHARE, MOST_CORRECTIONS = 0.3, 8


def verifier_loss(
    network: EdgeVit,
    keys: Tensor,
    raw: Tensor,
    vectors: Tensor,
    examples: Tensor,
    shares: Tensor,
    answers: Answers,
) -> Tensor:
    """Each question's summed loss. `vectors`, `examples` and `shares` are of its examples."""
    with torch.no_grad():
        logits, points, sides, places = candidates(raw)
        used = logits.sigmoid() > LEAST_HEAT
        true = _matched(raw, places, answers) & used
        described = network.describe(keys, torch.cat([points - sides / 2, points + sides / 2], -1))
        shift = LOGIT_SHIFT * torch.randn_like(logits[:, :1])
        logits = logits + shift + LOGIT_NOISE * torch.randn_like(logits)
        corrected = _corrected(logits, true, used)
        # A correction that was made in another photo has no place in this one.
        placed = ~(corrected & (torch.rand_like(shift) < 0.5))
        columns = [used, placed, corrected * (2 * true - 1), logits]
        own = torch.cat([torch.stack([each.float() for each in columns], -1), points, sides], -1)
        given, nothing = (shares > 0).float(), torch.zeros_like(shares)
        known = torch.stack([given, nothing, given, nothing, nothing, nothing], dim=-1)
        facts = torch.cat([own, torch.cat([known, examples[..., 2:] - examples[..., :2]], -1)], 1)
        rows = torch.cat([described, vectors[..., : described.shape[-1]]], dim=1)
    verdicts = network.verifier(rows, facts)[:, : places.shape[1]]
    losses = functional.binary_cross_entropy_with_logits(verdicts, true.float(), reduction="none")
    weights = torch.where(true, 1, answers.trust(raw).flatten(1).gather(1, places))
    return (losses * weights * (used & ~corrected)).sum(dim=1) * given.amax(dim=1)


def candidates(raw: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The surest peaks' logits, points, sides and cells."""
    # A little noise breaks the ties that bf16 leaves between neighbours.
    logits = raw[:, :1] + 1e-4 * torch.rand_like(raw[:, :1])
    logits, places = logits.masked_fill(~is_peak(logits), -20).flatten(1).topk(MOST_CANDIDATES)
    geometry, width = _at(raw[:, 2:], places), raw.shape[-1]
    middles = (torch.stack([places % width, places // width], dim=-1) + 0.5) * MAP_STRIDE
    sides = geometry[..., 2:].clamp(-2, 2).exp() * OBJECT_SIZE
    return logits, middles + geometry[..., :2] * OBJECT_SIZE, sides, places


def _matched(raw: Tensor, places: Tensor, answers: Answers) -> Tensor:
    """Whether each candidate is the surest of those that lie on its object."""
    found, true = _at(raw[:, 2:4], places), _at(answers.geometry, places)
    sides = (true[..., 2:].exp() + true[..., 2:].mean(dim=-1, keepdim=True).exp()) / 2
    apart = ((found - true[..., :2]) / sides.clamp(min=0.4)).norm(dim=-1)
    on = (apart < MATCH_REACH) & (answers.nearness.flatten(1).gather(1, places) > 0)
    owners = answers.owners.flatten(1).long().gather(1, places)
    rivals = (owners[:, :, None] == owners[:, None]) & on[:, None]
    return on & ~rivals.tril(-1).any(dim=2)


def _corrected(logits: Tensor, true: Tensor, used: Tensor) -> Tensor:
    """A few candidates of some questions, chosen as a person would: mostly the misjudged."""
    misjudged = (logits > -0.8) != true
    order = torch.rand_like(logits) + 0.8 * misjudged + 0.3 * (logits > -1.5) - 9 * ~used
    ranks = order.argsort(dim=1, descending=True).argsort(dim=1)
    draws = torch.rand_like(logits[:, :2])
    number = (draws[:, :1] < CORRECTED_SHARE) * MOST_CORRECTIONS * draws[:, 1:] ** 2
    return (ranks < number) & used


def _at(maps: Tensor, places: Tensor) -> Tensor:
    return maps.flatten(2).gather(2, places[:, None].expand(-1, maps.shape[1], -1)).transpose(1, 2)
