"""Ratios to the peers, from calls that take turns in one run."""

from functools import partial

import numpy as np
import peers
import pytest
from scenes import FPS, SIZES, flight, scene

from cac_edge import Counter, Line, Tally
from cac_edge.model_file import Model
from cac_edge.runtime.onnx_cpu import Session
from cac_edge.runtime.parity import probe


@pytest.fixture(scope="module")
def yolo_graph(tmp_path_factory):
    return peers.export_yolo(tmp_path_factory.mktemp("yolo"))


@pytest.fixture(scope="module")
def yolo(yolo_graph, backend):
    return peers.yolo_prediction(yolo_graph, backend)


@pytest.mark.parametrize("case", ["72px", "48px", "24px"])
def test_count_against_yolo(side_by_side, figure, yolo, backend, case):
    given = scene(SIZES["1080p"], int(case[:2]))
    count = partial(Counter(backend=backend).count, given.frame, given.washers)
    assert count().count > 50
    ours, theirs = side_by_side(
        count, partial(yolo, given.frame), turns=20 if case == "72px" else 8, seconds=0.15
    )
    figure(theirs / ours, f"{ours:.1f} against {theirs:.1f} ms", 2 if case == "72px" else None)


def test_fp32_network_over_yolos(side_by_side, figure, yolo_graph):
    model = Model.load("edge")
    frame, slots = probe(model, *peers.YOLO_SIDES)
    pixels = np.ascontiguousarray(frame.transpose(2, 0, 1)[None] / 255, np.float32)
    ours, theirs = side_by_side(
        partial(Session(model.graph("count")), frame=frame, slots=slots),
        partial(Session(yolo_graph.read_bytes()), images=pixels),
    )
    figure(ours / theirs, f"{ours:.1f} against {theirs:.1f} ms", most=0.6)


def test_count_against_published_gmn(side_by_side, figure, backend):
    given = scene((640, 384), 24)
    count = partial(Counter(backend=backend).count, given.frame, given.washers)
    assert count().count > 20
    ours, theirs = side_by_side(count, peers.gmn_passes(given.frame, 1)["published"])
    least = 20 if backend == "onnxruntime" else 35
    figure(theirs / ours, f"{ours:.1f} against {theirs:.0f} ms", least)


@pytest.mark.parametrize(("examples", "least"), [(1, 1.15), (3, 1.7)])
def test_cached_gmn_against_published(side_by_side, figure, examples, least):
    passes = peers.gmn_passes(scene((640, 384), 24).frame, examples)
    cached, published = side_by_side(passes["cached"], passes["published"])
    figure(published / cached, f"{cached:.0f} against {published:.0f} ms", least)


@pytest.mark.parametrize("camera", ["level", "tilted"])
@pytest.mark.parametrize("objects", [100, 1000])
def test_tracking_against_bytetrack(side_by_side, figure, objects, camera):
    """Ours also measures the camera's motion in the 1080p frames, and counts at a line."""
    frames = flight(objects, camera == "tilted")

    def track():
        tally = Tally([Line("gate", (960, 0), (960, 1080))])
        return [tally.update(*each, index / FPS) for index, each in enumerate(frames)][-1]

    assert track().count == pytest.approx(objects, rel=0.1)
    bytetrack = partial(peers.bytetrack_total, [result for _, result in frames], FPS)
    ours, theirs = np.divide(side_by_side(track, bytetrack, turns=5, seconds=0.6), len(frames))
    figure(theirs / ours, f"{ours:.1f} against {theirs:.1f} ms", 10 if objects == 1000 else None)
