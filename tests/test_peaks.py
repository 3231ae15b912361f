import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cac_edge.peaks import Peaks, contest, distinct, read_peaks
from cac_edge.runtime.backend import Cells, Channel


def test_a_peak_is_moved_and_sized_by_its_cell(model):
    maps = np.zeros((len(Channel), 8, 8), np.float32)
    maps[:, 2, 5] = [0.9, 0.9, 0, 0.125, -0.25, np.log(2), 0]
    maps[Channel.PEAK, 6, 1] = 0.2
    points, sides, _ = read_peaks(Cells.of_maps(maps, 0.3), 0, model.spec)
    np.testing.assert_allclose([points, sides], [[[25, 4]], [[48, 24]]], rtol=1e-6)


def test_long_objects_merge_along_their_length_only():
    points = np.array([[0, 0], [12, 0], [0, 12]], float)
    peaks = Peaks(points, np.tile([60, 10], (3, 1)), np.array([0.6, 0.9, 0.5]))
    assert distinct(peaks, 0.35).tolist() == [1, 2]


@given(st.sets(st.tuples(st.integers(0, 20), st.integers(0, 20))))
def test_every_object_survives_once_even_when_scores_tie(cells):
    centres = np.array(sorted(cells), float).reshape(-1, 2) * 20
    points = np.vstack([centres, centres + 1])
    peaks = Peaks(points, np.full_like(points, 24), np.full(len(points), 0.5))
    np.testing.assert_array_equal(points[distinct(peaks, 0.35)], centres)


@pytest.mark.parametrize(("side", "kept"), [(10, [0, 1]), (50, [0])])
def test_a_small_thing_on_another_targets_object_is_no_duplicate(side, kept):
    peaks = Peaks(np.zeros((2, 2)), np.array([[60, 60], [side, side]]), np.array([0.9, 0.6]))
    assert distinct(peaks, 0.3, labels=np.arange(2)).tolist() == kept


@pytest.mark.parametrize(
    ("sides", "step", "objects"),
    [
        ((36, 170), (2, 95), 1),  # A bolt with a peak towards each end.
        ((170, 36), (95, 2), 1),
        ((36, 170), (0, 165), 2),  # Bolts end to end,
        ((36, 170), (30, 40), 2),  # and side by side.
        ((30, 80), (0, 35), 2),  # One person behind another.
    ],
)
def test_a_long_object_keeps_one_of_its_peaks(sides, step, objects):
    peaks = Peaks(np.array([(0, 0), step]), np.array([sides, sides]), np.array([0.6, 0.5]))
    assert len(distinct(peaks, 0.3)) == objects


@pytest.mark.parametrize(("score", "small", "large"), [(0.9, 1, 1), (0.55, 3, 0)])
def test_a_whole_replaces_its_parts_only_if_it_is_surer(score, small, large):
    parts = Peaks(np.array([(-20, 0), (20, 0), (90, 0)]), np.full((3, 2), 24), np.full(3, 0.5))
    whole = Peaks(np.zeros((1, 2)), np.full((1, 2), 96), np.array([score]))
    assert [len(each.scores) for each in contest(parts, whole, 0.1)] == [small, large]
