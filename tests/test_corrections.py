import cv2
import numpy as np
import pytest

from cac_edge import Counter, Exemplars, InputError
from cac_edge.boxes import boxes_round, overlaps
from cac_edge.demo import Belt
from cac_edge.runtime.onnx_cpu import Session
from tests.material import assert_found, resized


def near(result, point, radius=12):
    """How many objects were counted at a point."""
    return np.count_nonzero(np.hypot(*(result.points - point).T) < radius)


@pytest.fixture(scope="module")
def scene(belt):
    """A photo that the examples are not from, a washer in its middle, and a block."""
    image, *kinds = belt[3]
    return image, *(each[np.hypot(*(each - (320, 200)).T).argmin()] for each in kinds)


@pytest.fixture(scope="module")
def gmn():
    return Counter("gmn", "onnxruntime")


def test_clicks_find_the_examples_boxes(counter, belt):
    boxes = belt.examples()
    clicked = counter.embed(belt[0].image, points=(boxes[:, :2] + boxes[:, 2:]) / 2 + (3, -2))
    for box, example in zip(boxes, clicked.examples, strict=True):
        assert overlaps(box, example.place[None])[0] > 0.6
    assert_found(counter.count(belt[0].image, clicked).points, belt[0].washers)


def test_a_click_joins_boxes_with_a_model_that_proposes_nothing(gmn, belt):
    boxes = belt.examples()
    both = gmn.embed(belt[0].image, boxes[:2], points=(boxes[2, :2] + boxes[2, 2:]) / 2)
    assert len(both) == 3
    assert both.size == pytest.approx(44, abs=4)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "no example"),
        ({"points": []}, "no example"),
        ({"points": [(700, 20)]}, "outside the 640x400 image"),
        ({"points": [(10, 10, 50, 50)]}, r"shape \(N, 2\)"),
        ({"points": [(9, 9)] * 300}, "1 to 256"),
        ({"boxes": [(9, 9, 50, 50)], "negatives": [(9, 9, 50, 51)]}, "both an example and"),
    ],
)
def test_bad_examples(counter, belt, given, message):
    with pytest.raises(InputError, match=message):
        counter.embed(belt[0].image, **given)


def test_an_added_point_counts_at_any_threshold(counter, washers, scene):
    image, _, block = scene
    fixed = counter.correct(washers, image, add=[block])
    assert near(counter.count(image, washers), block) == 0
    assert near(counter.count(image, fixed), block) == 1
    assert near(counter.count(image, fixed, threshold=0.999), block) == 1


def test_a_removed_point_is_gone_at_any_threshold(counter, washers, scene):
    image, washer, _ = scene
    fixed = counter.correct(washers, image, remove=[washer + np.array([14, -9])])
    assert near(counter.count(image, washers), washer) == 1
    assert near(counter.count(image, fixed, threshold=0.05), washer) == 0


def test_removing_one_of_many_alike_leaves_the_rest(counter, washers, scene):
    image, washer, _ = scene
    fixed = counter.correct(washers, image, remove=[washer])
    assert counter.count(image, fixed).count == counter.count(image, washers).count - 1


def test_adding_a_counted_object_counts_it_once(counter, washers, scene):
    image, washer, _ = scene
    fixed = counter.correct(washers, image, add=[washer + 3, washer - 2])
    assert near(counter.count(image, fixed + fixed), washer) == 1


def test_an_object_that_overlaps_a_counted_one_can_be_added(counter, washers, scene):
    image, washer, _ = scene
    fixed = counter.correct(washers, image, add=[washer + np.array([19, 0])])
    assert near(counter.count(image, fixed), washer, radius=22) == 2


def test_the_latest_correction_at_a_place_wins(counter, washers, scene):
    image, _, block = scene
    for action, expected in [("add", 1), ("remove", 0), ("remove", 0), ("add", 1), ("add", 1)]:
        washers = counter.correct(washers, image, **{action: [block]})
        assert near(counter.count(image, washers), block) == expected
        assert len(washers) + len(washers.negatives) == 4


def test_a_drawn_example_can_be_removed_and_a_drawn_negative_added(counter, belt):
    image, (first, second, third) = belt[0].image, belt.examples()
    drawn = counter.embed(image, [first, second], negatives=[third])
    one, other = first[:2] + 22, third[:2] + 22
    assert near(counter.count(image, drawn), other) == 0
    result = counter.count(image, counter.correct(drawn, image, add=[other], remove=[one]))
    assert near(result, one) == 0
    assert near(result, other) == 1


@pytest.mark.parametrize("point", [(0, 0), (200, 100), (399.5, 300)])
def test_a_point_can_be_added_where_nothing_is_counted(counter, washers, point):
    blank = np.full((300, 400, 3), 60, np.uint8)
    stored = bytes(counter.correct(washers, blank, add=[point]))
    assert near(counter.count(blank, Exemplars.load("w.cac", stored)), point, radius=1) == 1


def test_corrections_survive_the_file_and_hold_for_another_model(counter, gmn, washers, scene):
    image, washer, block = scene
    fixed = counter.correct(washers, image, add=[block], remove=[washer])
    loaded = Exemplars.load("w.cac", bytes(fixed))
    np.testing.assert_array_equal(*(counter.count(image, e).scores for e in (fixed, loaded)))
    result = gmn.count(image, loaded)
    assert near(result, block) == 1
    assert near(result, washer) == 0


def test_corrections_hold_in_a_stream_and_in_the_integral(counter, washers, scene):
    image, washer, _ = scene
    fixed = counter.correct(washers, image, remove=[washer])
    ticks = list(counter.stream([image[::-1], image], fixed))
    assert near(ticks[1].result, washer) == 0
    before, after = (counter.count(image, each, method="integral") for each in (washers, fixed))
    assert after.count == before.count - 1


def test_an_added_object_leaves_the_other_targets(counter, washers, blocks, scene):
    image, _, block = scene
    result = counter.count(image, [blocks, counter.correct(washers, image, add=[block])])
    assert result.labels[np.hypot(*(result.points - block).T) < 12].tolist() == [1]


def test_added_objects_are_examples_in_other_photos(counter, washers, belt):
    fixed = counter.correct(washers, belt[0].image, add=belt.examples(belt[0].blocks)[:, :2] + 22)
    other = Belt(640, 400, frames=1, seed=5)[0]
    result = counter.count(other.image, fixed)
    assert np.mean([near(result, block) for block in other.blocks]) > 0.6


def discs(seed):
    """Plain discs, look-alikes with a stripe, and the centres of each."""
    rng, image = np.random.default_rng(seed), np.full((260, 390, 3), 70, np.uint8)
    points = rng.permutation(np.mgrid[35:390:64, 35:260:64].reshape(2, -1).T)
    plain, striped = np.split(points + rng.integers(-6, 7, points.shape), 2)
    for centre in [*plain.tolist(), *striped.tolist()]:
        cv2.circle(image, centre, 18, (60, 170, 230), -1, cv2.LINE_AA)
    for x, y in striped.tolist():
        cv2.line(image, (x - 13, y), (x + 13, y), (40, 60, 90), 3, cv2.LINE_AA)
    return image, plain, striped


@pytest.mark.parametrize("name", ["counter", "gmn"])
def test_negatives_remove_look_alikes_in_other_photos(request, name):
    counter, (first, plain, striped) = request.getfixturevalue(name), discs(0)
    boxes, negatives = (boxes_round(each[:2], np.array([36, 36])) for each in (plain, striped))
    image, plain, striped = discs(1)
    before = counter.count(image, counter.embed(first, boxes), threshold=0.1)
    assert sum(near(before, point) for point in striped) > 6
    after = counter.count(image, counter.embed(first, boxes, negatives=negatives), threshold=0.1)
    assert sum(near(after, point) for point in striped) <= 3
    assert all(near(after, point) for point in plain)


def test_a_removed_object_is_a_negative_in_a_stream_and_in_the_integral(counter):
    first, plain, striped = discs(0)
    target = counter.embed(first, boxes_round(plain[:2], np.array([36, 36])))
    fixed = counter.correct(target, first, remove=striped[:2])
    image, plain, _ = discs(1)
    assert_found(list(counter.stream([image] * 3, fixed))[-1].result.points, plain, slack=3)
    assert counter.count(image, fixed, method="integral").count == pytest.approx(12, abs=5)


@pytest.mark.usefixtures("one_size")
def test_negatives_share_the_examples_pass(counter, belt, passes):
    image, _, blocks = belt[0]
    counter.count(image, counter.embed(image, belt.examples(), negatives=belt.examples(blocks)))
    assert len(passes) == 1


def test_a_correction_takes_the_size_of_the_objects_in_its_photo(counter, washers, scene):
    image, washer, _ = scene
    fixed = counter.correct(washers, resized(image, 2), add=[washer * 2])
    assert fixed.examples[-1].size == pytest.approx(88, rel=0.2)
    assert fixed.size == washers.size


def test_a_correction_embeds_only_itself(counter, belt, monkeypatch):
    image, points, _ = belt[1]
    many = counter.correct(counter.embed(belt[0].image, belt.examples()), image, add=points[:6])
    inputs, run = [], Session.__call__
    monkeypatch.setattr(Session, "__call__", lambda s, **i: inputs.extend(i) or run(s, **i))
    counter.correct(many, image, add=points[6:7])
    assert inputs.count("crop") == 1


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"add": [(-1, 20)]}, r"\(-1, 20\) lies outside the 640x400 image"),
        ({"remove": [(20, 401)]}, "outside"),
        ({"add": [(20, float("nan"))]}, "not finite"),
        ({"remove": [(float("inf"), 3)]}, "not finite"),
        ({"add": [(1, 2, 30, 40)]}, r"shape \(N, 2\)"),
        ({"add": [(1, 2), (3,)]}, "two numbers"),
        ({"add": "here"}, "two numbers"),
        ({"add": [(200, 200)], "remove": [(201, 200)]}, "both added and removed"),
        ({"add": [(5, 5)] * 300}, "256 examples"),
        ({"remove": [(5, 5)] * 300}, "256 negatives"),
    ],
)
def test_bad_corrections_change_nothing(counter, washers, scene, given, message):
    before = bytes(washers)
    with pytest.raises(InputError, match=message):
        counter.correct(washers, scene[0], **given)
    assert bytes(washers) == before


def test_only_one_target_is_corrected(counter, washers, blocks, scene):
    with pytest.raises(InputError, match="one target"):
        counter.correct([washers, blocks], scene[0], add=[(5, 5)])
