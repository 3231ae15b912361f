"""DINOv2's ViT-S, with smaller patches and attention within windows."""

from itertools import product

import torch
from torch import Tensor, nn
from torch.nn import functional

from cac_edge.models.layers import PIXEL_MEAN, PIXEL_SPREAD, Conv

WIDTH, HEADS = 384, 6
PATCH = 8  # Pixels.
WINDOW = 16  # Patches. DINOv2 knows a window as a 224 px image.
PREFIX = 5  # The class token and four registers.
TAPS, TAP_CHANNELS = 4, 128
IMAGENET_MEAN, IMAGENET_SPREAD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)  # RGB.


class Block(nn.Module):
    """A transformer block over rows of tokens, one window after another."""

    def __init__(self) -> None:
        super().__init__()
        self.qkv, self.proj = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.fc1, self.fc2 = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)
        # Until they are folded in, DINOv2's layer scales let every weight learn at one rate.
        self.gains: Tensor | None
        self.register_buffer("gains", torch.ones(2, WIDTH))

    def forward(self, tokens: Tensor) -> Tensor:
        """The tokens stay FP32: a few reach hundreds, whose squares overflow FP16."""
        dtype = self.qkv.weight.dtype
        parts = self.qkv(normalised(tokens).to(dtype))
        parts = parts.reshape(-1, PREFIX + WINDOW**2, 3 * HEADS, WIDTH // HEADS).transpose(1, 2)
        queries, keys, values = parts.split(HEADS, dim=1)
        attended = functional.scaled_dot_product_attention(queries, keys, values)
        tokens = tokens + functional.linear(
            attended.transpose(1, 2).reshape(-1, WIDTH), *self._scaled(self.proj, 0)
        )
        hidden = functional.gelu(self.fc1(normalised(tokens).to(dtype)))
        return tokens + functional.linear(hidden, *self._scaled(self.fc2, 1))

    @torch.no_grad()
    def fold(self) -> None:
        """Move the layer scales into the layers."""
        for number, layer in enumerate((self.proj, self.fc2)):
            weight, bias = self._scaled(layer, number)
            layer.load_state_dict({"weight": weight, "bias": bias})
        self.gains = None

    def _scaled(self, layer: nn.Linear, number: int) -> tuple[Tensor, Tensor]:
        if self.gains is None:
            return layer.weight, layer.bias
        return layer.weight * self.gains[number, :, None], layer.bias * self.gains[number]


class WindowedViT(nn.Module):
    """No window sees another, so the cost is linear in the pixels and tiles agree."""

    def __init__(self, depth: int = 12) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, WIDTH, PATCH, PATCH)
        self.places: Tensor
        self.prefix: Tensor
        self.register_buffer("places", torch.zeros(1, WINDOW**2, WIDTH))
        self.register_buffer("prefix", torch.zeros(1, PREFIX, WIDTH))
        self.blocks = nn.ModuleList(Block() for _ in range(depth))
        self.reduce = nn.ModuleList(Conv(WIDTH, TAP_CHANNELS, relu=False) for _ in range(TAPS))

    def forward(self, pixels: Tensor) -> Tensor:
        """A stride-8 map with `TAP_CHANNELS` from each of four depths."""
        maps = zip(self.reduce, self.taps(pixels), strict=True)
        return torch.cat([reduce(tap) for reduce, tap in maps], dim=1)

    def taps(self, pixels: Tensor) -> list[Tensor]:
        """The normalised maps after evenly spaced blocks."""
        patches = self.patches(pixels).permute(0, 2, 3, 1)
        batch, rows, columns = patches.shape[0], *(side // WINDOW for side in patches.shape[1:3])
        windows = patches.reshape(batch * rows, WINDOW, columns, WINDOW * WIDTH).transpose(1, 2)
        windows = windows.reshape(-1, WINDOW**2, WIDTH) + self.places
        prefix = self.prefix.expand(windows.shape[0], -1, -1)
        tokens, taps = torch.cat([prefix, windows], dim=1).float().flatten(0, 1), []
        for number, block in enumerate(self.blocks, start=1):
            tokens = block(tokens)
            if number % (len(self.blocks) // TAPS) == 0:
                tap = normalised(tokens).to(patches.dtype).reshape(-1, PREFIX + WINDOW**2, WIDTH)
                tap = tap[:, PREFIX:].reshape(batch * rows, columns, WINDOW, WINDOW * WIDTH)
                tap = tap.transpose(1, 2).reshape(batch, rows * WINDOW, columns * WINDOW, WIDTH)
                taps.append(tap.permute(0, 3, 1, 2))
        return taps

    @torch.no_grad()
    def load_published(self, published: dict[str, Tensor]) -> None:
        """From timm's `vit_small_patch14_reg4_dinov2`, with its norms' gains folded in."""
        weights = {name: tensor.float() for name, tensor in published.items()}
        self._load_patches(weights["patch_embed.proj.weight"], weights["patch_embed.proj.bias"])
        places = weights["pos_embed"].unflatten(1, (37, 37)).permute(0, 3, 1, 2)
        places = functional.interpolate(places, WINDOW, mode="bicubic", antialias=True)
        self.places.copy_(places.flatten(2).transpose(1, 2))
        self.prefix.copy_(torch.cat([weights["cls_token"], weights["reg_token"]], dim=1))
        for number, block in enumerate(self.blocks):
            own = {name.removeprefix(f"blocks.{number}."): each for name, each in weights.items()}
            folded = {"gains": torch.stack([own["ls1.gamma"], own["ls2.gamma"]])}
            for name, norm in (("attn.qkv", "norm1"), ("mlp.fc1", "norm2")):
                weight, bias = own[f"{name}.weight"], own[f"{name}.bias"]
                folded[f"{name[-3:]}.weight"] = weight * own[f"{norm}.weight"]
                folded[f"{name[-3:]}.bias"] = bias + weight @ own[f"{norm}.bias"]
            for name, part in product(("attn.proj", "mlp.fc2"), ("weight", "bias")):
                folded[f"{name.partition('.')[2]}.{part}"] = own[f"{name}.{part}"]
            block.load_state_dict(folded)

    @torch.no_grad()
    def fit_reductions(self, pixels: Tensor) -> None:
        """Make each tap's channels its principal components over these images."""
        for reduce, tap in zip(self.reduce, self.taps(pixels), strict=True):
            assert isinstance(reduce, Conv)
            _, axes = torch.linalg.eigh(torch.cov(tap.transpose(0, 1).flatten(1)))
            reduce.conv.weight.copy_(axes.T[-TAP_CHANNELS:, :, None, None])

    def _load_patches(self, kernel: Tensor, bias: Tensor) -> None:
        """Give what the published kernel gives for an enlarged RGB patch."""
        impulses = torch.eye(PATCH**2).view(-1, 1, PATCH, PATCH)
        enlarged = functional.interpolate(impulses, kernel.shape[-1], mode="bicubic")[:, 0]
        kernel = torch.einsum("ocyx,pyx->ocp", kernel, enlarged)
        mean, spread = torch.tensor([IMAGENET_MEAN, IMAGENET_SPREAD])
        weight = (kernel * PIXEL_SPREAD / spread[:, None]).flip(1).unflatten(2, (PATCH, PATCH))
        bias = bias + kernel.sum(dim=2) @ ((PIXEL_MEAN - mean) / spread)
        self.patches.load_state_dict({"weight": weight, "bias": bias})


def normalised(tokens: Tensor) -> Tensor:
    return functional.layer_norm(tokens, (WIDTH,), eps=1e-6)
