"""The second stage of `edge-large`, which judges candidate objects side by side.

It sees only how candidates relate to the examples and to one another, never what they look like,
so what it learns holds for any kind of object.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from cac_edge.candidates import Fact
from cac_edge.models.layers import length

WIDTH, MESSAGE, HEADS, ROUNDS = 96, 48, 6, 3
GEOMETRY = 7  # Values for each pair.


class Round(nn.Module):
    """Each row gathers messages from the others."""

    def __init__(self, relations: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.from_pair = nn.Linear(relations, MESSAGE)
        self.from_rows = nn.Linear(WIDTH, 2 * MESSAGE)
        self.attention = nn.Linear(MESSAGE, HEADS)
        self.update = nn.Sequential(
            nn.Linear(WIDTH + HEADS * MESSAGE, 2 * WIDTH), nn.ReLU(), nn.Linear(2 * WIDTH, WIDTH)
        )

    def forward(self, state: Tensor, relations: Tensor, used: Tensor) -> Tensor:
        normal = self.norm(state)
        receiver, sender = self.from_rows(normal).chunk(2, dim=-1)
        messages = (self.from_pair(relations) + receiver[:, :, None] + sender[:, None]).relu()
        logits = 2 * self.attention(messages).transpose(2, 3) + 30 * (used[:, None, None] - 1)
        gathered = (logits.softmax(dim=-1) @ messages).flatten(2)
        return state + self.update(torch.cat([normal, gathered], dim=-1))


class Verifier(nn.Module):
    def __init__(self, groups: int) -> None:
        """A row's vector has `groups` parts of unit length."""
        super().__init__()
        self.groups = groups
        self.start = nn.Sequential(
            nn.Linear(3 * groups + 9, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH)
        )
        self.rounds = nn.ModuleList(Round(groups + GEOMETRY) for _ in range(ROUNDS))
        self.verdict = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 1))

    def forward(self, vectors: Tensor, facts: Tensor) -> Tensor:
        """The logits (B, N) that rows are wanted objects, from (B, N, D) and (B, N, `Fact`)."""
        used, placed, label = facts[..., Fact.USED], facts[..., Fact.PLACED], facts[..., Fact.LABEL]
        wanted, unwanted = label.clamp(min=0) * used, (-label).clamp(min=0) * used
        logit, sides = facts[..., Fact.LOGIT] * placed, facts[..., Fact.WIDTH : Fact.HEIGHT + 1]
        groups = vectors.unflatten(-1, (self.groups, -1)).transpose(1, 2)
        cosines = (groups @ groups.transpose(2, 3)).permute(0, 2, 3, 1)
        shares = wanted / wanted.sum(dim=1, keepdim=True).clamp(min=1)
        log_sides = sides.log()
        usual = (shares[..., None] * log_sides).sum(dim=1, keepdim=True)
        size = (log_sides - usual).mean(dim=-1)
        aspect = log_sides[..., 0] - log_sides[..., 1]
        own = [logit / 2, logit.sigmoid(), placed, wanted, unwanted, size, size.abs(), aspect.abs()]
        own.append(log_sides.mean(dim=-1) - 3.2)  # Few pixels make a vector less telling.
        likeness = [
            (cosines * shares[:, None, :, None]).sum(dim=2),
            (cosines * wanted[:, None, :, None]).amax(dim=2),
            (cosines * unwanted[:, None, :, None]).amax(dim=2),
        ]
        state = self.start(torch.cat([torch.stack(own, dim=-1), 3 * torch.cat(likeness, -1)], -1))
        geometry = _geometry(facts[..., Fact.X : Fact.Y + 1], sides, placed, size, aspect)
        relations = torch.cat([3 * cosines - 1, geometry.to(cosines.dtype)], dim=-1)
        for each in self.rounds:
            state = each(state, relations, used)
        return logit + 2 * self.verdict(state)[..., 0].float()


def _geometry(
    points: Tensor, sides: Tensor, placed: Tensor, size: Tensor, aspect: Tensor
) -> Tensor:
    """How each pair of boxes differs, and where both are in the picture, how they lie."""
    offsets = points[:, :, None] - points[:, None]
    mine, theirs = sides[:, :, None], sides[:, None]
    shared = torch.minimum((mine + theirs) / 2 - offsets.abs(), torch.minimum(mine, theirs))
    shared = functional.relu(shared)
    apart = length(2 * offsets / (mine + theirs), dim=-1)[..., 0]
    covers = [each[..., 0] * each[..., 1] for each in (shared / mine, shared / theirs)]
    lie = [*covers, (-2 * apart).exp(), (-0.3 * apart).exp()]
    both = placed[:, :, None] * placed[:, None]
    larger = size[:, :, None] - size[:, None]
    shape = (aspect.abs()[:, :, None] - aspect.abs()[:, None]).abs()
    return torch.stack([*(2 * both * each for each in lie), larger, larger.abs(), shape], dim=-1)
