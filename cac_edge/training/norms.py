"""Measuring batch norms' statistics once, for training that then leaves them alone."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from cac_edge.models.layers import gain_and_bias


@torch.no_grad()
def measure_norms(
    norms: list[nn.BatchNorm2d], run: Callable[[], object], keep_outputs: bool
) -> None:
    """Store the statistics of what reaches each norm in `run`.

    With `keep_outputs`, their weights and biases make up for the change.
    """

    def measure(norm: nn.BatchNorm2d, inputs: tuple[Tensor, ...]) -> None:
        gain, bias = gain_and_bias(norm)
        variance, mean = torch.var_mean(inputs[0].float(), dim=(0, 2, 3))
        # A channel that is quiet here may not be in the next batch.
        norm.running_mean, norm.running_var = mean, variance + 0.05 * variance.mean()
        if keep_outputs:
            norm.weight.copy_(gain * (norm.running_var + norm.eps).sqrt())
            norm.bias.copy_(bias + gain * mean)
        norm.eval()

    # Training mode keeps a layer from folding its norm away, until the hook has seen its input.
    hooks = [norm.train().register_forward_pre_hook(measure) for norm in norms]
    run()
    for hook in hooks:
        hook.remove()
