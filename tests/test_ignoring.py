import cv2
import numpy as np
import pytest

from cac_edge import Counter, InputError, Zone
from tests.material import assert_found, resized

LEFT = [(0, 0), (320, 0), (320, 400), (0, 400)]
WHOLE = [(0, 0), (640, 0), (640, 400), (0, 400)]


def right_of(points, x=320):
    return points[points[:, 0] > x]


@pytest.mark.parametrize("ignore", [[LEFT], np.array([LEFT, LEFT]), [Zone("left", LEFT)]])
def test_only_objects_outside_are_counted(counter, belt, washers, ignore):
    plain, result = (counter.count(belt[2].image, washers, ignore=i) for i in (None, ignore))
    assert 0 < result.count < plain.count
    np.testing.assert_array_equal(result.points, right_of(plain.points))


def test_ignored_candidates_raise_no_warning(counter, belt, washers):
    image = belt[0].image
    strict = float(counter.count(image, washers).scores[0]) + 0.001
    assert counter.count(image, washers, threshold=strict).warnings
    assert not counter.count(image, washers, threshold=strict, ignore=[WHOLE]).warnings


def test_the_integral_and_the_heat_map_leave_it_out(counter, belt, washers):
    result = counter.count(belt[0].image, washers, method="integral", heatmap=True, ignore=[LEFT])
    assert result.count == pytest.approx(len(right_of(belt[0].washers)), rel=0.3)
    assert not result.heatmap[:, :320].any()


def test_a_model_without_points_leaves_it_out(belt):
    gcnet, image = Counter("gcnet", "onnxruntime"), belt[0].image
    assert gcnet.count(image, ignore=[WHOLE]).count == 0
    assert 0 < gcnet.count(image, ignore=[LEFT]).count < gcnet.count(image).count


def test_polygons_follow_a_change_of_resolution(counter, belt):
    frames = [belt[0].image, resized(belt[0].image, 1.5)]
    _, larger = counter.stream(frames, boxes=belt.examples(), ignore=[LEFT])
    assert_found(larger.result.points / 1.5, right_of(belt[0].washers))


def test_polygons_belong_to_the_first_frame_even_if_nothing_repeats_there(counter, belt):
    frames = [np.zeros((200, 320, 3), np.uint8), belt[0].image]
    _, tick = counter.stream(frames, ignore=[np.divide(LEFT, 2)], fps=0.5)
    assert tick.result.points[:, 0].min() > 320


def test_what_repeats_in_an_ignored_area_is_not_discovered(counter, belt):
    cell = cv2.circle(np.full((40, 40, 3), 40, np.uint8), (20, 20), 16, (40, 60, 230), -1)
    image = np.hstack([np.tile(cell, (10, 16, 1)), belt[0].image])
    assert_found(counter.count(image, ignore=[WHOLE]).points - (640, 0), belt[0].washers, slack=3)


@pytest.mark.parametrize(
    ("ignore", "message"),
    [
        (LEFT, "list of polygons"),
        (5, "list of polygons"),
        ([[(0, 0), (9,)]], "list of polygons"),
        ([[(0, 0), (9, 9)]], "3 to 1000 corners"),
        ([[(0, 0), (9, 9), (3, float("nan"))]], "needs points"),
        ([[(0, 0), (0.5, 0), (0.5, 1)]], "fractions"),
        ([[(700, 0), (800, 0), (800, 99)]], "outside the 640x400"),
        ([LEFT] * 65, "64 polygons"),
    ],
)
def test_bad_polygons(counter, belt, washers, ignore, message):
    with pytest.raises(InputError, match=message):
        counter.count(belt[0].image, washers, ignore=ignore)
