"""The `edge-large` network: a copy of `edge`, guided by DINOv2's features, and a verifier.

`edge` places objects well, and DINOv2 knows which of them are like the examples.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from cac_edge.models import edge
from cac_edge.models.edge import RAW_MAPS, SHAPE_VALUES, SLOTS, Edge, point_maps
from cac_edge.models.layers import Conv, Network, Residual, length
from cac_edge.models.verifier import Verifier
from cac_edge.models.vit import PATCH, TAP_CHANNELS, TAPS, WindowedViT

DETAIL_CHANNELS = edge.KEY_CHANNELS
EDGE_CHANNELS = 48  # Of its head.
KEY_CHANNELS = DETAIL_CHANNELS + TAPS * TAP_CHANNELS
GROUP_CHANNELS = 64
GROUPS = KEY_CHANNELS // GROUP_CHANNELS
VIEWS = 3  # An example is described at its centre, over its box, and round it.
OWN_VIEWS = 2  # Those that show the object itself.
VIEW_VALUES = VIEWS * KEY_CHANNELS
VECTOR_SIZE = VIEW_VALUES + DETAIL_CHANNELS + SHAPE_VALUES  # It ends with `edge`'s own vector.
INNER, OUTER = 0.27, 0.85  # How far from a box's centre the last two views sample, in its sides.


class EdgeVit(Network):
    """Finds objects that resemble a set of examples, from a quarter to four times their size."""

    def __init__(self, depth: int = 12, channels: int = 96) -> None:
        """`depth` is the number of transformer blocks, and `channels` the guide's width."""
        super().__init__()
        self.trunk = WindowedViT(depth)
        # DINOv2 learnt to overlook colour, and places edges only to within a patch.
        self.edge = Edge(channels=EDGE_CHANNELS, context=True)
        # Dropout keeps the head from knowing the training kinds by sight, without their examples.
        self.appearance = nn.Sequential(
            nn.Dropout2d(0.15), Conv(KEY_CHANNELS, channels, relu=False)
        )
        self.from_similarity = nn.Sequential(
            Conv(2 * VIEWS * GROUPS, channels), Conv(channels, channels, relu=False)
        )
        self.condition = nn.Sequential(
            nn.Linear(SHAPE_VALUES + (VIEWS + 1) * GROUPS + 1, channels),
            nn.ReLU(),
            nn.Linear(channels, 2 * channels),
        )
        coarser = Conv(channels, channels, 3, stride=2), Residual(Conv(channels, channels, 3))
        self.guide = nn.Sequential(
            Conv(channels, channels, 3),
            Residual(Conv(channels, channels, 3)),
            Residual(*coarser, Conv(channels, channels, 3), nn.Upsample(None, 2.0)),
            Residual(Conv(channels, channels, 3)),
        )
        # The guide adds to the input and the output of `edge`'s head, and starts by adding nothing.
        self.advise = nn.Conv2d(channels, EDGE_CHANNELS + 4 * RAW_MAPS, 1)
        for parameter in self.advise.parameters():
            nn.init.zeros_(parameter)
        self.verifier = Verifier(OWN_VIEWS * GROUPS)

    def keys(self, images: Tensor) -> Tensor:
        """The stride-8 map of one or N images, which examples are pooled from and matched to."""
        return torch.cat([self.edge.keys(images), self.features(images)], dim=1)

    def features(self, images: Tensor) -> Tensor:
        """The transformer's share of the keys."""
        return self.trunk.forward(self.pixels(images))

    def pool(self, keys: Tensor, boxes: Tensor) -> Tensor:
        """One vector per box: maps (N, C, H, W) and boxes (N, K, 4) give (N, K, D)."""
        own = self.edge.pool(keys[:, :DETAIL_CHANNELS], boxes)
        return torch.cat([self.describe(keys, boxes, VIEWS), own], dim=-1)

    def describe(self, keys: Tensor, boxes: Tensor, views: int = OWN_VIEWS) -> Tensor:
        """The start of each box's vector: by default, the part that the verifier compares."""
        centres, sides = (boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]
        step = torch.arange(9, device=keys.device)
        square = torch.stack([step % 3, step // 3], dim=-1) - 1.0
        ring = torch.cat([square[:4], square[5:]])
        pattern = torch.cat([INNER * square, OUTER * ring]) if views == VIEWS else INNER * square
        places = (centres[:, :, None] + sides[:, :, None] * pattern) * (2 / PATCH)
        grid = torch.stack([places[..., 0] / keys.shape[3], places[..., 1] / keys.shape[2]], -1) - 1
        samples = functional.grid_sample(keys.float(), grid, "bilinear", "border", False)
        parts = [samples[..., 4], samples[..., :9].mean(dim=-1)]
        parts += [samples[..., 9:].mean(dim=-1)] if views == VIEWS else []
        grouped = torch.cat(parts, dim=1).transpose(1, 2).unflatten(-1, (-1, GROUP_CHANNELS))
        return (grouped / length(grouped, dim=-1)).flatten(2)

    def match(self, keys: Tensor, slots: Tensor) -> Tensor:
        """Raw stride-4 maps, from slots as `Edge.match` takes them."""
        batch, _, height, width = keys.shape
        vectors, shares = slots[..., :-1], slots[..., -1:]
        mean = (vectors * shares).sum(dim=1, keepdim=True)
        queries = torch.cat([mean, vectors], dim=1)[..., :VIEW_VALUES]
        queries = queries.unflatten(-1, (VIEWS, GROUPS, GROUP_CHANNELS)).permute(0, 3, 2, 1, 4)

        grouped = keys.reshape(batch, GROUPS, GROUP_CHANNELS, -1)
        dots = queries.flatten(2, 3).to(keys.dtype) @ grouped
        cosines = (dots / length(grouped.float(), dim=2).to(keys.dtype)).unflatten(2, (VIEWS, -1))
        similarity = torch.cat([cosines[:, :, :, 0], cosines[:, :, :, 1:].amax(dim=3)], dim=2)
        similarity = similarity.reshape(-1, 2 * VIEWS * GROUPS, height, width)

        # How well the examples agree, and stand out from their ground, say how strict to be.
        means = queries[:, :, :, 0]
        agreement = length(means, dim=-1).flatten(1)
        camouflage = (means[:, :, 1] * means[:, :, 2]).sum(dim=-1)
        summary = [mean[:, 0, -SHAPE_VALUES:], agreement, camouflage, (shares * shares).sum(dim=1)]
        condition = self.condition(torch.cat(summary, dim=-1).to(keys.dtype))
        gain, bias = condition[..., None, None].chunk(2, dim=1)
        hidden = self.appearance(keys) * (gain + 0.5) + bias + self.from_similarity(similarity)
        hint, change = self.advise(self.guide(hidden.relu())).split(
            [EDGE_CHANNELS, 4 * RAW_MAPS], 1
        )
        raw = self.edge.match(keys[:, :DETAIL_CHANNELS], slots[..., VIEW_VALUES:], hint)
        return raw + functional.pixel_shuffle(change, 2).float()

    def verify(self, vectors: Tensor, facts: Tensor) -> Tensor:
        return self.verifier(vectors, facts)

    def embed(self, crop: Tensor, box: Tensor) -> Tensor:
        return self.pool(self.keys(crop), box[None, None])[0, 0]

    def maps(self, keys: Tensor, slots: Tensor) -> Tensor:
        """The maps of one frame's keys."""
        return point_maps(self.match(keys, slots.unflatten(0, (-1, SLOTS))))

    def forward(self, frame: Tensor, slots: Tensor) -> Tensor:
        """The maps, followed by the keys' values as further channels of the same shape."""
        return self.finish(frame, self.features(frame), slots)

    def finish(self, frame: Tensor, features: Tensor, slots: Tensor) -> Tensor:
        """The rest of `forward`, given the transformer's features."""
        keys = torch.cat([self.edge.keys(frame), features], dim=1)
        maps = self.maps(keys, slots)
        return torch.cat([maps, keys.float().reshape(KEY_CHANNELS // 4, *maps.shape[1:])])
