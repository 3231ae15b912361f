import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cac_edge import InputError
from cac_edge.boxes import check_boxes


@pytest.mark.parametrize(
    ("boxes", "message"),
    [
        ([], "no example boxes"),
        ([(1, 2, 3)], "shape"),
        ([(1, 2, 3, 4), (1, 2)], "four numbers"),
        ("1,2,3,4", "four numbers"),
        ([(5, 5, 5, 9)], "empty"),
        ([(1, 1, 9, 9), (50, 40, 20, 20)], r"\(50, 40, 20, 20\) is inverted"),
        ([(1, 1, np.inf, 9)], "not finite"),
        ([(1, np.nan, 9, 9)], "not finite"),
        ([(90, 10, 120, 30)], "mostly outside the 100x80 image"),
        ([(-21, 10, 20, 30)], "mostly outside"),
        ([(-8, -8, 12, 12)], "mostly outside"),
        ([(200, 200, 220, 220)], "mostly outside"),
        ([(-1e308, -1e308, 1e308, 1e308)], "mostly outside"),
        ([(0.1, 0.1, 0.4, 0.5)], "not fractions"),
    ],
)
def test_bad_boxes(boxes, message):
    with pytest.raises(InputError, match=message):
        check_boxes(boxes, 100, 80)


@pytest.mark.parametrize(
    ("box", "clipped"),
    [
        ((-3, 5, 30, 83), [0, 5, 30, 80]),
        ((-20, 10, 20, 30), [0, 10, 20, 30]),
        ((85, -5, 105, 15), [85, 0, 100, 15]),
    ],
)
def test_a_box_that_lies_mostly_inside_is_clipped(box, clipped):
    assert check_boxes(box, 100, 80).tolist() == [clipped]


def test_python_counts_with_the_clipped_box(counter, belt):
    over, clipped = (counter.count(belt[0].image, boxes=[(x, 50, 40, 94)]) for x in (-9, 0))
    np.testing.assert_array_equal(over.scores, clipped.scores)


@given(st.lists(st.floats() | st.integers(-5, 105), min_size=4, max_size=4))
def test_a_box_is_refused_or_lies_inside(box):
    try:
        ((left, top, right, bottom),) = check_boxes([box], 100, 80)
    except InputError:
        return
    assert 0 <= left < right <= 100
    assert 0 <= top < bottom <= 80
