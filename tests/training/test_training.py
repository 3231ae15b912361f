import json
import os
import socket
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from cac_edge import Counter, InputError, ModelError
from cac_edge.model_file import Model
from cac_edge.runtime import parity
from cac_edge.runtime.pytorch import TorchBackend
from cac_edge.training import loop
from cac_edge.training.answers import answer, centre_loss
from cac_edge.training.canvas import Canvas
from cac_edge.training.checkpoint import Checkpoint
from cac_edge.training.lighting import Lighting
from cac_edge.training.loop import Trainer
from cac_edge.training.material import Material
from cac_edge.training.recipe import EdgeRecipe, Recipe
from cac_edge.training.scenes import SceneMaker
from cac_edge.training.tasks.edge import EdgeTask
from tests.tensors import answers_for

TINY = EdgeRecipe("tiny", steps=4, minutes=10, pairs=1, scene_side=96)


def test_train_export_count(run, data, belt, tmp_path):
    recipe = f'name = "tiny"\nsteps = 40\nminutes = 10\npairs = 1\ndata = "{data}"'
    (tmp_path / "tiny.toml").write_text(recipe)
    assert run("train", "tiny.toml", "--workers=1")[0] == 0
    model = Model.load(tmp_path / "runs/tiny/tiny.model")
    assert parity.difference_from_cpu(model, TorchBackend(model, "cpu").run) < 1e-3
    counter = Counter(tmp_path / "runs/tiny/tiny.model", "onnxruntime")
    assert counter.count(belt[0].image, boxes=belt.examples(), heatmap=True).heatmap.std() > 0

    export = "export", "runs/tiny/checkpoint.safetensors", "-o", "runs/tiny/tiny.model", "--onnx=."
    (tmp_path / "count.onnx").write_text("a graph of the user's")
    assert "count.onnx exists" in run(*export)[2]
    (tmp_path / "count.onnx").unlink()
    for _ in range(2):
        assert run(*export)[0] == 0


def logged(folder):
    return EventAccumulator(str(folder / "tensorboard")).Reload().Scalars("loss/centres")


def test_the_loss_falls_and_tensorboard_shows_it(data, tmp_path):
    Trainer(replace(TINY, steps=90, pairs=2), data, tmp_path).run(0)
    losses = [event.value for event in logged(tmp_path)]
    assert np.mean(losses[60:]) < 0.8 * np.mean(losses[:30])
    summaries = (tmp_path / "log.jsonl").read_text().splitlines()
    assert json.loads(summaries[-1])["step"] == len(losses) == 90


TRAIN = """
import sys, torch
from pathlib import Path
from cac_edge.training import loop
from cac_edge.training.recipe import EdgeRecipe
loop.SAVE_EVERY_SECONDS = 0
data, folder, steps = sys.argv[1:]
recipe = EdgeRecipe("t", int(steps), 10, pairs=1, scene_side=96)
trainer = loop.Trainer(recipe, Path(data), Path(folder))
trainer.run(0)
trainer.team.disband()
torch.save(dict(trainer.network.named_parameters()), Path(folder) / f"rank{trainer.team.rank}.pt")
"""


def test_a_killed_run_carries_on(data, tmp_path):
    with subprocess.Popen([sys.executable, "-c", TRAIN, data, tmp_path, "1000"]) as process:
        while process.poll() is None and not (tmp_path / "log.jsonl").exists():
            time.sleep(0.05)
        process.kill()
    trainer = Trainer(EdgeRecipe("t", 1000, 10, pairs=1, scene_side=96), data, tmp_path)
    reached = trainer.step

    def stop(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        trainer.run(0, stop)
    assert 0 < reached == trainer.step - 1


def test_two_processes_under_torchrun_keep_one_network(data, tmp_path):
    (tmp_path / "train.py").write_text(TRAIN)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    command += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    on_loopback = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    script = [tmp_path / "train.py", data, tmp_path / "two", "4"]
    subprocess.run([*command, *script], check=True, env=on_loopback, timeout=200)
    first, second = (torch.load(tmp_path / f"two/rank{rank}.pt") for rank in (0, 1))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    assert [event.step for event in logged(tmp_path / "two")] == [1, 2, 3, 4]
    alone = Trainer(replace(TINY, name="t"), data, tmp_path / "one")
    alone.run(0)
    assert not torch.allclose(alone.network.predict.weight.cpu(), first["predict.weight"])


FORMAT_1 = {"name": "tiny", "steps": 4, "minutes": 10, "data": "data", "pretrained": "", "seed": 0}
FORMAT_1 |= {"pairs": 1, "scene_side": 96, "real_share": 0.2, "head_rate": 2e-3}
FORMAT_1 |= {"trunk_rate": 4e-4, "weight_decay": 0.03}
FORMAT_2 = FORMAT_1 | {"architecture": "edge", "source": "scenes", "sets": [], "classes": []}
FORMAT_2 |= {"validation": "", "start": "", "variety": 0, "empty_weight": 4, "count_weight": 0}
FORMAT_2 |= {"label_size": 0, "optimiser": "adamw", "schedule": "linear", "drops": []}
FORMAT_2 |= {"batch_statistics": True, "frozen": ["trunk.to_stride4"]}
FORMAT_3 = FORMAT_2 | {"replays": 1, "bfloat16": False, "trunk": "mobilenet", "channels": 48}
FORMAT_3 |= {"context": False, "threshold": 0.3, "likeness": 0.83}


def rewrite(path, version, recipe):
    state = {"recipe": recipe, "step": 2, "seconds": 1.0} | (
        {"decoding": {}} if version > 1 else {}
    )
    header = {"version": str(version), "state": json.dumps(state)}
    path.write_bytes(safetensors.torch.save(safetensors.torch.load(path.read_bytes()), header))


@pytest.mark.parametrize(("version", "recipe"), [(1, FORMAT_1), (2, FORMAT_2), (3, FORMAT_3)])
def test_an_earlier_checkpoint_resumes(data, tmp_path, version, recipe):
    first = Trainer(TINY, data, tmp_path)
    first.run(0)
    rewrite(first.checkpoint_path, version, recipe)
    trainer = Trainer(TINY, data, tmp_path)
    assert trainer.step == 2
    torch.testing.assert_close(trainer.average.state_dict(), first.average.state_dict())
    trainer.run(0)
    assert Checkpoint.load(trainer.checkpoint_path).step == 4


def test_a_newer_checkpoint_is_named(tmp_path):
    Checkpoint(TINY, 0, 0, {}, {}, {}).save(tmp_path / "checkpoint.safetensors")
    rewrite(tmp_path / "checkpoint.safetensors", 5, FORMAT_3)
    with pytest.raises(ModelError, match="format 5; upgrade"):
        Checkpoint.load(tmp_path / "checkpoint.safetensors")


def test_a_resumed_run_ends_where_an_unbroken_one_does(data, tmp_path, monkeypatch):
    def interrupt(progress):
        if progress >= 0.5:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "SAVE_EVERY_SECONDS", 0)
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
        ('architecture = "yolo"', "one of edge, edge-vit, gmn"),
        ('variant = "B4"', "variant is not one of the keys"),
        ('architecture = "gcnet"\nvariant = "B5"', "one of B0"),
        ("drops = [1, 2.5]", "a list, each item a whole number"),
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
    canvas = Canvas(np.zeros((64, 64, 3), np.float32), Lighting())
    for x, kind in [(20, 0), (20, 1), (30, -1)]:
        canvas.paste(np.ones((20, 20, 4), np.float32), np.array([x, 30]), kind)
    scene = canvas.scene()
    assert (scene.kinds.tolist(), scene.boxes.tolist()) == ([1], [[10, 20, 20, 40]])


@given(st.integers(0, 60), st.integers(0, 60), st.integers(4, 36), st.integers(4, 36))
def test_answer_maps_lead_back_to_the_box(left, top, width, height):
    box = np.array([[left, top, left + width, top + height]], np.float32)
    nearness, _, geometry, density = answer(box, 96, 1)
    row, column = np.unravel_index(nearness.argmax(), nearness.shape)
    centre = (np.array([column, row]) + 0.5) * 4 + geometry[:2, row, column] * 24
    assert centre == pytest.approx([left + width / 2, top + height / 2], abs=1e-3)
    assert np.exp(geometry[2:, row, column]) * 24 == pytest.approx([width, height], rel=1e-4)
    assert density.sum() == pytest.approx(1, rel=1e-4)


def test_one_peak_anywhere_near_a_centre_is_right_and_a_second_is_wrong():
    answers = answers_for(answer(np.array([[16.0, 16, 60, 60]]), 96, 1))

    def loss(*columns):
        raw = torch.full((1, 6, 24, 24), -8.0)
        raw[0, 0, 9, list(columns)] = 4
        return centre_loss(raw, answers, 4).sum()

    assert max(loss(9), loss(11)) < 0.01
    assert min(loss(), loss(20), loss(9, 11)) > 3


def test_shadows_fall_on_what_lies_lower():
    order = np.zeros((32, 32), np.uint16)
    order[8:24, 8:16], order[8:24, 16:20] = 2, 1
    lit = Lighting(8, shadow=0.5).apply(np.ones((32, 32, 3), np.float32), order)
    assert lit[16, [4, 12, 18, 25, 30], 0] == pytest.approx([1, 1, 0.5, 0.5, 1])


def test_batches_ask_about_absent_targets_and_with_no_examples(data):
    make = EdgeTask(replace(TINY, pairs=12)).batches(data)
    batch = make(np.random.default_rng(0))
    foreign, bare = batch.asked // 2 != batch.reference // 2, batch.shares.sum(dim=1) == 0
    assert (len(batch.asked), foreign.any(), batch.density[foreign].sum()) == (48, True, 0)
    assert batch.density[bare].sum() > 0


def test_replays_make_fewer_batches(data, tmp_path, monkeypatch):
    made, make = [], loop.Batches.__getitem__
    monkeypatch.setattr(loop.Batches, "__getitem__", lambda *a: made.append(a[1]) or make(*a))
    trainer = Trainer(replace(TINY, steps=9, replays=3, trunk="resnet18"), data, tmp_path)
    trainer.run(0)
    assert (trainer.step, made) == (9, [0, 1, 2])
