"""The `edge` network: an ImageNet trunk, grouped cosine matching and a small counting head."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from cac_edge.models.layers import Conv, Network, Residual, is_peak, length
from cac_edge.models.trunks import MobileNet, ResNet18

KEY_CHANNELS = 128
GROUPS = 8
SLOTS = 8
SHAPE_VALUES = 4
RAW_MAPS = 6
KEY_STRIDE = 8
MAP_STRIDE = 4
OBJECT_SIZE = 24
# Half the groups describe an example's centre and half its whole box (sigma over box side).
POOL_WIDTHS = (0.12, 0.33)

EdgeTrunk = Literal["mobilenet", "resnet18"]


class Edge(Network):
    """Finds objects that resemble a set of examples."""

    def __init__(
        self, trunk: EdgeTrunk = "mobilenet", channels: int = 48, context: bool = False
    ) -> None:
        """`channels` is the head's width. With `context` it also looks round at half resolution."""
        super().__init__()
        self.trunk: MobileNet | ResNet18 = MobileNet() if trunk == "mobilenet" else ResNet18()
        self.from_fine = Conv(self.trunk.fine_channels, KEY_CHANNELS, relu=False)
        self.from_coarse = Conv(self.trunk.channels, KEY_CHANNELS, relu=False)
        self.blend = Residual(
            Conv(KEY_CHANNELS, KEY_CHANNELS, 3, groups=KEY_CHANNELS),
            Conv(KEY_CHANNELS, KEY_CHANNELS, relu=False),
        )
        self.appearance = Conv(KEY_CHANNELS, channels, relu=False)
        self.from_similarity = Conv(2 * GROUPS, channels, relu=False)
        self.condition = nn.Sequential(
            nn.Linear(KEY_CHANNELS + SHAPE_VALUES + GROUPS + 1, 96),
            nn.ReLU(),
            nn.Linear(96, 2 * channels),
        )
        wider: list[nn.Module] = [Conv(channels, channels, 3, dilation=2)]
        if context:
            down = Conv(channels, channels, 3, stride=2)
            wider = [down, Residual(*wider), Conv(channels, channels, 3), nn.Upsample(None, 2.0)]
        self.head = nn.Sequential(
            Conv(channels, channels, 3), Residual(*wider), Residual(Conv(channels, channels, 3))
        )
        self.predict = _predictor(channels)

    def keys(self, images: Tensor) -> Tensor:
        """The stride-8 map of one or N images, which examples are pooled from and matched to."""
        fine = self.trunk.to_stride8(self.trunk.to_stride4(self.pixels(images)))
        coarse = self.from_coarse(self.trunk.to_stride16(fine))
        coarse = functional.interpolate(coarse, scale_factor=2.0)
        return self.blend(self.from_fine(fine) + coarse)

    def pool(self, keys: Tensor, boxes: Tensor) -> Tensor:
        """One vector per box: maps (N, C, H, W) and boxes (N, K, 4) give (N, K, D)."""
        centres, sides = (boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]
        cells = [torch.arange(keys.shape[axis], device=keys.device) for axis in (3, 2)]
        halves = []
        for half, width in zip(keys.float().chunk(2, dim=1), POOL_WIDTHS, strict=True):
            sigma = (sides * width).clamp(min=KEY_STRIDE * 0.4)
            across, down = (
                torch.softmax(
                    -0.5
                    * (((cell + 0.5) * KEY_STRIDE - centres[..., i, None]) / sigma[..., i, None])
                    ** 2,
                    dim=-1,
                )
                for i, cell in enumerate(cells)
            )
            weights = (down[..., :, None] * across[..., None, :]).flatten(2)
            halves.append(weights @ half.flatten(2).transpose(1, 2))
        grouped = torch.cat(halves, dim=-1).unflatten(-1, (GROUPS, -1))
        units = (grouped / length(grouped, dim=-1)).flatten(2)
        return torch.cat([units, _shape_values(sides)], dim=-1)

    def match(self, keys: Tensor, slots: Tensor, hint: Tensor | None = None) -> Tensor:
        """Raw stride-4 maps: centre logit, density logit, x and y offset, log width and height.

        `slots` is (N, K, D + 1): example vectors, each followed by its share of the examples.
        All zeros ask for whatever repeats. One map of keys may serve all N.
        A `hint` is added to the head's input.
        """
        batch, _, height, width = keys.shape
        vectors, shares = slots[..., :-1], slots[..., -1:]
        mean = (vectors * shares).sum(dim=1, keepdim=True)
        queries = torch.cat([mean, vectors], dim=1)[..., :KEY_CHANNELS]
        queries = queries.unflatten(-1, (GROUPS, -1)).transpose(1, 2)

        grouped = keys.float().reshape(batch, GROUPS, KEY_CHANNELS // GROUPS, -1)
        with torch.autocast(keys.device.type, enabled=False):
            dots = queries @ grouped
        similarity = torch.cat([dots[:, :, :1], dots[:, :, 1:].amax(2, keepdim=True)], dim=2)
        similarity = (similarity / length(grouped, dim=2)).reshape(-1, 2 * GROUPS, height, width)

        # How well the examples agree, and how many there are, tell the head how strict to be.
        agreement = length(queries[:, :, 0], dim=-1)[..., 0]
        summary = torch.cat([mean[:, 0], agreement, (shares * shares).sum(dim=1)], dim=-1)
        gain, bias = self.condition(summary.to(keys.dtype))[..., None, None].chunk(2, dim=1)
        evidence = self.from_similarity(similarity.to(keys.dtype))
        evidence = evidence if hint is None else evidence + hint
        hidden = (self.appearance(keys) * (gain + 0.5) + bias + evidence).relu()
        return functional.pixel_shuffle(self.predict(self.head(hidden)), 2).float()

    def embed(self, crop: Tensor, box: Tensor) -> Tensor:
        return self.pool(self.keys(crop), box[None, None])[0, 0]

    def forward(self, frame: Tensor, slots: Tensor) -> Tensor:
        return point_maps(self.match(self.keys(frame), slots.unflatten(0, (-1, SLOTS))))


def _predictor(channels: int) -> nn.Conv2d:
    """The last layer: six raw maps, for each of a key's four cells."""
    predict = nn.Conv2d(channels, 4 * RAW_MAPS, 1)
    assert predict.bias is not None
    nn.init.normal_(predict.weight, std=0.01)
    nn.init.zeros_(predict.bias)
    nn.init.constant_(predict.bias[:8], -4.5)  # Objects are rare among cells.
    return predict


def point_maps(raw: Tensor) -> Tensor:
    """From the raw maps of N targets to the `Channel`s of each in turn."""
    logits = raw[:, :1]
    heat = logits.sigmoid()
    maps = [heat * is_peak(logits), heat, raw[:, 1:2].sigmoid(), raw[:, 2:]]
    return torch.cat(maps, dim=1).flatten(0, 1)


def _shape_values(sides: Tensor) -> Tensor:
    """What an example's vector says of its box."""
    log_sides = torch.log(sides / OBJECT_SIZE)
    aspect = (log_sides[..., :1] - log_sides[..., 1:]).abs()
    size_spread = log_sides.mean(dim=-1, keepdim=True).abs()
    return torch.cat([log_sides, aspect, size_spread], dim=-1)
