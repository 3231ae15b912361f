import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from cac_edge import Counter, InputError
from cac_edge.model_file import Model
from cac_edge.runtime import parity
from cac_edge.runtime.pytorch import TorchBackend
from cac_edge.training import loop
from cac_edge.training.batches import answer_maps
from cac_edge.training.canvas import Canvas
from cac_edge.training.checkpoint import Checkpoint
from cac_edge.training.loop import Trainer
from cac_edge.training.material import Material
from cac_edge.training.recipe import Recipe
from cac_edge.training.scenes import SceneMaker
from tests.material import write_material

TINY = Recipe("tiny", steps=4, minutes=10, pairs=1, scene_side=96)


@pytest.fixture(scope="module")
def data(tmp_path_factory, belt):
    return write_material(tmp_path_factory.mktemp("data"), belt)


def test_train_export_count(run, data, belt, tmp_path):
    recipe = f'name = "tiny"\nsteps = 40\nminutes = 10\npairs = 1\ndata = "{data}"'
    (tmp_path / "tiny.toml").write_text(recipe)
    assert run("train", "tiny.toml", "--workers=1")[0] == 0
    model = Model.load(tmp_path / "runs/tiny/tiny.model")
    assert parity.difference_from_cpu(model, TorchBackend(model, "cpu").run) < 1e-3
    counter = Counter(tmp_path / "runs/tiny/tiny.model", "onnxruntime")
    assert counter.count(belt[0].image, boxes=belt.examples(), heatmap=True).heatmap.std() > 0


def test_the_loss_falls(data, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "SAVE_EVERY_STEPS", 30)
    monkeypatch.setattr(loop, "WARMUP_STEPS", 5)
    Trainer(replace(TINY, steps=90, pairs=2), data, tmp_path).run(0)
    log = [json.loads(line) for line in (tmp_path / "log.jsonl").open()]
    assert log[-1]["centres"] < 0.8 * log[0]["centres"]


def test_a_resumed_run_ends_where_an_unbroken_one_does(data, tmp_path, monkeypatch):
    def interrupt(progress):
        if progress > 0.6:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "SAVE_EVERY_STEPS", 2)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)  # GPUs add in any order.
    Trainer(TINY, data, tmp_path / "whole").run(0)
    with pytest.raises(KeyboardInterrupt):
        Trainer(TINY, data, tmp_path / "broken").run(0, interrupt)
    resumed = Trainer(TINY, data, tmp_path / "broken")
    assert resumed.step == 2
    resumed.run(0)
    ends = (Checkpoint.load(tmp_path / n / "checkpoint.safetensors") for n in ("whole", "broken"))
    torch.testing.assert_close(*(end.average for end in ends), rtol=0, atol=0)
    with pytest.raises(InputError, match="another recipe"):
        Trainer(replace(TINY, seed=1), data, tmp_path / "broken")


def test_the_time_box_ends_a_run_with_a_checkpoint(data, tmp_path):
    trainer = Trainer(replace(TINY, steps=10**6, minutes=1e-6), data, tmp_path)
    trainer.run(0)
    assert Checkpoint.load(trainer.checkpoint_path).step == 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("stepz = 3", "stepz"),
        ("pairs = 0", "above 0"),
        ('seed = "1"', "seed"),
        ("scene_side = 100", "multiple of 16"),
        ("head_rate = nan", "head_rate"),
        ("pairs 3", "line 4"),
    ],
)
def test_a_bad_recipe_names_its_fault(tmp_path, line, message):
    (tmp_path / "r.toml").write_text(f'name = "a"\nsteps = 1\nminutes = 1\n{line}')
    with pytest.raises(InputError, match=message):
        Recipe.load(tmp_path / "r.toml")


@given(st.integers(0, 2**32))
def test_labels_lie_inside_their_scene(data, seed):
    for scene in SceneMaker(Material.find(data), 96, 24, 0.3).pair(np.random.default_rng(seed)):
        assert (scene.image.shape, scene.image.dtype) == ((96, 96, 3), np.uint8)
        assert ((scene.boxes >= 0) & (scene.boxes <= 96)).all()
        assert (scene.boxes[:, 2:] > scene.boxes[:, :2]).all()


def test_a_buried_object_loses_its_label_and_a_half_hidden_one_shrinks():
    canvas = Canvas(np.random.default_rng(0), np.zeros((64, 64, 3), np.float32))
    for x, kind in [(20, 0), (20, 1), (30, -1)]:
        canvas.paste(np.ones((20, 20, 4), np.float32), np.array([x, 30]), kind)
    scene = canvas.scene()
    assert (scene.kinds.tolist(), scene.boxes.tolist()) == ([1], [[10, 20, 20, 40]])


@given(st.integers(0, 60), st.integers(0, 60), st.integers(4, 36), st.integers(4, 36))
def test_answer_maps_lead_back_to_the_box(left, top, width, height):
    box = np.array([[left, top, left + width, top + height]], np.float32)
    nearness, geometry, density = answer_maps(box, 96)
    row, column = np.unravel_index(nearness.argmax(), nearness.shape)
    centre = (np.array([column, row]) + 0.5) * 4 + geometry[:2, row, column] * 24
    assert centre == pytest.approx([left + width / 2, top + height / 2], abs=1e-3)
    assert np.exp(geometry[2:, row, column]) * 24 == pytest.approx([width, height], rel=1e-4)
    assert density.sum() == pytest.approx(1, rel=1e-4)
