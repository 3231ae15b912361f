"""The first stages of ImageNet networks, with their layers in the published order."""

from torch import Tensor, nn

from cac_edge.models.layers import Conv, Residual


def _inverted_bottleneck(inputs: int, hidden: int, kernel: int, stride: int = 1) -> list[Conv]:
    return [
        Conv(inputs, hidden),
        Conv(hidden, hidden, kernel, stride=stride, groups=hidden),
        Conv(hidden, 96, relu=False),
    ]


class MobileNet(nn.Module):
    """MobileNetV4-Conv-Small down to stride 16.

    The stage's last block is left out: its gains of up to 48 cost FP16 headroom for no accuracy.
    """

    fine_channels, channels = 64, 96

    def __init__(self) -> None:
        super().__init__()
        self.to_stride4 = nn.Sequential(
            Conv(3, 32, 3, stride=2), Conv(32, 32, 3, stride=2), Conv(32, 32)
        )
        self.to_stride8 = nn.Sequential(Conv(32, 96, 3, stride=2), Conv(96, 64))
        self.to_stride16 = nn.Sequential(
            Conv(64, 64, 5, groups=64, relu=False),
            *_inverted_bottleneck(64, 192, 5, stride=2),
            *(Residual(*_inverted_bottleneck(96, 192, 3)) for _ in range(4)),
        )

    def forward(self, pixels: Tensor) -> Tensor:
        return self.to_stride16(self.to_stride8(self.to_stride4(pixels)))

    def published_names(self) -> list[tuple[str, str]]:
        """The convolution and batch norm of each layer in timm's checkpoint."""
        names = [("conv_stem", "bn1")]
        names += [(f"blocks.{s}.{b}.conv", f"blocks.{s}.{b}.bn1") for s in (0, 1) for b in (0, 1)]
        parts = ["0.dw_start"]
        parts += [f"{b}.{part}" for b in range(5) for part in ("pw_exp", "dw_mid", "pw_proj")]
        return names + [(f"blocks.2.{part}.conv", f"blocks.2.{part}.bn") for part in parts]


class BasicBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.change = nn.Sequential(
            Conv(inputs, outputs, 3, stride=stride), Conv(outputs, outputs, 3, relu=False)
        )
        self.shortcut = Conv(inputs, outputs, stride=stride, relu=False) if stride > 1 else None

    def forward(self, x: Tensor) -> Tensor:
        return (self.change(x) + (x if self.shortcut is None else self.shortcut(x))).relu_()


class ResNet18(nn.Module):
    """ResNet-18 down to the first block at stride 16."""

    fine_channels, channels = 128, 256

    def __init__(self) -> None:
        super().__init__()
        self.to_stride4 = nn.Sequential(
            Conv(3, 64, 7, stride=2), nn.MaxPool2d(3, 2, 1), BasicBlock(64, 64), BasicBlock(64, 64)
        )
        self.to_stride8 = nn.Sequential(BasicBlock(64, 128), BasicBlock(128, 128))
        self.to_stride16 = nn.Sequential(BasicBlock(128, 256))

    def published_names(self) -> list[tuple[str, str]]:
        return _resnet_names((2, 2, 1), convs_per_block=2)


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, hidden: int, stride: int) -> None:
        super().__init__()
        self.reduce = Conv(inputs, hidden)
        self.spatial = Conv(hidden, hidden, 3, stride=stride)
        self.expand = Conv(hidden, 4 * hidden, relu=False)
        reshapes = inputs != 4 * hidden
        self.shortcut = Conv(inputs, 4 * hidden, stride=stride, relu=False) if reshapes else None

    def forward(self, x: Tensor) -> Tensor:
        change = self.expand(self.spatial(self.reduce(x)))
        return (change + (x if self.shortcut is None else self.shortcut(x))).relu_()


class ResNet50(nn.Sequential):
    """Cut after conv3_x for a stride of 8, or after conv4_x for 16."""

    def __init__(self, stride: int) -> None:
        super().__init__()
        self.stem = nn.Sequential(Conv(3, 64, 7, stride=2), nn.MaxPool2d(3, 2, 1))
        self.channels = 64
        self._depths = {8: (3, 4), 16: (3, 4, 6)}[stride]
        for stage, depth in enumerate(self._depths):
            hidden = 64 << stage
            first = Bottleneck(self.channels, hidden, 2 if stage else 1)
            rest = (Bottleneck(4 * hidden, hidden, 1) for _ in range(depth - 1))
            self.add_module(f"conv{stage + 2}", nn.Sequential(first, *rest))
            self.channels = 4 * hidden

    def published_names(self) -> list[tuple[str, str]]:
        return _resnet_names(self._depths, convs_per_block=3)


def _resnet_names(depths: tuple[int, ...], convs_per_block: int) -> list[tuple[str, str]]:
    """The convolution and batch norm of each layer in timm's, torchvision's and SwAV's."""
    names = [("conv1", "bn1")]
    for stage, depth in enumerate(depths, start=1):
        for index in range(depth):
            block = f"layer{stage}.{index}"
            names += [
                (f"{block}.conv{i + 1}", f"{block}.bn{i + 1}") for i in range(convs_per_block)
            ]
            if index == 0 and (stage > 1 or convs_per_block == 3):
                names.append((f"{block}.downsample.0", f"{block}.downsample.1"))
    return names


Trunk = MobileNet | ResNet18 | ResNet50
