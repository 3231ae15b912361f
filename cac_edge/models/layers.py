"""Building blocks whose batch norms and adapters fold away, leaving convolutions only."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn
from torch.nn import functional

PIXEL_MEAN, PIXEL_SPREAD = 115, 57.5
DEAD_VARIANCE, DEAD_GAIN = 1e-5, 1000


class Network(nn.Module, ABC):
    """What a model file's graphs are made from. Images are uint8 BGR, channels last."""

    @abstractmethod
    def embed(self, crop: Tensor, box: Tensor) -> Tensor:
        """The vector of one square crop, with the example's box in it."""

    @abstractmethod
    def forward(self, frame: Tensor, slots: Tensor) -> Tensor:
        """The maps of one frame, in the order of `cac_edge.runtime.backend.Channel`."""

    def pixels(self, images: Tensor) -> Tensor:
        """One or N images as a batch, channels first, scaled as ImageNet trunks expect."""
        # TensorRT can do nothing with uint8 but cast it.
        pixels = images.to(next(self.parameters()).dtype)
        pixels = pixels[None] if pixels.ndim == 3 else pixels
        return pixels.permute(0, 3, 1, 2) * (1 / PIXEL_SPREAD) - PIXEL_MEAN / PIXEL_SPREAD


class Conv(nn.Module):
    """Convolution, batch norm and an optional ReLU."""

    conv: nn.Conv2d | nn.ConvTranspose2d
    output_axis = 0  # Of the kernel.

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
        self.adapter: nn.Conv2d | None = None
        self.relu = relu

    def forward(self, x: Tensor) -> Tensor:
        conv, norm = self.conv, self.norm
        if norm is None:
            x = conv(x)
        elif self.adapter is not None:
            x = norm(conv(x) + self.adapter(x))
        elif norm.training or norm.weight.requires_grad != conv.weight.requires_grad:
            x = norm(conv(x))
        else:  # Scaling the weights is much cheaper than scaling the map.
            gain, bias = gain_and_bias(norm)
            x = self._convolve(x, conv.weight * self._per_output(gain), bias)
        return x.relu_() if self.relu else x

    def add_adapter(self) -> None:
        """A 1x1 convolution in parallel, which starts by changing nothing."""
        conv = self.conv
        self.adapter = nn.Conv2d(conv.in_channels, conv.out_channels, 1, conv.stride[0])
        for parameter in self.adapter.parameters():
            nn.init.zeros_(parameter)

    @torch.no_grad()
    def fold(self) -> None:
        """Move the adapter and the batch norm into the convolution."""
        if self.norm is None:
            return
        gain, bias = gain_and_bias(self.norm)
        if self.adapter is not None:
            assert self.adapter.bias is not None
            self.conv.weight += functional.pad(self.adapter.weight, self.conv.padding * 2)  # type: ignore[arg-type]
            bias = bias + gain * self.adapter.bias
        # A channel that never varied in training is a constant, and its gain may overflow FP16.
        assert self.norm.running_var is not None
        dead = (self.norm.running_var < DEAD_VARIANCE) & (gain.abs() > DEAD_GAIN)
        gain, bias = gain * ~dead, torch.where(dead, self.norm.bias, bias)
        self._scale_outputs(gain)
        self.conv.bias = nn.Parameter(bias)
        self.norm = self.adapter = None

    @torch.no_grad()
    def unfold(self) -> None:
        """Give a folded layer a batch norm again, and kernels of unit length. No output changes."""
        assert self.conv.bias is not None
        lengths = self.conv.weight.transpose(0, self.output_axis).flatten(1).norm(dim=1) + 1e-6
        self._scale_outputs(1 / lengths)
        self.norm = nn.BatchNorm2d(len(lengths)).eval()
        self.norm.weight.copy_(lengths * (1 + self.norm.eps) ** 0.5)
        self.norm.bias.copy_(self.conv.bias)
        self.conv.bias = None

    def _convolve(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        conv = self.conv
        return functional.conv2d(
            x, weight, bias, conv.stride, conv.padding, conv.dilation, conv.groups
        )

    def _scale_outputs(self, gain: Tensor) -> None:
        self.conv.weight *= self._per_output(gain)

    def _per_output(self, gain: Tensor) -> Tensor:
        return gain[:, None, None, None].transpose(0, self.output_axis)


class UpConv(Conv):
    """A 3x3 transposed convolution that doubles the map's sides, batch norm and ReLU."""

    output_axis = 1

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.conv = nn.ConvTranspose2d(inputs, outputs, 3, 2, 1, output_padding=1, bias=False)

    def _convolve(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return functional.conv_transpose2d(x, weight, bias, 2, 1, output_padding=1)


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)  # type: ignore[no-untyped-call]


def gain_and_bias(norm: nn.BatchNorm2d) -> tuple[Tensor, Tensor]:
    """What a batch norm does with its stored statistics."""
    assert norm.running_var is not None
    assert norm.running_mean is not None
    gain = norm.weight * torch.rsqrt(norm.running_var + norm.eps)
    return gain, norm.bias - gain * norm.running_mean


def convs(network: nn.Module) -> list[Conv]:
    return [module for module in network.modules() if isinstance(module, Conv)]


def fold_norms(network: nn.Module) -> None:
    """Fold every layer that has something to fold, as `Conv` has."""
    for layer in list(network.modules()):
        if callable(fold := getattr(layer, "fold", None)):
            fold()


def length(x: Tensor, dim: int) -> Tensor:
    """Give it FP32: squares overflow FP16, where `normalize`'s epsilon also rounds to 0."""
    return ((x * x).sum(dim=dim, keepdim=True) + 1e-6).sqrt()


def is_peak(scores: Tensor) -> Tensor:
    return scores == functional.max_pool2d(scores, 3, stride=1, padding=1)


def count_maps(heat: Tensor, density: Tensor) -> Tensor:
    """The maps of a network that finds no points, from two of shape (1, 1, H, W)."""
    nothing = torch.zeros_like(heat)
    return torch.cat([nothing, heat, density, *[nothing] * 4], dim=1)[0]
