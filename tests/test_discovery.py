"""Counting with no examples."""

import json

import numpy as np
import pytest

from cac_edge import Counter
from cac_edge import counter as counter_module
from cac_edge.demo import Belt
from tests.material import assert_found, resized


@pytest.mark.parametrize("scale", [0.35, 1, 4])
def test_the_most_numerous_kind_is_found_at_any_size(counter, scale):
    scene = Belt(800, 500, frames=1, seed=5)[0]
    result = counter.count(resized(scene.image, scale))
    assert_found(result.points / scale, scene.washers, slack=2)


@pytest.mark.parametrize("shape", [(1, 1), (3, 700), (300, 400)])
def test_nothing_repeats_in_a_blank_image(counter, shape):
    image = np.full((*shape, 3), 90, np.uint8)
    result = counter.count(image, heatmap=True)
    assert (result.count, result.points.shape, result.heatmap.shape) == (0, (0, 2), shape)
    assert counter.discover(image) is None


def test_what_was_discovered_can_be_kept(counter, belt):
    found = counter.discover(belt[0].image)
    expected, actual = counter.count(belt[0].image), counter.count(belt[0].image, found)
    np.testing.assert_array_equal(actual.points, expected.points)
    assert_found(counter.count(belt[4].image, found).points, belt[4].washers)


@pytest.mark.usefixtures("one_size")
def test_a_stream_discovers_once_when_there_is_something(counter, belt, passes, monkeypatch):
    tries, discover = [], counter_module.discover
    monkeypatch.setattr(counter_module, "discover", lambda *a: tries.append(1) or discover(*a))
    frames = [np.full_like(belt[0].image, 60)] * 2 + [frame.image for frame in belt]
    stream = counter.stream(frames, fps=2)
    assert [next(stream).count > 8 for _ in range(3)] == [False, False, True]
    passes.clear()
    assert min(tick.count for tick in stream) > 8
    assert (len(tries), len(passes)) == (2, 5)


def test_a_model_that_cannot_propose_borrows_the_defaults_examples():
    scene = Belt(320, 256, frames=1)[0]
    result = Counter("gmn", "onnxruntime").count(scene.image)
    assert_found(result.points, scene.washers, radius=12)


def test_the_command_needs_no_boxes(run, belt, photo):
    status, output, _ = run("count", photo, "--jsonl=-")
    assert status == 0
    assert_found(np.array(json.loads(output)["points"]), belt[0].washers)
