import json

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from cac_edge.demo import Belt
from cac_edge.evaluation import (
    ImageScore,
    Protocol,
    SetScore,
    count_matches,
    mean_iou,
    score_images,
)
from cac_edge.exemplars import fingerprint
from cac_edge.labels import LabelledImage, read_sets
from cac_edge.media.images import read_image
from cac_edge.scaling import resize
from tests.material import write_set

points = st.lists(st.tuples(st.integers(0, 12), st.integers(0, 12)), max_size=12)


@given(points, points)
def test_matching_agrees_with_the_hungarian_method(found, true):
    found, true = (np.array(each, float).reshape(-1, 2) for each in (found, true))
    near = np.linalg.norm(found[:, None] - true, axis=2) <= 3.1
    assert count_matches(found, true, 3.1) == near[linear_sum_assignment(near, True)].sum()


def test_figures_are_means_over_images():
    score = SetScore.of([ImageScore("a", 10, 15, 10, 15), ImageScore("b", 100, 100, 50, 100)])
    assert (score.mae, score.nae, score.f1) == pytest.approx((2.5, 0.25, 0.65))
    assert (score.rmse**2, score.precision, score.recall) == pytest.approx((12.5, 7 / 12, 0.75))


def test_capped_error_and_shares():
    counts = [(10, 11), (10, 50), (10, 0), (0, 0)]
    score = SetScore.of([ImageScore("a", true, counted, 0, counted) for true, counted in counts])
    assert score.capped == pytest.approx((0.1 + 1 + 1 + 0) / 4)
    assert score.within10 == 0.5
    assert score.zeros == pytest.approx(1 / 3)


def test_a_labelled_example_may_run_over_the_border(counter, belt, photo):
    examples = np.vstack([belt.examples()[:2], [[610, 100, 654, 144]]])
    (score,) = score_images(counter, [LabelledImage(photo, belt[0].washers, examples, None)])
    assert score.matched > 10


def test_iou_pairs_each_box_with_its_own():
    true = np.array([[0, 0, 10, 10], [20, 0, 30, 10], [90, 90, 99, 99]], float)
    found = np.array([[20, 0, 30, 10], [0, 0, 10, 5], [1, 0, 9, 2]], float)
    assert mean_iou(found, true, 5) == pytest.approx((1 + 0.5) / 2)
    assert mean_iou(found + 500, true, 5) is mean_iou(found[:0], true, 5) is None


@pytest.fixture
def two_sets(tmp_path):
    write_set(tmp_path / "sets/washers", Belt(480, 320, frames=3), frames=3)
    (tmp_path / "sets/bars").mkdir()
    image, points = np.full((240, 320, 3), 220, np.uint8), [(60, 60), (160, 120), (250, 180)]
    for point in points:
        cv2.ellipse(image, (point, (70, 16), 0), (30, 30, 190), -1)
    cv2.imwrite(str(tmp_path / "sets/bars/a.png"), image)
    corners = [[[x + dx, y + dy] for dx in (-35, 35) for dy in (-8, 8)] for x, y in points]
    labels = {"a.png": {"points": points, "box_examples_coordinates": corners}}
    (tmp_path / "sets/bars/annotations.json").write_text(json.dumps(labels))
    return tmp_path / "sets"


def figures(run, folder, *options):
    status, _, errors = run("eval", folder, "--set=washers", "--json=report.json", *options)
    assert status == 0, errors
    return json.loads((folder.parent / "report.json").read_text())["mean"]


@pytest.mark.parametrize(
    "option",
    [
        *("--examples=1", "--examples=0", "--reference=next"),
        *("--reference-scale=0.5", "--reference-scale=2"),
    ],
)
def test_each_protocol_finds_the_washers(run, two_sets, option):
    mean = figures(run, two_sets, option)
    assert (mean["f1"] > 0.9, mean["iou"] > 0.7) == (True, True)


def test_the_table_and_the_report_have_the_capped_error_and_the_shares(run, two_sets):
    _, table, _ = run("eval", two_sets, "--set=washers")
    assert table.split()[4:7] == ["capped", "within10", "zeros"]
    mean = figures(run, two_sets)
    assert mean["capped"] == mean["nae"]
    assert mean["within10"] == 1
    assert mean["zeros"] == 0


def test_examples_from_another_set_count_nothing(run, two_sets):
    mean = figures(run, two_sets, "--reference=other")
    assert (mean["ratio"], mean["nae"]) == (0, None)


def test_the_reference_is_what_was_asked_for(counter, two_sets, monkeypatch):
    images, given = read_sets(two_sets)["washers"], []
    count = counter.count
    monkeypatch.setattr(counter, "count", lambda f, e, **_: given.append(e) or count(f, e))
    list(score_images(counter, images, protocol=Protocol(2, "next", 0.5)))
    halves = [resize(read_image(image.path), 0.5)[0] for image in images[1:] + images[:1]]
    assert [[*each.sizes_by_origin] for each in given] == [[fingerprint(half)] for half in halves]
    assert [(len(each), round(each.size, -1)) for each in given] == [(2, 20)] * 3


@pytest.mark.parametrize(
    ("folder", "options", "message"),
    [
        ("washers", ["--reference=other"], "several labelled sets"),
        ("bars", ["--reference=next"], "only one image"),
        ("washers", ["--reference=next", "--examples=0"], "need examples"),
        ("washers", ["--reference=next", "--model=gcnet"], "takes no examples"),
        ("washers", ["--reference-scale=0"], "above 0"),
    ],
)
def test_a_protocol_that_cannot_be_followed(run, two_sets, folder, options, message):
    status, _, errors = run("eval", two_sets / folder, *options)
    assert status != 0
    assert message in " ".join(errors.split())
