import pytest
import torch
from torch.nn import functional

from cac_edge.models.layers import PIXEL_MEAN, PIXEL_SPREAD, fold_norms
from cac_edge.models.vit import IMAGENET_MEAN, IMAGENET_SPREAD, WindowedViT
from tests.tensors import generated_dinov2


@pytest.fixture(scope="module")
def published():
    return generated_dinov2()


@pytest.fixture
def vit(published):
    vit = WindowedViT(depth=4).eval().requires_grad_(False)
    vit.load_published(published)
    return vit


def pixels(height, width):
    bgr = torch.randint(256, (1, 3, height, width), generator=torch.Generator().manual_seed(0))
    return (bgr - PIXEL_MEAN) / PIXEL_SPREAD


def dinov2(weights, rgb):
    """The published network on a 224 px image: its last map, before the last norm's gains."""

    def layer(name):
        return weights[f"{name}.weight"], weights[f"{name}.bias"]

    def norm(tokens, *gains):
        return functional.layer_norm(tokens, (384,), *gains, eps=1e-6)

    places = weights["pos_embed"].mT.reshape(1, 384, 37, 37)
    places = functional.interpolate(places, 16, mode="bicubic", antialias=True)
    patches = functional.conv2d(rgb, *layer("patch_embed.proj"), stride=14) + places
    tokens = torch.cat([weights["cls_token"], weights["reg_token"], patches.flatten(2).mT], 1)[0]
    for block in (f"blocks.{number}" for number in range(4)):
        qkv = functional.linear(norm(tokens, *layer(f"{block}.norm1")), *layer(f"{block}.attn.qkv"))
        queries, keys, values = qkv.reshape(-1, 3, 6, 64).permute(1, 2, 0, 3)
        attended = ((queries @ keys.mT / 8).softmax(-1) @ values).transpose(0, 1).flatten(1)
        change = functional.linear(attended, *layer(f"{block}.attn.proj"))
        tokens = tokens + weights[f"{block}.ls1.gamma"] * change
        wide = functional.linear(norm(tokens, *layer(f"{block}.norm2")), *layer(f"{block}.mlp.fc1"))
        change = functional.linear(functional.gelu(wide), *layer(f"{block}.mlp.fc2"))
        tokens = tokens + weights[f"{block}.ls2.gamma"] * change
    return norm(tokens)[5:].T.reshape(1, 384, 16, 16)


def test_a_window_gives_what_dinov2_gives_for_its_enlarged_patches(vit, published):
    window = pixels(128, 128)
    mean, spread = torch.tensor([IMAGENET_MEAN, IMAGENET_SPREAD])[..., None, None]
    rgb = ((window * PIXEL_SPREAD + PIXEL_MEAN).flip(1) - mean) / spread
    patches = functional.unfold(rgb, 8, stride=8).mT.reshape(-1, 3, 8, 8)
    patches = functional.interpolate(patches, 14, mode="bicubic")
    enlarged = functional.fold(patches.flatten(1).T[None], 224, 14, stride=14)
    expected = dinov2(published, enlarged)
    torch.testing.assert_close(vit.taps(window)[-1], expected, atol=1e-3, rtol=0)


def test_no_window_sees_another(vit):
    frame = pixels(256, 256)
    alone = vit(frame[..., 128:, :128])
    torch.testing.assert_close(vit(frame)[..., 16:, :16], alone, atol=1e-4, rtol=0)


def test_folding_changes_no_output(vit):
    before = vit(pixels(128, 128))
    fold_norms(vit)
    torch.testing.assert_close(vit(pixels(128, 128)), before, atol=1e-4, rtol=0)


def test_a_channel_that_never_varied_folds_to_a_constant_that_fp16_holds():
    from cac_edge.models.layers import Conv

    layer = Conv(2, 2, 3, groups=2, relu=False).eval().requires_grad_(False)
    layer.norm.running_var[0], layer.norm.weight[0], layer.norm.bias[0] = 0, 5000, 0.5
    layer.fold()
    assert (layer.half()(torch.ones(1, 2, 3, 3).half())[0, 0] == 0.5).all()
