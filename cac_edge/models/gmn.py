"""The Generic Matching Network of Lu, Xie and Zisserman, "Class-Agnostic Counting" (2018)."""

import math
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from cac_edge.models.layers import Conv, Network, UpConv, is_peak, length
from cac_edge.models.trunks import Bottleneck, ResNet50

EXEMPLAR_SIDE = 63
FEATURE_CHANNELS = 512
HEAD_CHANNELS = 256
TAPS = 9
MAP_STRIDE = 4
MASS = 100  # What one object adds to the similarity map.

Pooling = Literal["max", "mean"]  # The paper says the first; the authors' code does the second.


class Relation(Conv):
    """The 3x3 convolution over [exemplar : image], kept as one kernel for each half.

    Until it is folded, the exemplar's kernel is stored as a small departure from minus the image's.
    The layer then sees image minus exemplar; with free kernels, short runs never learn to compare.
    """

    def __init__(self) -> None:
        super().__init__(FEATURE_CHANNELS, HEAD_CHANNELS, 3)
        self.from_exemplar = nn.Parameter(torch.zeros(TAPS * HEAD_CHANNELS, FEATURE_CHANNELS))
        with torch.no_grad():  # Taps that share a part compare a neighbourhood, not its noise.
            self.conv.weight += self.conv.weight[..., 1:2, 1:2].clone()

    def biases(self, vectors: Tensor) -> Tensor:
        """(N, 9 x C): what each tap of the exemplar's kernel adds to a cell."""
        return functional.linear(vectors, self._exemplar_kernel())

    def cached(self, from_image: Tensor, biases: Tensor) -> Tensor:
        """A tap that falls on the padding adds nothing, so border cells get fewer biases."""
        batch, channels, height, width = from_image.shape
        inside = functional.pad(torch.ones_like(from_image[0, 0]), (1, 1, 1, 1))
        taps = [inside[y : y + height, x : x + width] for y in range(3) for x in range(3)]
        added = torch.stack(taps, dim=-1).flatten(0, 1) @ biases.unflatten(1, (TAPS, channels))
        added = added.reshape(batch, height, width, channels).permute(0, 3, 1, 2)
        return self.activate(from_image + added)

    def concatenated(self, features: Tensor, vectors: Tensor) -> Tensor:
        """The published form, which does twice the work for the same result."""
        first = self._exemplar_kernel().unflatten(0, (3, 3, -1)).permute(2, 3, 0, 1)
        both = torch.cat([vectors[..., None, None].expand_as(features), features], dim=1)
        kernel = torch.cat([first, self.conv.weight], dim=1)
        return self.activate(functional.conv2d(both, kernel, self.conv.bias, padding=1))

    def activate(self, x: Tensor) -> Tensor:
        return (x if self.norm is None else self.norm(x)).relu()

    @torch.no_grad()
    def fold(self) -> None:
        self.from_exemplar.copy_(self._exemplar_kernel())
        super().fold()

    @torch.no_grad()
    def unfold(self) -> None:
        super().unfold()
        self.from_exemplar.copy_(TAPS * (self.from_exemplar + self._image_kernel()))

    def _exemplar_kernel(self) -> Tensor:
        if self.norm is None:
            return self.from_exemplar
        return self.from_exemplar / TAPS - self._image_kernel()

    def _image_kernel(self) -> Tensor:
        return self.conv.weight.permute(2, 3, 0, 1).flatten(0, 2)

    def _scale_outputs(self, gain: Tensor) -> None:
        super()._scale_outputs(gain)
        self.from_exemplar.mul_(gain.repeat(TAPS)[:, None])


class Gmn(Network):
    """Args:
    sigma: The width, in map cells, of the Gaussian that it learns to put on each object.
    margin: Cells at each edge of the exemplar's 8x8 map that are context, and not pooled.
    """

    def __init__(self, sigma: float = 2.0, pooling: Pooling = "max", margin: int = 0) -> None:
        super().__init__()
        self.pooling, self.pooled = pooling, slice(margin, 8 - margin)
        self.peak_height = MASS / (2 * math.pi * sigma**2)
        self.exemplar_trunk, self.image_trunk = ResNet50(stride=8), ResNet50(stride=8)
        self.exemplar_scale = nn.Parameter(torch.full((1, 1), 15.0))
        self.image_scale = nn.Parameter(torch.full((1, 1, 1, 1), 15.0))
        self.relation = Relation()
        self.upsample = UpConv(HEAD_CHANNELS, HEAD_CHANNELS)
        self.predict = nn.Conv2d(HEAD_CHANNELS, 1, 3, padding=1)
        nn.init.normal_(self.predict.weight, std=0.002)

    def add_adapters(self) -> None:
        """Leave only new adapters, the batch norms and the two scales to be trained."""
        self.requires_grad_(False)
        for module in list(self.modules()):
            if isinstance(module, Bottleneck):
                module.spatial.add_adapter()
            elif isinstance(module, nn.BatchNorm2d):
                module.requires_grad_(True)
        self.exemplar_scale.requires_grad = self.image_scale.requires_grad = True

    def vectors(self, patches: Tensor) -> Tensor:
        """(N, 512) for exemplar patches."""
        cells = self.exemplar_trunk(self.pixels(patches))[..., self.pooled, self.pooled]
        pooled = cells.amax(dim=(2, 3)) if self.pooling == "max" else cells.mean(dim=(2, 3))
        return _unit(pooled) * self.exemplar_scale

    def features(self, images: Tensor) -> Tensor:
        """(N, 512, H / 8, W / 8) for images."""
        return _unit(self.image_trunk(self.pixels(images))) * self.image_scale

    def similarity(self, related: Tensor) -> Tensor:
        """The stride-4 map before its ReLU, from the relation convolution's output."""
        return self.predict(self.upsample(related)).float()

    def embed(self, crop: Tensor, box: Tensor) -> Tensor:
        """The exemplar's half of the relation convolution, then its log width and height."""
        log_sides = torch.log(box[2:] - box[:2])
        biases = self.relation.biases(self.vectors(crop))[0]
        return torch.cat([biases, log_sides - log_sides.mean(dim=0, keepdim=True)])

    def forward(self, frame: Tensor, slots: Tensor) -> Tensor:
        # The biases are linear in the exemplar, so their mean is that of the mean exemplar.
        mean = (slots[:, :-1] * slots[:, -1:]).sum(dim=0, keepdim=True)
        from_image = self.relation.conv(self.features(frame))
        related = self.relation.cached(from_image, mean[:, :-2].to(from_image.dtype))
        raw = self.similarity(related)
        similarity, nothing = raw.relu(), torch.zeros_like(raw)
        heat = (similarity / self.peak_height).clamp(max=1)
        log_sides = nothing + mean[:, -2:, None, None]
        maps = [heat * is_peak(raw), heat, similarity / MASS, nothing, nothing, log_sides]
        return torch.cat(maps, dim=1)[0]


def _unit(x: Tensor) -> Tensor:
    single = x.float()
    return (single / length(single, dim=1)).to(x.dtype)
