"""What `edge-large` does beyond `edge`: keys that are kept, a verifier, and its own size search."""

import cv2
import numpy as np
import pytest

from cac_edge import Counter
from cac_edge.boxes import centres
from cac_edge.demo import Belt
from cac_edge.errors import BackendError
from cac_edge.evaluation import count_matches
from cac_edge.model_file import SHIPPED, Model
from cac_edge.runtime import parity
from cac_edge.runtime.onnx_cpu import OnnxRuntimeBackend
from cac_edge.runtime.selection import CPU_BACKENDS
from cac_edge.verifying import _neighbourhoods

RED, BLUE, GREEN = (40, 40, 210), (200, 110, 30), (60, 170, 60)


def discs(rows, size=(384, 256), seed=0):
    """A picture with a shaded disc for each (x, y, radius, colour), and their boxes."""
    noise = np.random.default_rng(seed).normal(170, 6, (size[1], size[0], 1))
    image = noise.repeat(3, axis=2).astype(np.uint8)
    for x, y, radius, colour in rows:
        for share in np.linspace(1, 0.2, 9):
            shade = [min(255, each * (1.45 - 0.6 * share)) for each in colour]
            cv2.circle(image, (x, y), round(radius * share), shade, -1, cv2.LINE_AA)
    return image, np.array([(x - r, y - r, x + r, y + r) for x, y, r, _ in rows], float)


def grid(colour, radius=12, step=60):
    return [(x, y, radius, colour) for y in (50, 125, 200) for x in range(40, 360, step)]


def test_it_fits_its_size_limit():
    assert (SHIPPED / "edge-large.model").stat().st_size <= 26_000_000


@pytest.mark.parametrize("name", CPU_BACKENDS)
def test_every_cpu_backend_gives_the_whole_graphs_maps(name):
    model = Model.load("edge-large")
    try:
        backend = CPU_BACKENDS[name](model)
    except BackendError as error:
        pytest.skip(str(error))
    assert parity.difference_from_cpu(model, backend.run) < parity.TOLERANCES[backend.precision]


def test_tiled_and_untiled_frames_give_the_same_points(large):
    image, boxes = discs([(x, 64 + x % 37, 12, RED) for x in range(30, 1000, 45)], (1024, 128))
    backend = OnnxRuntimeBackend(Model.load("edge-large"))
    backend.max_side = 768
    tiled = Counter(backend.model, lambda _: backend).count(image, boxes=boxes[:3])
    whole = large.count(image, boxes=boxes[:3])
    assert whole.count == len(boxes)
    assert count_matches(tiled.points, whole.points, 0.05) == tiled.count == whole.count


def test_a_correction_needs_no_second_pass_over_the_photo(large, passes):
    image, boxes = discs(grid(RED), seed=1)
    red = large.embed(image, boxes[:3])
    assert large.count(image, red).count == len(boxes)
    passes.clear()
    red = large.correct(red, image, remove=[centres(boxes)[7]])
    assert large.count(image, red).count == len(boxes) - 1
    assert not [shape for shape, _ in passes if shape == image.shape]


def test_a_photo_that_differs_in_one_object_is_not_taken_for_the_last(large):
    image, boxes = discs(grid(RED))
    red = large.embed(image, boxes[:3])
    large.count(image, red)
    assert large.count(discs(grid(RED)[:-1])[0], red).count == len(boxes) - 1


def test_an_absent_target_counts_zero(large, belt):
    image, boxes = discs(grid(GREEN))
    blocks = large.embed(belt[0].image, belt.examples(belt[0].blocks))
    assert large.count(image, blocks).count == 0
    assert large.count(image, boxes=boxes[:3]).count == len(boxes)


def test_three_negatives_keep_out_most_look_alikes_and_no_wanted_object(large):
    orange = (40, 95, 215)
    rows = [(x, y, r, orange if n % 2 else RED) for n, (x, y, r, _) in enumerate(grid(RED))]
    image, boxes = discs(rows)
    red = large.embed(image, boxes[0:6:2], negatives=boxes[[1, 9, 17]])
    points = large.count(image, red).points
    assert large.count(image, boxes=boxes[0:6:2]).count == 18
    assert count_matches(points, centres(boxes[::2]), 4) == 9
    assert count_matches(points, centres(boxes[1::2]), 4) <= 3


@pytest.mark.parametrize("factor", [8, 2, 0.5])
def test_examples_from_a_photo_of_another_resolution_find_their_size(large, factor):
    scene = Belt(480, 320, frames=6)
    shown = cv2.resize(scene[0].image, None, fx=factor, fy=factor, interpolation=cv2.INTER_CUBIC)
    washers = large.embed(shown, np.multiply(scene.examples(), factor))
    expected = large.count(scene[5].image, large.embed(scene[0].image, scene.examples())).count
    assert expected > 5
    assert abs(large.count(scene[5].image, washers).count - expected) <= 1


def test_objects_from_a_quarter_to_three_times_the_examples_size_count_together(large):
    radii = [12, 12, 12, 3, 4, 6, 8, 17, 24]
    places = np.cumsum([2 * radius + 14 for radius in radii]) - radii
    rows = [(int(x), 50, radius, BLUE) for x, radius in zip(places, radii, strict=True)]
    image, boxes = discs([*rows, (90, 170, 34, BLUE)])
    points = large.count(image, boxes=boxes[:3]).points
    assert count_matches(points, centres(boxes), 8) == len(points) == len(boxes)


@pytest.mark.parametrize("number", [1, 112, 113, 1000])
def test_every_candidate_is_judged_once_in_a_group_that_the_verifier_can_take(number):
    points = np.random.default_rng(number).random((number, 2)) * [900, 300]
    groups = list(_neighbourhoods(points, np.arange(number)))
    assert sorted(np.concatenate(groups)) == list(range(number))
    assert max(map(len, groups)) <= 112
