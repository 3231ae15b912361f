"""Each architecture, from a recipe to a model that counts."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

from cac_edge import Counter, ModelError
from cac_edge.labels import pick_sets, read_sets
from cac_edge.model_file import Model
from cac_edge.models import load_network
from cac_edge.models.gcnet import Gcnet
from cac_edge.models.layers import convs
from cac_edge.runtime import parity
from cac_edge.runtime.pytorch import TorchBackend
from cac_edge.runtime.tensorrt.backend import build_options
from cac_edge.runtime.tensorrt.builder import build_plan
from cac_edge.training.checkpoint import Checkpoint
from cac_edge.training.export import export
from cac_edge.training.loop import Trainer
from cac_edge.training.pretrained import load_pretrained
from cac_edge.training.recipe import EdgeRecipe, GcnetRecipe, Recipe
from cac_edge.training.tasks import task_for
from cac_edge.training.tasks.crowd import Patches
from tests.runtime.operator_table import refusals

RECIPES = sorted((Path(__file__).parents[2] / "training").glob("**/*.toml"))
SETTINGS = {
    "gmn": "scene_side = 64\nvalidation_scenes = 1\nobject_size = 24\nmatch_weight = 1",
    "gmn-crowd": "scene_side = 128\nbatch_statistics = false",
    "gcnet": 'source = "labels"\ntrunk = "compact"\nvariant = "B1"\nexemplars = true\n'
    "simulator_side = 128\nframe_sides = [96, 96, 200]",
}


@pytest.mark.parametrize("path", RECIPES, ids=lambda path: path.stem)
def test_the_recipes_load_and_name_parts_that_exist(path):
    recipe = Recipe.load(path)
    assert {*recipe.frozen} <= {*dict(task_for(recipe).network().named_modules())}
    assert ("NOT RUN" in path.read_text()) == (path.parent.name == "papers")


@pytest.mark.parametrize("architecture", SETTINGS)
def test_train_export_count(run, data, labelled, belt, tmp_path, architecture):
    common = f'name = "t"\narchitecture = "{architecture}"\nsteps = 3\nminutes = inf\npairs = 1\n'
    (tmp_path / "t.toml").write_text(common + SETTINGS[architecture])
    source = data if architecture == "gmn" else labelled
    assert run("train", "t.toml", "--data", source, "--workers=0")[0] == 0
    model = Model.load(tmp_path / "runs/t/t.model")
    assert parity.difference_from_cpu(model, TorchBackend(model, "cpu").run) < 2e-3
    counter = Counter(model, "onnxruntime")
    asked = {"boxes": belt.examples()} if counter.finds_points else {}
    assert counter.count(belt[0].image, heatmap=True, **asked).heatmap.shape == (400, 640)
    again = export(Checkpoint.load(tmp_path / "runs/t/checkpoint.safetensors"), like=model)
    assert again.spec == model.spec
    assert refusals(model.graph("count_fp16")) == []
    if architecture != "gmn":  # The shipped gmn's graph is built in another test.
        rtx = pytest.importorskip("tensorrt_rtx", reason="TensorRT-RTX is for x86-64 only")
        options = replace(build_options(model.spec), this_gpu_only=False)
        assert len(build_plan(rtx, model.graph("count_fp16"), options)) > 100_000


def test_an_edge_with_resnet_18_is_stored_and_loads(data, tmp_path, monkeypatch):
    """The first `edge-large` was one, and so are the models adapted from it."""
    monkeypatch.setattr("cac_edge.training.export.skeletons", lambda *_: {})
    recipe = EdgeRecipe("t", 2, 10, pairs=1, scene_side=64, trunk="resnet18", context=True)
    trainer = Trainer(recipe, data, tmp_path)
    trainer.run(0)
    networks = load_network(export(trainer.checkpoint())), trainer.average.cpu().eval()
    loaded, trained = (network.keys(trainer.batches[0].images) for network in networks)
    torch.testing.assert_close(loaded, trained, atol=0.02, rtol=0)


def test_crowd_classes_rise_with_the_people_in_a_patch(labelled):
    patches = Patches(pick_sets(read_sets(labelled), []))
    classes = patches.classify(np.arange(60))
    assert classes[[0, 1, -1]].tolist() == [0, 1, 9]
    assert (np.diff(classes) >= 0).all()
    for wanted in (0, 1):
        image, points = patches.crop(np.random.default_rng(0), wanted, 64, 1)
        assert ((points >= 0) & (points < 64)).all(axis=1).sum() == wanted
        assert image.shape == (64, 64, 3)


@pytest.mark.parametrize(("loss", "expected"), [("l1", 3), ("l2", 9)])
def test_gcnet_learns_from_counts_alone(data, loss, expected):
    task = task_for(GcnetRecipe("t", 1, 1, pairs=1, scene_side=96, loss=loss, simulator_side=128))
    batch, network = task.batches(data)(np.random.default_rng(0)), load_network(Model.load("gcnet"))
    features, squares = network.features(batch.images), network.pixels(batch.squares)
    counts = network.count(features, network.simulator(squares))[0]
    assert not batch.guides.numel()
    losses = task.losses(network, batch._replace(counts=counts + 3))
    assert losses["count"].item() == pytest.approx(expected, rel=1e-3)


def test_both_trunks_take_a_swav_file_and_a_pickle_is_refused(tmp_path):
    network, published = Gcnet("resnet50"), {}
    trunk = network.stem.trunk
    for layer, (conv, norm) in zip(convs(trunk), trunk.published_names(), strict=True):
        published[f"module.{conv}.weight"] = torch.randn_like(layer.conv.weight)
        published |= {f"module.{norm}.{k}": v.clone() for k, v in layer.norm.state_dict().items()}
    safetensors.torch.save_file(published, tmp_path / "swav.safetensors")
    load_pretrained(network, tmp_path / "swav.safetensors")
    for each in (trunk, network.simulator.stem.trunk):
        assert each.conv4[5].expand.conv.weight.equal(published["module.layer3.5.conv3.weight"])
    torch.save(published, tmp_path / "swav.pth.tar")
    with pytest.raises(ModelError, match="pickle"):
        load_pretrained(network, tmp_path / "swav.pth.tar")


def test_a_recipe_inherits_what_its_start_model_was_trained_with(tmp_path):
    text = 'name = "t"\narchitecture = "gmn"\nsteps = 1\nminutes = 1\nstart = "gmn"\nsigma = 3'
    (tmp_path / "t.toml").write_text(text)
    spec, start = task_for(Recipe.load(tmp_path / "t.toml")).spec(), Model.load("gmn").spec
    assert (spec.object_size, spec.options) == (start.object_size, start.options | {"sigma": 3})
