import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cac_edge.scaling import resize


@given(st.integers(200, 400), st.integers(200, 400), st.floats(0.08, 3))
def test_the_factors_say_where_things_went(width, height, scale):
    image = np.zeros((height, width, 3), np.uint8)
    image[100:160, 40:120] = 255
    scaled, factors = resize(image, scale)
    weights = scaled[..., 0] / scaled[..., 0].sum()
    y, x = (np.indices(weights.shape) + 0.5) * weights
    assert np.array([x.sum(), y.sum()]) == pytest.approx(factors * [80, 130], abs=0.35)


def test_shrinking_averages_fine_detail_away():
    noise = np.random.default_rng(0).integers(0, 256, (900, 900, 3), np.uint8)
    assert resize(noise, 0.11)[0].std() < noise.std() / 6
