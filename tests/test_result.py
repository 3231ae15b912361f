import numpy as np
import pytest

from cac_edge import InputError, Result


@pytest.fixture(scope="module")
def result(counter, belt, washers, blocks):
    return counter.count(belt[0].image, [washers, blocks])


def test_a_mask_chooses_objects_and_counts_them_anew(result):
    chosen = result[result.labels == 1]
    assert chosen.counts == {"washers": 0, "blocks": result.counts["blocks"]}
    np.testing.assert_array_equal(chosen.boxes, result.boxes[result.labels == 1])


@pytest.mark.parametrize(
    ("index", "rows"), [(slice(2), [0, 1]), ([3, 1], [3, 1]), (2, [2]), ([], [])]
)
def test_indices_and_slices(result, index, rows):
    chosen = result[index]
    assert chosen.count == len(rows)
    np.testing.assert_array_equal(chosen.points, result.points[rows])
    assert not np.shares_memory(chosen.points, result.points)


@pytest.mark.parametrize("index", [[True, False], 999, "washers", [0.5]])
def test_a_bad_index(result, index):
    with pytest.raises(InputError, match="a mask, indices or a slice"):
        result[index]


def test_supervision_gets_boxes_scores_and_names(result):
    detections = result.to_supervision()
    np.testing.assert_array_equal(detections.xyxy, result.boxes)
    np.testing.assert_array_equal(detections.confidence, result.scores)
    assert set(detections["class_name"][detections.class_id == 1]) == {"blocks"}
    assert len(result[:0].to_supervision()) == 0


def test_a_bare_count_has_no_objects_to_give():
    bare = Result.empty({"object": 7}, None, has_points=False)
    with pytest.raises(InputError, match="only a count"):
        bare[:1]
    with pytest.raises(InputError, match="only a count"):
        bare.to_supervision()
