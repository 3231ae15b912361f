"""GCNet of Wang, Li, Zhou, Taylor and Gong (2023): a count with no examples, learnt from counts."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from cac_edge.models.layers import Conv, Network, count_maps
from cac_edge.models.trunks import MobileNet, ResNet50

CHANNELS = 256
TOKENS = 16
STRIDE = 16
PATCH_CELLS = 8

TrunkName = Literal["resnet50", "compact"]
Variant = Literal["B0", "B1", "B2", "B3", "B4"]
# The paper's ablations: recalibration (M), its dual attention (D) and the counter (C).
PARTS = {"B0": "", "B1": "MD", "B2": "C", "B3": "MC", "B4": "MDC"}


class Stem(nn.Module):
    """A trunk, projected to 256 channels at stride 16."""

    def __init__(self, trunk: TrunkName) -> None:
        super().__init__()
        self.trunk = ResNet50(STRIDE) if trunk == "resnet50" else MobileNet()
        self.project = Conv(self.trunk.channels, CHANNELS, relu=False)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.project(self.trunk(pixels))


class Simulator(nn.Module):
    """The pseudo-exemplar simulator: 16 tokens from the mean of all 8x8 patches of a square map."""

    def __init__(self, trunk: TrunkName) -> None:
        super().__init__()
        self.stem = Stem(trunk)
        self.tokenise = nn.Conv2d(CHANNELS, CHANNELS, 2, stride=2)  # Projects each 2x2 sub-patch.
        assert self.tokenise.bias is not None
        nn.init.ones_(self.tokenise.bias)  # Every cell starts out similar, so every cell learns.

    def forward(self, pixels: Tensor) -> Tensor:
        # Tokens scale the whole count. Undamped, one step of training can turn their sign.
        patch = mean_patch(self.stem(pixels)) / 32
        return self.tokenise(patch).flatten(2).transpose(1, 2)


def mean_patch(features: Tensor) -> Tensor:
    """The mean of the unfolded patches, as two one-dimensional average pools."""
    window = features.shape[-1] - PATCH_CELLS + 1
    return functional.avg_pool2d(functional.avg_pool2d(features, (window, 1), 1), (1, window), 1)


class AnisotropicEncoder(nn.Module):
    """Kernels along the rows, the columns and the channels, mixed by the given weights."""

    def __init__(self) -> None:
        super().__init__()
        self.directions = nn.ModuleList(
            nn.Conv2d(CHANNELS, CHANNELS, kernel, padding=padding)
            for kernel, padding in (((1, 3), (0, 1)), ((3, 1), (1, 0)), ((1, 1), (0, 0)))
        )
        self.integrate = Conv(CHANNELS, CHANNELS, 3)

    def forward(self, features: Tensor, weights: Tensor) -> Tensor:
        mixed = features
        for index, direction in enumerate(self.directions):
            mixed = mixed + weights[:, index, None, None, None] * direction(features)
        return self.integrate(mixed)


class Condenser(nn.Module):
    """Dual attention: tokens weigh the three directions, and the Gram matrix weighs the tokens."""

    def __init__(self) -> None:
        super().__init__()
        self.to_directions = nn.Sequential(
            nn.Linear(TOKENS * CHANNELS, 16), nn.ReLU(), nn.Linear(16, 3)
        )
        self.from_rows = nn.Linear(CHANNELS, 1)
        self.to_tokens = nn.Linear(CHANNELS, TOKENS)

    def forward(self, features: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
        # FP32, then scaled by its own size: the sum over a large frame overflows FP16.
        with torch.autocast(features.device.type, enabled=False):
            flat = features.float().flatten(2)
            gram = flat @ flat.transpose(1, 2)
            gram = gram / (gram.abs().mean(dim=(1, 2), keepdim=True) + 1e-6)
        rows = self.from_rows(gram.to(features.dtype))[..., 0].tanh()
        directions = self.to_directions(tokens.flatten(1) / TOKENS)
        return directions.softmax(dim=1), self.to_tokens(rows).softmax(dim=1)


class LocationAwareCounter(nn.Module):
    """Features summed by similarity, then three linear layers, all in FP32.

    The layers have no bias, so twice as much of the same scene counts twice as many.
    """

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ParameterList(
            torch.randn(outputs, inputs) * inputs**-0.5 + mean / inputs
            for inputs, outputs, mean in ((CHANNELS, 64, 2), (64, 32, 2), (32, 1, 2))
        )

    def forward(self, features: Tensor, similarity: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            x = (features.float() * similarity).sum(dim=(2, 3)) / 8
            for index, weight in enumerate(self.layers):
                x = functional.linear(functional.leaky_relu(x, 0.1) if index else x, weight.float())
        return x[:, 0]


class BaselineCounter(nn.Module):
    """BMNet's convolutional counter with pooling for its upsampling, as in the paper's Table I."""

    def __init__(self) -> None:
        super().__init__()
        self.maps = nn.Sequential(
            Conv(CHANNELS + 1, 196, 7),
            nn.MaxPool2d(3, 2, 1),
            Conv(196, 128, 5),
            nn.MaxPool2d(3, 2, 1),
            Conv(128, 64, 3),
        )
        self.regress = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 1))

    def forward(self, features: Tensor, similarity: Tensor) -> Tensor:
        maps = self.maps(torch.cat([features, similarity.to(features.dtype)], dim=1))
        return self.regress(maps.float().mean(dim=(2, 3)).to(maps.dtype))[:, 0].float()


class Gcnet(Network):
    def __init__(self, trunk: TrunkName = "resnet50", variant: Variant = "B4") -> None:
        super().__init__()
        parts = PARTS[variant]
        self.stem = Stem(trunk)
        self.simulator = Simulator(trunk)
        self.encoder = AnisotropicEncoder() if "M" in parts else None
        self.condenser = Condenser() if "D" in parts else None
        self.counter = LocationAwareCounter() if "C" in parts else BaselineCounter()
        self.guide: Simulator | None = None  # GCNet+Exemplar's third stem, in training only.

    def features(self, images: Tensor) -> Tensor:
        """With a rim of one cell round the image, which `count` drops.

        Outermost cells have features unlike any others, and would come to carry the count.
        """
        return self.stem(functional.pad(self.pixels(images), (STRIDE,) * 4))

    def count(self, features: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Counts (N,) and self-similarity maps (N, 1, H, W), from `features` and `simulator`."""
        if self.encoder is not None:
            if self.condenser is None:
                directions = torch.ones_like(tokens[:, :3, 0]) / 3
                attention = torch.ones_like(tokens[..., 0]) / TOKENS
            else:
                directions, attention = self.condenser(features, tokens)
            features = self.encoder(features, directions)
            tokens = tokens * (1 + attention[..., None])
        features = features[..., 1:-1, 1:-1]
        mean_token = tokens.float().mean(dim=1)[..., None, None]
        similarity = (features.float() * mean_token).mean(dim=1, keepdim=True)
        return self.counter(features, similarity), similarity

    def embed(self, crop: Tensor, box: Tensor) -> Tensor:
        """The pseudo-exemplar tokens of a whole frame, resized to a square."""
        return self.simulator(self.pixels(crop)).flatten()

    def forward(self, frame: Tensor, slots: Tensor) -> Tensor:
        features = self.features(frame)
        tokens = slots[:, :-1].reshape(1, TOKENS, CHANNELS).to(features.dtype)
        count, similarity = self.count(features, tokens)
        positive = similarity.relu()
        heat = positive / (positive.amax(dim=(2, 3), keepdim=True) + 0.01)
        shares = heat + 1e-6
        return count_maps(heat, shares * (count.relu() / shares.sum(dim=(2, 3), keepdim=True)))
