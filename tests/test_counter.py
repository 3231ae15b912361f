import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from PIL import Image

from cac_edge import BackendError, Counter, InputError, ModelError
from cac_edge.demo import Belt
from cac_edge.embedding import Embedder
from tests.material import assert_found, resized


def test_points_sit_on_the_examples_kind_only(counter, belt):
    result = counter.count(belt[0].image, boxes=belt.examples())
    assert_found(result.points, belt[0].washers)
    assert type(result.count) is int
    assert result.count == len(result.points) == len(result.scores) == len(result.boxes)
    assert (np.diff(result.scores) <= 0).all()
    assert np.median(result.boxes[:, 2:] - result.boxes[:, :2]) == pytest.approx(44, abs=6)


def test_examples_may_come_from_another_image(counter, washers):
    other = Belt(800, 500, frames=1, seed=5)[0]
    assert_found(counter.count(other.image, washers).points, other.washers, slack=2)


def test_objects_are_found_at_another_heading(counter):
    def bars(degrees):
        image = np.full((320, 480, 3), 70, np.uint8)
        for x, y in np.mgrid[60:440:90, 60:300:100].reshape(2, -1).T.tolist():
            cv2.ellipse(image, ((x, y), (56, 20), degrees), (60, 170, 230), -1, cv2.LINE_AA)
        return image

    level = counter.embed(bars(0), [(122, 150, 178, 170)])
    assert [counter.count(bars(degrees), level).count for degrees in (0, 40, 90)] == [15] * 3


def test_an_empty_image_gives_empty_arrays(counter, washers):
    result = counter.count(np.full((300, 400, 3), 60, np.uint8), washers)
    assert (result.count, result.points.shape, result.boxes.shape) == (0, (0, 2), (0, 4))


def test_each_target_is_counted_apart(counter, belt, washers, blocks):
    result = counter.count(belt[0].image, [washers, blocks])
    assert list(result.counts) == ["washers", "blocks"]
    assert_found(result.points[result.labels == 0], belt[0].washers)
    assert_found(result.points[result.labels == 1], belt[0].blocks)


@pytest.mark.usefixtures("one_size")
def test_targets_of_similar_size_share_a_pass(counter, belt, washers, blocks, passes):
    large = counter.embed(belt[0].image, [(200, 100, 330, 230)], "large")
    twins = [counter.embed(belt[0].image, belt.examples(), f"twin {n}") for n in range(3)]
    counter.count(belt[0].image, [washers, large, blocks, *twins])
    assert sorted(slots // 8 for _, slots in passes) == [1, 1, 4]


@pytest.mark.parametrize("margin", [-6, -3, 0, 4, 7])
def test_an_unlike_target_changes_nothing_for_another(counter, belt, washers, margin):
    boxes = belt.examples(belt[0].blocks) + np.array([-1, -1, 1, 1]) * margin
    blocks = counter.embed(belt[0].image, boxes, "blocks")
    alone, both = (counter.count(belt[2].image, each) for each in (washers, [washers, blocks]))
    np.testing.assert_allclose(both.boxes[both.labels == 0], alone.boxes, atol=1e-3)


def test_rods_longer_than_the_examples_get_one_point_each(counter):
    image = np.full((420, 640, 3), 60, np.uint8)
    rods = [(x, 100, 56) for x in (100, 300, 500)] + [(x, 300, 76) for x in range(70, 600, 103)]
    boxes = [(x - 7, y - half, x + 7, y + half) for x, y, half in rods]
    for left, top, right, bottom in boxes:
        image[top:bottom, left:right], image[top:bottom, left + 6 : right - 6] = 175, 235
    points = counter.count(image, boxes=boxes[:3]).points
    assert (
        np.bincount(np.linalg.norm(points[:, None] - np.array(rods)[:, :2], axis=2).argmin(1)).max()
        == 1
    )


def test_an_absent_target_counts_zero_beside_a_present_one(counter, belt, washers):
    bar = cv2.ellipse(
        np.full((99, 99, 3), 200, np.uint8), ((50, 50), (70, 20), 0), (40, 40, 190), -1
    )
    bars = counter.embed(bar, [(15, 40, 85, 60)], "bars")
    assert counter.count(belt[1].image, bars).count == 0
    assert counter.count(belt[1].image, bars, method="integral").count == 0
    alone = counter.count(belt[1].image, washers).count
    assert counter.count(belt[1].image, [bars, washers]).counts == {"bars": 0, "washers": alone}


def test_the_large_model_counts_with_the_same_exemplars(large, belt, washers, blocks):
    result = large.count(belt[3].image, [washers, blocks])
    assert_found(result.points[result.labels == 0], belt[3].washers)
    assert_found(result.points[result.labels == 1], belt[3].blocks)


def test_an_object_belongs_to_one_target(counter, belt, washers):
    twin = counter.embed(belt[0].image, belt.examples()[:2], "twin")
    assert_found(counter.count(belt[0].image, [washers, twin]).points, belt[0].washers)


@pytest.mark.parametrize("zoom", [0.3, 3])
def test_object_size_does_not_matter(counter, belt, zoom):
    image = resized(belt[0].image, zoom)
    result = counter.count(image, boxes=belt.examples() * zoom)
    assert_found(result.points / zoom, belt[0].washers)


def test_there_is_no_cap_on_the_count(counter):
    cell = cv2.circle(np.full((30, 30, 3), 40, np.uint8), (15, 15), 11, (90, 200, 230), -1)
    result = counter.count(np.tile(cell, (60, 80, 1)), boxes=[(93, 93, 117, 117)])
    assert result.count == pytest.approx(4800, rel=0.005)


def test_more_examples_than_slots(counter, belt):
    inner = belt[0].washers[np.abs(belt[0].washers[:, 0] - 320) < 290]
    assert len(inner) > 8
    result = counter.count(belt[0].image, boxes=np.hstack([inner - 22, inner + 22]))
    assert_found(result.points, belt[0].washers)


def test_threshold_integral_and_heatmap(counter, belt, washers):
    image, true = belt[0].image, belt[0].washers
    plain = counter.count(image, washers)
    cut = float(np.median(plain.scores))
    assert counter.count(image, washers, threshold=cut).count == (plain.scores > cut).sum()
    result = counter.count(image, washers, method="integral", heatmap=True)
    assert result.count == pytest.approx(len(true), rel=0.2)
    assert plain.heatmap is None
    assert result.heatmap.shape == image.shape[:2]
    assert np.median(result.heatmap[true[:, 1], true[:, 0]]) > 10 * np.median(result.heatmap)


@pytest.mark.parametrize("shape", [(1, 1), (3, 700), (701, 5), (97, 131)])
def test_any_image_shape(counter, washers, shape):
    result = counter.count(np.zeros((*shape, 3), np.uint8), washers, heatmap=True)
    assert (result.count, result.heatmap.shape) == (0, shape)


def test_every_form_of_an_image_counts_like_an_array(counter, belt, washers, photo):
    expected = counter.count(belt[0].image, washers).points
    view = belt[0].image[..., ::-1].copy()[..., ::-1]
    view.flags.writeable = False
    files = photo, str(photo), photo.read_bytes(), bytearray(photo.read_bytes()), Image.open(photo)
    for image in (view, np.asfortranarray(belt[0].image), *files):
        np.testing.assert_array_equal(counter.count(image, washers).points, expected)


def test_a_grey_image_counts(counter, belt):
    grey = belt[0].image[..., 1]
    target = counter.embed(grey, belt.examples())
    for image in (grey, grey[..., None], Image.fromarray(grey)):
        assert_found(counter.count(image, target).points, belt[0].washers)


def test_examples_are_embedded_once(belt, monkeypatch):
    calls, embed = [], Embedder.__call__
    monkeypatch.setattr(Embedder, "__call__", lambda *given: calls.append(1) or embed(*given))
    counter = Counter(backend="onnxruntime")
    target = counter.embed(belt[0].image, belt.examples())
    counter.count(belt[1].image, target)
    list(counter.stream([frame.image for frame in belt], target))
    assert len(calls) == 1


def test_threads_share_a_counter(counter, belt, washers, blocks):
    jobs = [(frame.image, target) for frame in belt for target in (washers, blocks)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda job: counter.count(*job), jobs))
    for job, result in zip(jobs, results, strict=True):
        np.testing.assert_array_equal(result.points, counter.count(*job).points)


@pytest.mark.parametrize(
    ("image", "message"),
    [
        ("missing.jpg", "No such file"),
        (None, "path, a NumPy array"),
        (np.zeros((9, 9, 3), np.float32), "uint8"),
        (np.zeros((9, 9, 4), np.uint8), r"shape .* not \(9, 9, 4\)"),
        (np.zeros((9, 9), np.uint16), "uint8"),
        (np.zeros(9, np.uint8), "shape"),
        (b"", "the image data is not an image"),
        (Image.new("RGB", (0, 0)), "shape"),
        (np.zeros((3, 9, 9), np.uint8), "shape"),
        (np.zeros((0, 9, 3), np.uint8), "shape"),
        (np.broadcast_to(np.uint8(0), (20000, 20000, 3)), "limit is 160 million"),
    ],
)
def test_bad_images(counter, washers, image, message):
    with pytest.raises(InputError, match=message):
        counter.count(image, washers)


def test_bad_requests(counter, belt, washers, blocks):
    for arguments, message in [
        ({"exemplars": washers, "boxes": belt.examples()}, "either"),
        ({"exemplars": [(1, 2, 30, 40)]}, "boxes="),
        ({"exemplars": []}, "Counter.embed"),
        ({"exemplars": [washers, washers]}, "share a name"),
        ({"exemplars": washers, "threshold": float("nan")}, "threshold"),
        ({"exemplars": washers, "threshold": "0.5"}, "threshold"),
        ({"exemplars": [washers, blocks], "method": "integral"}, "one target"),
        ({"exemplars": washers, "method": "sum"}, "method"),
    ]:
        with pytest.raises(InputError, match=message):
            counter.count(belt[0].image, **arguments)


def test_examples_too_small_for_the_image_are_refused(counter):
    with pytest.raises(InputError, match="too small"):
        counter.count(np.zeros((2000, 3000, 3), np.uint8), boxes=[(5, 5, 7, 7)])


def test_unknown_model_and_backend():
    with pytest.raises(ModelError, match=r"unknown model 'egde'.*edge"):
        Counter("egde")
    with pytest.raises(BackendError, match=r"unknown backend 'gpu'.*onnxruntime"):
        Counter(backend="gpu")


def test_a_closed_counter_says_so(belt, washers):
    with Counter(backend="onnxruntime") as counter:
        counter.warmup()
    with pytest.raises(BackendError, match="closed"):
        counter.count(belt[0].image, washers)


def test_counting_a_photo_imports_nothing_heavy_and_sends_no_telemetry(photo):
    script = f"""
import os, sys
os.environ.pop("ORT_DISABLE_TELEMETRY", None)
import cac_edge, cac_edge.cli
cac_edge.Counter(backend="onnxruntime").count({str(photo)!r}, boxes=[(10, 10, 50, 50)])
heavy = {{"torch", "av", "onnx", "cac_edge.training"}} & set(sys.modules)
print(heavy, os.environ["ORT_DISABLE_TELEMETRY"])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set() 1\n"


def test_very_different_examples_find_both_kinds(counter, belt):
    image, washers, blocks = belt[0]
    result = counter.count(image, boxes=[*belt.examples()[:2], *belt.examples(blocks)[:2]])
    assert_found(result.points, np.vstack([washers, blocks]), slack=2)
