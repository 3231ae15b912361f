"""Building blocks whose batch norms fold away, so that a shipped network is convolutions only."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class Conv(nn.Module):
    """Convolution, batch norm and an optional ReLU."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int = 1,
        *,
        stride: int = 1,
        dilation: int = 1,
        groups: int = 1,
        relu: bool = True,
    ) -> None:
        super().__init__()
        padding = dilation * (kernel // 2)
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, groups, False)
        self.norm: nn.BatchNorm2d | None = nn.BatchNorm2d(outputs)
        self.relu = relu

    def forward(self, x: Tensor) -> Tensor:
        conv = self.conv
        if self.norm is None:
            x = conv(x)
        elif self.norm.training:
            x = self.norm(conv(x))
        else:  # Scaling the weights is much cheaper than scaling the map.
            weight, bias = self._folded(self.norm)
            x = functional.conv2d(
                x, weight, bias, conv.stride, conv.padding, conv.dilation, conv.groups
            )
        return x.relu_() if self.relu else x

    def fold(self) -> None:
        """Move the batch norm into the convolution for good."""
        if self.norm is not None:
            self.conv.weight, self.conv.bias = map(nn.Parameter, self._folded(self.norm))
            self.norm = None

    def _folded(self, norm: nn.BatchNorm2d) -> tuple[Tensor, Tensor]:
        assert norm.running_var is not None
        assert norm.running_mean is not None
        gain = norm.weight * torch.rsqrt(norm.running_var + norm.eps)
        return self.conv.weight * gain[:, None, None, None], norm.bias - gain * norm.running_mean


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)  # type: ignore[no-untyped-call]


def fold_norms(network: nn.Module) -> None:
    for module in list(network.modules()):
        if isinstance(module, Conv):
            module.fold()
