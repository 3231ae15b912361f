"""Scenes cut from labelled photos, in which each class is squares of one pure colour."""

import json

import cv2
import numpy as np
import pytest
import torch

from cac_edge.training.answers import answer, centre_loss
from cac_edge.training.canvas import Canvas
from cac_edge.training.casting import invent_kind
from cac_edge.training.material import Material
from cac_edge.training.real_scenes import real_scenes
from tests.material import write_material
from tests.tensors import answers_for

COLOURS = ["blue", "green", "red"]


def write_squares(folder, kind, *others):
    (folder / "images").mkdir(parents=True)
    image, corners = np.zeros((240, 300, 3), np.uint8), np.mgrid[10:280:50, 10:220:50].T
    boxes = np.concatenate([corners, corners + 24], axis=-1).reshape(-1, 4)
    classes = {name: boxes[i :: 1 + len(others)] for i, name in enumerate([kind, *others])}
    for name, own in classes.items():
        for left, top, right, bottom in own:
            image[top:bottom, left:right, COLOURS.index(name)] = 255
    cv2.imwrite(str(folder / "images/0.png"), image)
    entry = {"points": (classes[kind][:, :2] + 12).tolist(), "box_examples_coordinates": []}
    entry |= {"boxes": classes[kind].tolist(), "kind": kind}
    entry |= {"others": {name: classes[name].tolist() for name in others}}
    (folder / "annotations.json").write_text(json.dumps({"0.png": entry}))


@pytest.fixture
def scenes(tmp_path, monkeypatch):
    """Gives pairs of scenes from sets of the classes named, with nothing pasted over them."""
    monkeypatch.setattr(Canvas, "lay", lambda *_: None)

    def scenes(sets, mosaics=0, **groups):
        write_material(tmp_path)
        for name, classes in sets.items():
            write_squares(tmp_path / "real" / name, *classes)
        material, rng = Material.find(tmp_path, **groups), np.random.default_rng(0)
        pasted = invent_kind(rng, material, 24)
        return [list(real_scenes(rng, material, pasted, 128, [24, 24], mosaics)) for _ in range(25)]

    return scenes


def colours(scenes, kind):
    """Those that every box of a kind holds. A mosaic's seam may cut off much of a square."""
    shares = [
        scene.image[top:bottom, left:right].mean(axis=(0, 1))
        for scene in scenes
        for left, top, right, bottom in scene.boxes[scene.kinds == kind].astype(int)
    ]
    if not shares:
        return []
    return [COLOURS[i] for i in np.flatnonzero(np.min(shares, axis=0) > 0.2)] or ["mislabelled"]


def test_labels_cover_their_objects_through_turns_and_mirrors(scenes):
    for scene in (scene for pair in scenes({"a": ["red"]}) for scene in pair):
        red, labelled = scene.image[..., 2] > 0.5, np.zeros((128, 128), bool)
        for left, top, right, bottom in scene.boxes.astype(int):
            labelled[top:bottom, left:right] = True
        assert red[labelled].mean() > 0.85
        assert labelled[24:-24, 24:-24][red[24:-24, 24:-24]].mean() > 0.85


def test_other_classes_are_the_second_kind_and_may_be_the_first(scenes):
    seen = {(*colours(pair, 0), *colours(pair, 1)) for pair in scenes({"a": ["red", "green"]})}
    assert seen == {("red", "green"), ("green", "red")}


def test_a_photo_of_another_set_is_the_second_kind(scenes):
    pairs = scenes({"a": ["red"], "b": ["blue"]}, mosaics=1)
    seen = {(*colours(pair, 0), *colours(pair, 1)) for pair in pairs}
    assert seen - {("red",), ("blue",)} == {("red", "blue"), ("blue", "red")}


def test_sets_that_are_alike_never_share_a_scene(scenes):
    pairs = scenes({"a": ["red"], "b": ["blue"]}, mosaics=1, alike=[["a", "b"]])
    assert {(*colours(pair, 0), *colours(pair, 1)) for pair in pairs} == {("red",), ("blue",)}
    assert {pair[0].families[0] for pair in pairs} == {"a"}


def test_sets_of_the_same_kind_give_a_scene_each_to_a_pair(scenes):
    pairs = scenes({"a": ["red"], "b": ["red"]}, same=[["a", "b"]])
    assert any(first.families[0] != second.families[0] for first, second in pairs)


def test_only_an_incomplete_set_has_a_least_size(scenes):
    for pair in scenes({"a": ["red"], "b": ["blue"]}, incomplete=["a"]):
        for scene in pair:
            expected = 24 if scene.families[0] == "a" else 0
            assert scene.least_size == pytest.approx(expected, rel=0.6)


@pytest.mark.parametrize(("size", "share"), [(10, 0.1), (30, 1)])
def test_a_false_peak_below_the_least_size_costs_a_tenth(size, share):
    raw, empty = torch.full((1, 6, 24, 24), -20.0), answer(np.zeros((0, 4)), 96, 1)
    raw[0, 0, 9, 9], raw[0, 4:] = 3, np.log(size / 24)
    trusted, doubted = (centre_loss(raw, answers_for(empty, least), 4).sum() for least in (0, 20))
    assert doubted / trusted == pytest.approx(share)
