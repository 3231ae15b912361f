from dataclasses import replace

import cv2
import numpy as np
import pytest

from cac_edge import Counter
from cac_edge.demo import Belt


@pytest.fixture
def doubtful(monkeypatch):
    monkeypatch.setattr("cac_edge.presence.BEYOND_DOUBT", 1)


def test_sure_objects_need_no_check(counter, belt, washers, monkeypatch):
    monkeypatch.setattr("cac_edge.presence.likenesses", lambda *_: [0])
    assert counter.count(belt[3].image, washers).count > 10


def test_an_absent_target_counts_zero(counter, washers):
    other = Belt(640, 400, frames=1, seed=5)[0]
    for centre in other.washers.tolist():
        cv2.circle(other.image, centre, 27, (58, 61, 53), -1)
    assert len(other.blocks) > 3
    assert counter.count(other.image, washers).count == 0


def test_unlike_objects_need_a_lower_threshold_but_not_in_the_examples_own_image(
    model, belt, doubtful
):
    strict = Counter(replace(model, spec=replace(model.spec, likeness=0.9999)), "onnxruntime")
    washers, other = strict.embed(belt[0].image, belt.examples()), np.flipud(belt[3].image) // 2
    assert strict.count(belt[0].image, washers).count > 10
    assert strict.count(other, washers).count == 0
    assert strict.count(other, washers, threshold=0.1).count > 10


def test_a_stream_checks_only_until_the_target_is_found(
    counter, belt, washers, monkeypatch, doubtful
):
    checks = []
    monkeypatch.setattr("cac_edge.presence.likenesses", lambda *_: [checks.append(1) or 1])
    ticks = list(counter.stream([belt[index].image for index in range(1, 6)], washers))
    assert (len(checks), ticks[-1].count > 10) == (1, True)
