from dataclasses import replace

import cv2
import numpy as np
import pytest

from cac_edge.demo import Belt
from cac_edge.doubts import doubts
from cac_edge.embedding import Target

TARGET = Target("nuts", 24, np.zeros(0), {}, size_ratio=1)


@pytest.mark.parametrize(
    ("scores", "words"),
    [
        ([0.2], "No 'nuts' was counted"),
        ([0.9, 0.45, 0.4, 0.4], "found but not counted"),
        ([0.9, 0.55, 0.55, 0.6], "near the threshold"),
    ],
)
def test_each_doubt_has_its_sentence(scores, words):
    (sentence,) = doubts(TARGET, np.array(scores), 0.5)
    assert words in sentence


@pytest.mark.parametrize("scores", [[], [0.1] * 9, [0.55], [0.9] * 20 + [0.55, 0.45] * 3])
def test_a_clear_count_has_no_warning(scores):
    assert doubts(TARGET, np.array(scores), 0.5) == []


def test_examples_that_disagree_are_warned_of(counter, belt):
    result = counter.count(belt[0].image, boxes=[*belt.examples(), (0, 0, 260, 260)])
    assert "6 times as large" in result.warnings[-1]
    assert not doubts(replace(TARGET, size_ratio=3), np.zeros(0), 0.5)


def test_a_zero_beside_rejected_look_alikes_is_not_silent(counter, belt, washers):
    plain = counter.count(belt[0].image, washers)
    assert not plain.warnings
    strict = counter.count(belt[0].image, washers, threshold=float(plain.scores[0]) + 0.001)
    assert strict.count == 0
    assert "No 'washers' was counted" in strict.warnings[0]


def test_an_absent_target_counts_zero(counter, washers):
    other = Belt(640, 400, frames=1, seed=5)[0]
    for centre in other.washers.tolist():
        cv2.circle(other.image, centre, 27, (58, 61, 53), -1)
    assert len(other.blocks) > 3
    assert counter.count(other.image, washers).count == 0


def test_objects_that_now_look_different_still_count(counter, belt, washers):
    assert counter.count(np.flipud(belt[3].image) // 2, washers).count > 10
