"""The shipped gmn and gcnet, through the same counter as edge."""

import json
from functools import partial

import cv2
import numpy as np
import pytest

from cac_edge import Counter, InputError
from cac_edge.embedding import Embedder
from cac_edge.evaluation import count_matches, counts_agree
from cac_edge.model_file import SHIPPED
from cac_edge.runtime.parity import probe
from cac_edge.runtime.pytorch import TorchBackend
from cac_edge.runtime.tiling import run_tiled


@pytest.fixture(scope="module")
def gmn():
    return Counter("gmn", "onnxruntime")


@pytest.fixture(scope="module")
def gcnet():
    return Counter("gcnet", "onnxruntime")


def discs(across, down, side=480):
    image = np.full((side, side * 4 // 3, 3), 225, np.uint8)
    pitch = min(image.shape[1] / across, side / down)
    for y, x in np.ndindex(down, across):
        centre = (round((x + 0.5) * pitch), round((y + 0.5) * pitch))
        cv2.circle(image, centre, round(pitch * 0.42), (40, 70, 200), -1, cv2.LINE_AA)
    return image


@pytest.mark.parametrize("name", ["gmn", "gcnet"])
def test_it_is_small_enough_to_ship(name):
    assert (SHIPPED / f"{name}.model").stat().st_size <= 13e6


def test_gmn_finds_the_washers_with_stored_examples_on_a_stream(gmn, belt, washers, clip):
    for tick in list(gmn.stream(clip, washers))[::5]:
        true = belt[tick.index].washers
        assert tick.count == pytest.approx(len(true), rel=0.2)
        assert count_matches(tick.result.points, true, 12) > 0.85 * len(true)
    sides = tick.result.boxes[:, 2:] - tick.result.boxes[:, :2]
    assert np.median(sides) == pytest.approx(washers.size, rel=0.1)


def test_gmns_integral_is_a_rough_count_too(gmn, belt, washers):
    count = gmn.count(belt[0].image, washers, method="integral").count
    assert count == pytest.approx(len(belt[0].washers), rel=0.5)


def test_gmns_tiles_join_without_a_seam(gmn):
    backend = gmn._backend
    frame, slots = probe(backend.model, 64, 600)
    whole = run_tiled(backend, frame, slots)
    backend.max_side, most = 320, backend.max_side
    tiled = run_tiled(backend, frame, slots)
    backend.max_side = most
    np.testing.assert_allclose(tiled[1:], whole[1:], atol=1e-4)


def test_gcnet_counts_with_no_examples_and_maps_what_repeats(gcnet):
    counts = [gcnet.count(discs(4 * n, 3 * n)).count for n in (1, 2, 4)]
    assert counts == pytest.approx([12, 48, 192], rel=0.4, abs=8)
    result = gcnet.count(discs(8, 3), heatmap=True)
    assert (result.heatmap.shape, len(result.points)) == ((480, 640), 0)
    assert result.heatmap[40:200].mean() > 2 * result.heatmap[320:440].mean()


@pytest.mark.parametrize("shape", [(1, 1), (3, 4000), (4000, 3), (3000, 4000)])
def test_gcnet_takes_any_shape(gcnet, shape):
    assert gcnet.count(np.full((*shape, 3), 90, np.uint8), heatmap=True).heatmap.shape == shape


@pytest.mark.parametrize(
    "asked", [{"boxes": [(1, 1, 9, 9)]}, {"threshold": 0.5}, {"method": "peaks"}]
)
def test_gcnet_says_that_it_has_no_points(gcnet, belt, asked):
    assert not gcnet.finds_points
    for call in (partial(gcnet.count, belt[0].image), partial(gcnet.stream, [belt[0].image])):
        with pytest.raises(InputError, match="finds no points"):
            call(**asked)


def test_a_stream_keeps_gcnets_tokens_until_they_are_old_or_the_scene_changes(gcnet, monkeypatch):
    frames = [np.roll(discs(8, 6), index // 2, axis=1) for index in range(25)] + [discs(20, 9)]
    fresh = [tick.count for tick in gcnet.stream(frames, refresh=0)]
    embedded, whole = [], Embedder.whole
    monkeypatch.setattr(Embedder, "whole", lambda *a: embedded.append(1) or whole(*a))
    cached = [tick.count for tick in gcnet.stream(frames, fps=10)]
    assert len(embedded) == 4
    assert cached == pytest.approx(fresh, rel=0.05)
    assert cached[-1] == fresh[-1] == gcnet.count(frames[-1]).count


@pytest.mark.parametrize("half", [False, True])
@pytest.mark.parametrize("name", ["gmn", "gcnet"])
def test_exported_and_pytorch_counts_agree(request, name, half):
    frame = discs(12, 9, side=150) if name == "gmn" else discs(12, 9)
    asked = {"boxes": [(34, 34, 49, 49)], "method": "integral"} if name == "gmn" else {}
    frame = frame[:84, :100] if name == "gmn" else frame
    pytorch = Counter(name, partial(TorchBackend, device="cpu", half=half))
    expected, actual = (c.count(frame, **asked) for c in (request.getfixturevalue(name), pytorch))
    assert expected.count > 10
    assert counts_agree(actual.count, expected.count)
    assert counts_agree(len(actual.points), len(expected.points))


def test_gcnet_on_the_command_line(run, photo, clip, tmp_path):
    status, out, _ = run("count", photo, clip, "--model=gcnet", "--jsonl=-", "--save=marked")
    counts = [json.loads(line)["count"] for line in out.splitlines()]
    assert (status, len(counts)) == (0, 7)
    assert min(counts) > 0
    assert len(list((tmp_path / "marked").iterdir())) == 2
    status, _, err = run("count", photo, clip, "--model=gcnet", "--box=1,1,9,9")
    assert (status, err.count("finds no points")) == (1, 1)
