import copy

import numpy as np
import pytest
import torch

from cac_edge.models.gmn import Gmn
from cac_edge.models.layers import convs, fold_norms
from cac_edge.training.recipe import GmnRecipe
from cac_edge.training.tasks.gmn import Batch, GmnTask


def images(count, height, width):
    return torch.randint(256, (count, height, width, 3), dtype=torch.uint8)


def maps(network):
    torch.manual_seed(1)
    vector = network.embed(images(1, 63, 63)[0], torch.tensor([0.0, 0, 63, 63]))
    return network(images(1, 48, 64)[0], torch.cat([vector, torch.ones(1)])[None])[1:]


@pytest.fixture
def network():
    torch.manual_seed(0)
    network = Gmn().eval()
    with torch.no_grad():
        network.relation.from_exemplar.normal_(std=0.1)
        network.predict.weight.normal_(std=0.1)
        network.predict.bias.fill_(1)
        for layer in convs(network):
            layer.norm.running_mean.normal_(std=0.05)
            layer.norm.weight.uniform_(0.5, 1.5)
    return network


def test_it_has_the_papers_size_and_shapes(network):
    network.add_adapters()
    total = sum(p.numel() for p in network.parameters())
    trained = sum(p.numel() for p in network.parameters() if p.requires_grad)
    assert (round(total / 1e6, 1), round(trained / 1e3)) == (6.0, 178)
    assert network.features(images(1, 255, 255)).shape == (1, 512, 32, 32)
    assert not {*network.image_trunk.parameters()} & {*network.exemplar_trunk.parameters()}
    lengths = network.vectors(images(2, 63, 63)).norm(dim=1) / network.exemplar_scale[0]
    torch.testing.assert_close(lengths, torch.ones(2))


@pytest.mark.parametrize("folded", [False, True])
@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (2, 2), (6, 9)])
def test_the_cached_bias_equals_concatenation_at_the_borders_too(network, shape, folded):
    if folded:
        fold_norms(network)
    relation = network.relation.double()
    features, vectors = torch.randn(2, 512, *shape).double(), torch.randn(2, 512).double()
    cached = relation.cached(relation.conv(features), relation.biases(vectors))
    assert cached.std() > 0.1
    torch.testing.assert_close(cached, relation.concatenated(features, vectors))


def test_adapters_start_as_nothing_and_fold_into_the_convolutions(network):
    before = maps(network)
    network.add_adapters()
    torch.testing.assert_close(maps(network), before, atol=1e-4, rtol=1e-3)
    adapters = [layer.adapter for layer in convs(network) if layer.adapter]
    assert len(adapters) == 14
    for parameter in (p for adapter in adapters for p in adapter.parameters()):
        torch.nn.init.normal_(parameter, std=0.1)
    adapted = maps(network)
    assert (adapted - before).abs().max() > 0.01
    fold_norms(network)
    assert not any("adapter" in name or "norm" in name for name in network.state_dict())
    torch.testing.assert_close(maps(network), adapted, atol=1e-4, rtol=1e-3)


def test_unfolding_changes_no_output(network):
    fold_norms(network)
    unfolded = copy.deepcopy(network)
    for layer in convs(unfolded):
        layer.unfold()
    torch.testing.assert_close(maps(unfolded), maps(network), atol=1e-4, rtol=1e-3)


def test_a_map_that_is_all_negative_still_learns(network):
    task = GmnTask(GmnRecipe("t", 1, 1, scene_side=64))
    targets = torch.from_numpy(task._target(np.array([[30.0, 30.0]])))[None]
    assert (targets.sum(), targets.max()) == pytest.approx((100, 3.98), rel=0.01)
    torch.nn.init.constant_(network.predict.bias, -1000)
    asked, shares, weights = torch.tensor([0]), torch.ones(1, 1), torch.ones_like(targets)
    batch = Batch(images(1, 64, 64), images(1, 63, 63), asked, shares, targets, weights)
    task.losses(network, batch)["similarity"].backward()
    assert network.predict.bias.grad < 0
