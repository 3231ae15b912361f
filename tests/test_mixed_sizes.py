"""Objects of several sizes in one frame."""

import cv2
import numpy as np
import pytest

from cac_edge import Line
from cac_edge.demo import Belt
from cac_edge.looking import NO_MAPS, Sighting
from cac_edge.mixed_sizes import HOLD_SECONDS, MixedSizes, Sizes, View
from cac_edge.peaks import Peaks
from tests.material import assert_found

USUAL = [(x, y, 1) for x in (80, 180, 280) for y in (240, 380)]  # x, y and scale.
BOXES = [(58, 218, 102, 262), (158, 218, 202, 262)]
SMALL = [(x, 50, 0.25) for x in range(60, 400, 40)]
LARGE = [(600, 300, 4)]
BETWEEN = [(100, 130, 0.35), (200, 130, 0.5), (440, 400, 1.5), (480, 110, 2.8)]


@pytest.fixture(scope="module")
def scene(belt):
    """Draws copies of one washer on plain ground."""
    x, y = belt.examples()[0, :2] + 22
    washer = belt[0].image[y - 26 : y + 27, x - 26 : x + 27]

    def scene(objects):
        image = np.full((480, 800, 3), (58, 61, 53), np.uint8)
        for x, y, scale in objects:
            side = round(len(washer) * scale)
            smoothing = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
            copy = cv2.resize(washer, (side, side), interpolation=smoothing)
            image[int(y) - side // 2 :, int(x) - side // 2 :][:side, :side] = copy
        return image

    return scene


def assert_one_point_each(result, objects):
    assert_found(result.points, np.array(objects)[:, :2], radius=20, slack=0)


def pixels(passes):
    return sum(height * width for (height, width, _), _ in passes)


@pytest.mark.parametrize("others", [SMALL, LARGE, SMALL + BETWEEN + LARGE], ids=len)
def test_a_quarter_to_four_times_the_size_count_in_one_photo(counter, scene, others):
    result = counter.count(scene(USUAL + others), boxes=BOXES)
    assert_one_point_each(result, USUAL + others)


def test_a_tight_group_of_objects_is_not_one_more(counter, scene, washers):
    ring = [
        (400 + 75 * np.cos(turn), 240 + 75 * np.sin(turn), 0.8) for turn in np.arange(8) * 0.785
    ]
    assert_one_point_each(counter.count(scene(ring), washers), ring)


def test_the_heat_map_shows_every_size(counter, scene, washers):
    heat = counter.count(scene(USUAL + SMALL + LARGE), washers, heatmap=True).heatmap
    assert min(heat[y - 4 : y + 4, x - 4 : x + 4].max() for x, y, _ in SMALL + LARGE) > 0.3


def test_a_photo_of_one_size_costs_little_more_than_one_pass(counter, belt, washers, passes):
    counter.count(belt[0].image, washers)
    assert pixels(passes) < 1.35 * pixels(passes[:1])


def test_a_stream_of_one_size_costs_little_more_than_one_pass(counter, washers, passes):
    frames = [frame.image for frame in Belt(640, 400, frames=40, seed=5)]
    list(counter.stream(frames, washers, teach=False))
    assert pixels(passes) < 1.06 * len(frames) * pixels(passes[:1])


@pytest.mark.parametrize("others", [SMALL, LARGE], ids=["small", "large"])
def test_a_stream_notices_a_size_that_arrives(counter, scene, washers, others):
    frames = [scene(USUAL)] * 2 + [scene(USUAL + others)] * 12
    *_, last = counter.stream(frames, washers, teach=False)
    assert_one_point_each(last.result, USUAL + others)


def test_small_objects_cost_only_where_and_while_they_are(model):
    frame, sizes = np.zeros((720, 1280, 3), np.uint8), Sizes(48, 48, sure=True)
    mixed, row = MixedSizes(model.spec), np.array([(x, 60.0) for x in range(100, 600, 50)])

    def step(points, time):
        """With an ideal network, to which 12 px objects are faint unless it looks closely."""

        def look(view):
            low, high = np.reshape(view.region, (2, 2))
            seen = points[((points > low) & (points < high)).all(axis=1)] - low
            scores = np.full(len(seen), 0.9 if view.size < 24 else 0.1)
            return Sighting(view.size, Peaks(seen, np.full_like(seen, 12), scores), NO_MAPS, None)

        found = mixed.add(frame, sizes, look(View.whole(48, frame)), look, time)
        return np.count_nonzero(found.peaks.scores > 0.5)

    assert [step(row, time) for time in (0, 1)] == [10, 10]
    assert [view.region for view in mixed.views(frame, sizes).values()] == [(0, 0, 640, 180)]
    step(row[:0], 2 + HOLD_SECONDS)
    assert not mixed.views(frame, sizes)


@pytest.mark.parametrize("scale", [0.25, 0.35])
def test_a_stream_never_drops_the_examples_size(counter, scene, washers, scale):
    far = [(x, y, scale) for x, y, _ in SMALL]
    *_, last = counter.stream([scene(far)] * 3 + [scene(far + USUAL)], washers, teach=False)
    assert_one_point_each(last.result, far + USUAL)


def test_objects_that_grow_along_a_road_cross_once_each(counter, scene, washers):
    """A car park in the distance draws the search to a small size."""
    parked = [(x, 40, 0.35) for x in range(500, 700, 40)]
    trip = [(150 + 60 * scale, 20 + 90 * scale, scale) for scale in np.geomspace(0.3, 3.6, 24)]
    frames = [scene([*parked, each]) for each in trip] * 2
    lines = [Line("near", (0, 250), (800, 250)), Line("far", (0, 100), (480, 100))]
    *_, last = counter.stream(frames, washers, lines=lines, fps=15, teach=False)
    assert last.lines == {"near": (2, 0), "far": (2, 0)}
