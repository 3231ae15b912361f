"""Examples from another height."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cac_edge import Counter, Exemplars, rivals, size_search
from cac_edge.demo import Belt
from cac_edge.looking import Sighting, window
from cac_edge.peaks import Peaks
from cac_edge.zoom import Moment, Zoom
from tests.material import assert_found, resized


@pytest.mark.parametrize("scale", [0.5, 0.7, 1.5, 2])
def test_objects_may_be_half_or_twice_the_examples_size(counter, washers, scale):
    other = Belt(640, 400, frames=1, seed=5)[0]
    result = counter.count(resized(other.image, scale), washers)
    assert_found(result.points / scale, other.washers, slack=2)
    sides = result.boxes[:, 2:] - result.boxes[:, :2]
    assert np.median(sides) == pytest.approx(44 * scale, rel=0.15)


@pytest.fixture(scope="module")
def phone_washers(counter, belt):
    """They are 350 px across."""
    box = belt.examples()[:2]
    corner = (box.min(axis=0)[:2] - 60).clip(0)
    part = belt[0].image[corner[1] :, corner[0] :][:300, :400]
    return counter.embed(cv2.resize(part, None, fx=8, fy=8), (box - [*corner, *corner]) * 8)


@pytest.mark.parametrize("scale", [0.5, 1])
def test_examples_from_a_phone_count_on_a_small_camera(counter, phone_washers, scale):
    other = Belt(640, 400, frames=1, seed=5)[0]
    result = counter.count(resized(other.image, scale), phone_washers)
    assert_found(result.points / scale, other.washers, slack=2)


def test_examples_from_a_small_camera_count_on_a_phone_photo(counter, washers):
    other = Belt(400, 300, frames=1, seed=5)[0]
    result = counter.count(cv2.resize(other.image, None, fx=9, fy=9), washers)
    assert_found(result.points / 9, other.washers)


def test_a_stream_finds_a_far_size_when_the_target_arrives(counter, belt, phone_washers):
    frames = [np.full_like(belt[1].image, 60)] * 3 + [belt[1].image] * 7
    *_, last = counter.stream(frames, phone_washers, fps=2)
    assert_found(last.result.points, belt[1].washers)


@pytest.mark.parametrize("scale", [1 / 4, 1, 8])
def test_no_size_turns_an_absent_target_into_a_count(counter, belt, scale):
    bar = cv2.ellipse(
        np.full((99, 99, 3), 200, np.uint8), ((50, 50), (70, 20), 0), (40, 40, 190), -1
    )
    bars = counter.embed(resized(bar, scale), np.array([(15, 40, 85, 60)]) * scale)
    assert counter.count(belt[1].image, bars).count == 0


@pytest.mark.usefixtures("one_size")
def test_a_large_frame_is_searched_in_windows(counter, washers, monkeypatch):
    looks, look = [], rivals.look
    monkeypatch.setattr(rivals, "look", lambda *a: looks.append(a[1:3]) or look(*a))
    large = Belt(6000, 4400, frames=1, seed=2)[0]
    result = counter.count(resized(large.image, 0.55), washers)
    assert result.count == pytest.approx(len(large.washers), rel=0.02)
    objects_across = [np.sqrt(part[..., 0].size) / queries[0].size for part, queries in looks]
    assert max(objects_across[1:-1]) < 40


def test_sharp_examples_find_blurred_objects(counter, belt, washers):
    assert_found(counter.count(cv2.blur(belt[1].image, (17, 1)), washers).points, belt[1].washers)


@pytest.mark.usefixtures("one_size")
def test_the_right_size_costs_one_pass(counter, belt, washers, passes):
    counter.count(belt[3].image, washers)
    assert len(passes) == 1


@pytest.mark.usefixtures("one_size")
def test_a_stream_searches_once_and_holds(counter, washers, passes):
    frames = [resized(frame.image, 2) for frame in Belt(640, 400, frames=30, seed=5)]
    ticks = counter.stream(frames, washers)
    next(ticks)
    searched = len(passes)
    assert min(tick.count for tick in ticks) > 8
    assert (searched > 1, len(passes) - searched, len({*passes[searched:]})) == (True, 29, 1)


@pytest.mark.parametrize("end", [0.3, 3])
def test_a_stream_follows_a_slow_change_of_height(counter, end):
    ground = Belt(2200, 1400, frames=1, seed=3)
    image, middle = ground[0].image, np.array([1100, 700])

    def view(scale):
        half = (np.array([320, 200]) / scale).astype(int)
        (left, top), (right, bottom) = middle - half, middle + half
        inside = (abs(ground[0].washers - middle) < half).all(axis=1)
        part = cv2.resize(image[top:bottom, left:right], (640, 400), interpolation=cv2.INTER_AREA)
        return part, (ground[0].washers[inside] - middle + half) * scale

    views = [view(scale) for scale in np.geomspace(1, end, 80)]
    whole = views[0][1][(abs(views[0][1] - [320, 200]) < [280, 160]).all(axis=1)][:3]
    boxes = np.hstack([whole - 22, whole + 22])
    *_, last = counter.stream((frame for frame, _ in views), boxes=boxes, fps=5)
    assert last.result.count == pytest.approx(len(views[-1][1]), rel=0.05, abs=1)


def test_a_target_that_arrives_late_is_searched_for(counter, washers):
    other = Belt(640, 400, frames=1, seed=5)[0]
    image = resized(other.image, 0.5)
    frames = [np.full_like(image, 60)] * 12 + [image] * 12
    ticks = list(counter.stream(frames, washers, fps=10))
    assert ticks[11].count == 0
    assert_found(ticks[-1].result.points * 2, other.washers, slack=2)


def test_a_stream_keeps_a_size_at_which_the_target_has_shown_better():
    def sighting(size, score):
        peaks = Peaks(np.zeros((1, 2)), np.full((1, 2), size), np.array([score]))
        return Sighting(size, peaks, None, None)

    held = Zoom(90)
    held.follow(sighting(90, 0.65), Moment(0))
    held.searched(sighting(45, 0.55), Moment(1))
    assert held.size == 90
    held.searched(sighting(45, 0.9), Moment(2))
    assert held.size == 45


def test_examples_from_two_heights_join(counter, belt):
    boxes = belt.examples()
    near = Exemplars.cut(resized(belt[0].image, 2.5), boxes[:1] * 2.5)
    both = near + Exemplars.cut(belt[0].image, boxes[1:])
    assert_found(counter.count(belt[2].image, both).points, belt[2].washers)


def test_a_model_that_cannot_measure_takes_the_examples_size(belt, washers, passes):
    Counter("gmn", "onnxruntime").count(resized(belt[0].image[:100, :100], 2), washers)
    assert len(passes) == 1


def searched(true):
    """Where the search ends, and the sizes that it tried, in octaves."""
    looks = []

    def look(octaves):
        """Objects fade with a wrong size, and their boxes understate it."""
        looks.append(octaves)
        size, wrong = 24 * 2**octaves, true - octaves
        sides = np.full((5, 2), size * 2 ** (0.6 * wrong))
        peaks = Peaks(np.zeros((5, 2)), sides, np.full(5, 0.85 * np.exp(-0.7 * wrong**2)))
        return Sighting(size, peaks, None, None)

    return size_search.search(look(0), look, -5, 5, size_search.FAR_OCTAVES), looks


@given(st.floats(-4.4, 4.4))
def test_the_search_ends_near_the_true_size(true):
    assert searched(true)[0] == pytest.approx(true, abs=0.35)


@given(st.floats(-0.7, 0.7))
def test_a_size_that_is_about_right_needs_few_looks(true):
    assert len(searched(true)[1]) <= 5


@given(st.integers(1, 3000), st.integers(1, 3000), st.floats(20, 900), st.floats(-50, 3050))
def test_a_window_lies_in_its_frame_and_is_bounded(height, width, side, place):
    frame = np.broadcast_to(np.uint8(0), (height, width, 3))
    part, corner = window(frame, side, np.array([place, place]))
    assert 0 < part.shape[0] * part.shape[1] <= 1.5 * side**2
    assert (corner >= 0).all()
    assert (corner + part.shape[1::-1] <= (width, height)).all()
