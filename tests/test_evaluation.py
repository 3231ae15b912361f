import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from cac_edge.evaluation import ImageScore, SetScore, count_matches, score_image
from cac_edge.labels import LabelledImage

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


def test_a_labelled_example_may_run_over_the_border(counter, belt, photo):
    examples = np.vstack([belt.examples()[:2], [[610, 100, 654, 144]]])
    assert score_image(counter, LabelledImage(photo, belt[0].washers, examples, None)).matched > 10
