"""Training a tiny edge-vit, storing it, and letting it teach edge."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.torch
import torch

from cac_edge import InputError, ModelError
from cac_edge.model_file import GRAPHS, INT8, KEY_GRAPHS, SCALES, Model, Skeleton
from cac_edge.models import load_network
from cac_edge.models.edge import SLOTS
from cac_edge.runtime.slots import fill_slots
from cac_edge.training import export, loop, setup
from cac_edge.training.answers import CORE, answer
from cac_edge.training.checkpoint import Checkpoint
from cac_edge.training.distillation import lesson, relation_loss
from cac_edge.training.loop import Trainer
from cac_edge.training.recipe import EdgeRecipe, EdgeVitRecipe
from tests.tensors import generated_dinov2

TINY = EdgeVitRecipe(
    "tiny", 6, 10, pairs=1, scene_side=128, depth=4, channels=8, schedule="stepped"
)
STUDENT = EdgeRecipe("student", 2, 10, pairs=1, scene_side=128)
MATRIX = "trunk.blocks.0.qkv.weight"


@pytest.fixture(scope="module", autouse=True)
def _quickly_on_the_cpu():
    """Real graphs take half a minute to make, so these are empty. The shipped ones have tests."""

    def empty_graphs(network, _spec):
        empty = Skeleton(np.zeros(0, np.uint8), "<f4", dict.fromkeys(network.state_dict(), 0))
        return dict.fromkeys([*GRAPHS, *KEY_GRAPHS], empty)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(export, "skeletons", empty_graphs)
        patch.setattr(setup, "FITTED_SCENES", 2)
        patch.setattr(torch.cuda, "is_available", lambda: False)  # GPUs add in any order.
        yield


@pytest.fixture(scope="module")
def trained(data, tmp_path_factory):
    trainer = Trainer(TINY, data, tmp_path_factory.mktemp("run"))
    trainer.run(0)
    return trainer


@pytest.fixture(scope="module")
def stored(trained):
    export.export(trained.checkpoint()).save(trained.folder / "tiny.model")
    return trained.folder / "tiny.model"


@torch.no_grad()
def maps(network, belt):
    """Those of a window round the first example, without the peaks, which rounding may move."""
    box = belt.examples()[0]
    left, top = (box[:2] - 30).astype(int).clip(0, 256)
    frame = torch.tensor(belt[0].image[top : top + 128, left : left + 128])
    vector = network.eval().embed(frame, torch.tensor(box - [left, top] * 2).float())
    return network(frame, torch.tensor(fill_slots(vector[None].numpy(), SLOTS)))[1:7]


def test_a_few_steps_lower_the_loss(trained, data, tmp_path):
    @torch.no_grad()
    def loss(trainer):
        torch.manual_seed(0)
        return sum(trainer.task.losses(trainer.network, trainer.batches[0]).values())

    assert loss(trained) < 0.96 * loss(Trainer(TINY, data, tmp_path))


@pytest.mark.parametrize("part", ["trunk.blocks", "edge", "guide", "verifier"])
def test_every_part_gets_gradients(trained, part):
    weights = trained.network.get_submodule(part).parameters()
    assert any(weight.grad.any() for weight in weights)


def test_a_resumed_run_ends_where_an_unbroken_one_does(trained, data, tmp_path, monkeypatch):
    def interrupt(progress):
        if progress > 0.3:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "SAVE_EVERY_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        Trainer(TINY, data, tmp_path).run(0, interrupt)
    monkeypatch.undo()
    resumed = Trainer(TINY, data, tmp_path)
    assert resumed.step == 2
    resumed.run(0)
    ends = (Checkpoint.load(each.checkpoint_path).average for each in (resumed, trained))
    torch.testing.assert_close(*ends, rtol=0, atol=0)


def test_a_new_network_gives_the_maps_of_its_inner_edge(data, belt, model, tmp_path):
    safetensors.torch.save_file(generated_dinov2(), tmp_path / "dinov2.safetensors")
    new = Trainer(replace(TINY, pretrained="dinov2.safetensors"), data, tmp_path, tmp_path).network
    assert maps(new, belt).equal(maps(new.edge, belt))
    torch.testing.assert_close(maps(new, belt), maps(load_network(model), belt), atol=1e-3, rtol=0)


def test_other_published_weights_are_refused(data, tmp_path):
    safetensors.torch.save_file({"conv1.weight": torch.ones(1)}, tmp_path / "other.safetensors")
    with pytest.raises(ModelError, match="does not hold DINOv2"):
        Trainer(replace(TINY, pretrained="other.safetensors"), data, tmp_path, tmp_path)


def test_stored_integers_give_the_trained_maps(trained, stored, belt):
    model = Model.load(stored)
    assert model.weights[MATRIX].dtype == np.int8
    expected = maps(trained.average, belt)
    torch.testing.assert_close(maps(load_network(model), belt), expected, atol=0.01, rtol=0)


def test_a_run_starts_with_the_maps_of_its_start_model(stored, data, belt, tmp_path):
    network = Trainer(replace(TINY, start=str(stored)), data, tmp_path).network
    expected = maps(load_network(Model.load(stored)), belt)
    torch.testing.assert_close(maps(network, belt), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(("frozen", "kept"), [(["trunk"], True), ([], False)])
def test_only_a_frozen_transformer_keeps_its_int8_graph(stored, data, tmp_path, frozen, kept):
    start = Model.load(stored)
    start.skeletons[INT8] = start.skeletons["window"]._replace(integers=[MATRIX])
    trainer = Trainer(replace(TINY, steps=1, start=str(stored), frozen=frozen), data, tmp_path)
    trainer.run(0)
    model = export.export(trainer.checkpoint(), like=start)
    assert model.skeletons["verify"] is start.skeletons["verify"]
    assert (INT8 in model.skeletons) == kept
    assert np.array_equal(model.weights[MATRIX + SCALES], start.weights[MATRIX + SCALES]) == kept


def test_graphs_with_no_place_for_a_changed_weight_are_made_anew(trained, stored):
    start = Model.load(stored)
    start.weights["advise.bias"] += 1
    for skeleton in start.skeletons.values():
        del skeleton.offsets["advise.bias"]
    model = export.export(trained.checkpoint(), like=start)
    assert "advise.bias" in model.skeletons["count"].offsets


@pytest.mark.parametrize("term", ["lessons", "relations"])
def test_a_teacher_adds_a_loss_that_reaches_the_trunk(stored, data, tmp_path, term):
    trainer = Trainer(replace(STUDENT, teacher=str(stored)), data, tmp_path)
    trainer.run(0)
    loss = trainer.task.losses(trainer.network, trainer.batches[0])[term]
    (gradient,) = torch.autograd.grad(loss, trainer.network.from_coarse.conv.weight)
    assert 0 < gradient.norm() < torch.inf


def test_only_an_edge_vit_can_teach(data, tmp_path):
    with pytest.raises(InputError, match="not an edge-vit"):
        Trainer(replace(STUDENT, teacher="edge"), data, tmp_path).run(0)


def test_a_lesson_has_the_answers_that_labels_would_give():
    boxes = np.array([[9, 11, 32, 35], [61, 20, 90, 39], [30, 71, 48, 97], [85, 90, 110, 113]], "f")
    true = answer(boxes, 128, 1)
    nearness, _, geometry, density = map(torch.tensor, true)
    raw = torch.stack([12 * nearness - 8, density.logit(1e-9), *geometry])[None]
    teacher = SimpleNamespace(match=lambda *_: raw, pool=lambda _, boxes: boxes)
    examples, _, told = lesson(teacher, raw)

    assert torch.cdist(examples[0], torch.tensor(boxes)).amin(dim=1).max() < 0.01
    core = nearness > CORE
    assert (told.nearness[0] > CORE).equal(core)
    torch.testing.assert_close(told.nearness[0, core], nearness[core], atol=1e-4, rtol=0)
    torch.testing.assert_close(told.geometry[0, :, core], geometry[:, core])
    torch.testing.assert_close(told.density[0], density)
    owners = told.owners[0, core].unique(return_inverse=True)[1]
    assert owners.tolist() == true.owners[core].tolist()


def test_keys_that_relate_as_the_teachers_do_cost_nothing():
    torch.manual_seed(0)
    keys, detail = torch.randn(2, 1, 128, 16, 16)
    taught = torch.cat([detail, 3 * keys.flip(1)], dim=1)
    assert relation_loss(keys, taught) == pytest.approx(0, abs=1e-5)
    assert relation_loss(detail, taught) > 0.1
