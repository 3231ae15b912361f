import json
import re
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cac_edge import Counter
from cac_edge.boxes import centres, mean_size
from cac_edge.labels import LabelledImage, pick_sets, read_sets
from cac_edge.model_file import INT8, Model
from cac_edge.runtime import parity
from cac_edge.runtime.pytorch import TorchBackend
from cac_edge.sizing import sized
from cac_edge.training import adaptation
from cac_edge.training.calibration import THRESHOLDS, Readings, best_threshold
from cac_edge.training.export import export
from cac_edge.training.loop import Trainer
from cac_edge.training.photos import PhotoPairs


def write_discs(folder, images=3):
    """Discs with and without a small hole, of which only the whole ones are labelled."""
    (folder / "labels").mkdir(parents=True)
    rng = np.random.default_rng(0)
    for index in range(images):
        image, rows = rng.integers(50, 70, (240, 240, 3), np.uint8), []
        for y, x in np.ndindex(6, 6):
            centre = (np.array([x, y]) * 40 + 20 + rng.integers(-5, 6, 2)).tolist()
            cv2.circle(image, centre, 12, (90, 200, 230), -1, cv2.LINE_AA)
            if rng.random() < 0.5:
                cv2.circle(image, centre, 2, (60, 150, 180), -1, cv2.LINE_AA)
            else:
                rows.append(f"0 {centre[0] / 240} {centre[1] / 240} 0.1 0.1")
        cv2.imwrite(str(folder / f"{index}.png"), image)
        (folder / f"labels/{index}.txt").write_text("\n".join(rows))
    return folder


def test_adapting_edge_teaches_it_what_the_user_counts(run, tmp_path, monkeypatch):
    monkeypatch.setattr(adaptation, "STEPS_PER_IMAGE", 25)
    status, out, _ = run("adapt", write_discs(tmp_path / "discs"))
    before, after = map(float, re.findall(r"MAE +([\d.]+)", out))
    assert (status, "held back: 1.png" in out, "all 3 images" in out) == (0, True, True)
    assert after < before / 3
    assert run("eval", "discs", "--model=adapted.model", "--json=s.json")[0] == 0
    assert json.loads((tmp_path / "s.json").read_text())["mean"]["f1"] > 0.9
    model = Model.load(tmp_path / "adapted.model")
    assert parity.difference_from_cpu(model, TorchBackend(model, "cpu").run) < 1e-3
    assert "exists" in run("adapt", "discs")[2]


def test_adapting_gmn_leaves_the_heads_kernels_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(adaptation, "STEPS_PER_IMAGE", 4)
    first, second = pick_sets(read_sets(write_discs(tmp_path, 2)), [])
    base, done = Model.load("gmn"), adaptation.adapt("gmn", "discs", [first], [second])
    assert not done.retrained
    changed = {k for k, v in base.weights.items() if not np.array_equal(v, done.model.weights[k])}
    assert {"image_trunk.conv3.0.spatial.conv.weight", "upsample.conv.bias"} <= changed
    assert not {"predict.weight", "predict.bias"} & changed
    kernels = [m.weights["relation.conv.weight"].reshape(256, -1) for m in (base, done.model)]
    assert min(np.corrcoef(*pair)[0, 1] for pair in zip(*kernels, strict=True)) > 0.9999
    assert parity.difference_from_cpu(done.model, TorchBackend(done.model, "cpu").run) < 1e-3
    assert Counter(done.model).count(first.path, boxes=first.examples).count > 5


def test_the_graphs_of_edge_large_serve_its_adapted_weights(tmp_path):
    images, base = pick_sets(read_sets(write_discs(tmp_path, 1)), []), Model.load("edge-large")
    recipe = adaptation.adaptation_recipe(base.spec, "edge-large", "discs", images, 10)
    trainer = Trainer(replace(recipe, steps=1, pairs=1, schedule="stepped"), images, tmp_path)
    trainer.run(0)
    model = export(trainer.checkpoint(), like=base)
    assert model.skeletons["count"] is base.skeletons["count"]
    assert model.graph("count") != base.graph("count")
    assert (INT8 in model.skeletons) == (base.spec.architecture == "edge-vit")
    assert parity.difference_from_cpu(model, TorchBackend(model, "cpu").run) < 1e-3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("one", "at least two images"),
        ("discs --model gcnet", "edge, edge-vit or gmn"),
        ("discs --validate discs", "both the training and the held-back"),
        ("discs -o discs/labels/0.txt", "also an input"),
        ("discs --minutes nan", "above 0"),
        ("discs/counts.csv", "only a count"),
    ],
)
def test_what_cannot_be_adapted(run, tmp_path, arguments, message):
    write_discs(tmp_path / "one", 1)
    (write_discs(tmp_path / "discs") / "counts.csv").write_text("0.png,5\n1.png,6")
    status, _, err = run("adapt", *arguments.split())
    assert (status, message in err) == (1, True)
    assert not list(tmp_path.glob("*.model"))


@pytest.mark.parametrize("zoom", [0.3, 1, 2.5])
def test_the_size_of_dotted_objects_is_found(tmp_path, belt, zoom):
    image = cv2.resize(belt[0].image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    cv2.imwrite(str(tmp_path / "a.png"), image)
    (found,) = sized([LabelledImage.of(tmp_path / "a.png", belt[0].washers * zoom)], None)
    assert mean_size(found.examples) == pytest.approx(mean_size(belt.examples()) * zoom, rel=0.2)


@given(st.integers(0, 2**32), st.sampled_from([8, 24, 70]))
def test_labels_stay_on_their_objects_through_turns_and_mirrors(tmp_path_factory, seed, side):
    path = tmp_path_factory.getbasetemp() / f"square{side}.png"
    image = np.zeros((300, 400, 3), np.uint8)
    image[100 : 100 + side, 130 : 130 + side] = 255
    cv2.imwrite(str(path), image)
    photo = LabelledImage.of(path, np.array([[130.0, 100, 130 + side, 100 + side]]))
    for scene in PhotoPairs([photo], 96, 24, 0).pair(np.random.default_rng(seed)):
        if len(scene.boxes) and (abs(centres(scene.boxes) - 48) < 28).all():
            middle = np.argwhere(scene.image[..., 0] > 128).mean(axis=0)[::-1] + 0.5
            assert centres(scene.boxes)[0] == pytest.approx(middle, abs=0.7)
            assert mean_size(scene.boxes) == pytest.approx(24, rel=0.15)


def test_the_threshold_is_in_the_middle_of_the_best_f1():
    found = np.array([0.9] * 5 + [0.6] * 5 + [0.2] * 10)  # The last ten are false.
    counted = (found > THRESHOLDS[:, None]).sum(axis=1)[None]
    readings = Readings(np.array([10]), np.array([0]), counted, np.minimum(counted, 10))
    assert THRESHOLDS[best_threshold(readings)] == pytest.approx(0.4, abs=0.011)
