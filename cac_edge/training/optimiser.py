"""A recipe's optimiser and its schedule of rates."""

import torch
from torch import Tensor, nn

from cac_edge.training.recipe import Recipe

WARMUP_STEPS = 150


class Optimiser:
    def __init__(self, network: nn.Module, recipe: Recipe) -> None:
        self._recipe = recipe
        groups: dict[tuple[float, float], list[Tensor]] = {}
        for name, parameter in network.named_parameters():
            rate = recipe.trunk_rate if "trunk." in name else recipe.head_rate
            decay = recipe.weight_decay if parameter.numel() > parameter.shape[0] else 0
            groups.setdefault((rate, decay), []).append(parameter)
        self.parameters = [parameter for group in groups.values() for parameter in group]
        self._adam = torch.optim.Adam(
            [{"params": p, "peak": rate, "weight_decay": d} for (rate, d), p in groups.items()],
            betas=(0.9, 0.99),
            decoupled_weight_decay=recipe.optimiser == "adamw",
            fused=True,
        )

    def step(self, step: int, progress: float) -> None:
        share = rate_share(self._recipe, step, progress)
        for group in self._adam.param_groups:
            group["lr"] = group["peak"] * share
        self._adam.step()

    def moments(self) -> dict[str, Tensor]:
        return {
            f"{index}/{name}": tensor
            for index, state in self._adam.state_dict()["state"].items()
            for name, tensor in state.items()
        }

    def restore(self, moments: dict[str, Tensor]) -> None:
        state = self._adam.state_dict()
        for key, tensor in moments.items():
            index, name = key.split("/")
            like = self.parameters[int(index)]
            # The fused step needs moments laid out in memory as their parameters are.
            moment = torch.empty_like(like).copy_(tensor) if tensor.shape == like.shape else tensor
            state["state"].setdefault(int(index), {})[name] = moment
        self._adam.load_state_dict(state)


def rate_share(recipe: Recipe, step: int, progress: float) -> float:
    """How much of the recipe's rates applies at this step."""
    if recipe.schedule == "stepped":
        return 0.1 ** sum(step >= drop for drop in recipe.drops)
    # A short run warms up over a twentieth of its length, but never in under 20 steps.
    warmth = min(max((step + 1) / WARMUP_STEPS, 20 * progress), (step + 1) / 20)
    return min(warmth, 1, 1.25 * (1 - progress) + 0.01)
