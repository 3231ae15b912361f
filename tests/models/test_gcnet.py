import pytest
import torch
from torch.nn import functional

from cac_edge.model_file import Model
from cac_edge.models import load_network
from cac_edge.models.gcnet import Gcnet, mean_patch


def test_the_pseudo_exemplar_is_the_mean_of_every_unfolded_patch():
    features = torch.randn(2, 5, 32, 32)
    unfolded = functional.unfold(features, 8).mean(dim=2).reshape(2, 5, 8, 8)
    torch.testing.assert_close(mean_patch(features), unfolded)


@pytest.mark.parametrize(
    ("trunk", "variant"), [("resnet50", "B4"), *(("compact", f"B{n}") for n in range(5))]
)
def test_every_part_of_every_variant_learns_from_a_count(trunk, variant):
    torch.manual_seed(0)
    network = Gcnet(trunk, variant)
    pixels = torch.randn(2, 3, 128, 128)
    tokens = network.simulator(pixels)
    counts, similarity = network.count(
        network.features(pixels[..., :96].permute(0, 2, 3, 1)), tokens
    )
    assert (tokens.shape, counts.shape, similarity.shape) == ((2, 16, 256), (2,), (2, 1, 8, 6))
    counts.sum().backward()
    assert all(parameter.grad is not None for parameter in network.parameters())
    assert (network.encoder is None, network.condenser is None) == (
        variant in ("B0", "B2"),
        variant in ("B0", "B2", "B3"),
    )


def test_the_gram_matrix_and_the_sums_stay_finite_in_fp16_at_1584_pixels():
    """Features this strong would overflow FP16 many times over, in both."""
    network = load_network(Model.load("gcnet"))
    torch.manual_seed(0)
    features, tokens = 30 + 10 * torch.randn(1, 256, 101, 101), torch.ones(1, 16, 256)
    network.encoder = lambda_module(lambda features, _: features)
    expected = network.count(features, tokens)[0]
    actual = network.half().count(features.half(), tokens.half())[0]
    assert expected.abs() > 65504
    torch.testing.assert_close(actual, expected, rtol=0.01, atol=0)


def lambda_module(function):
    module = torch.nn.Identity()
    module.forward = function
    return module
