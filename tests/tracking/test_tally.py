"""A fixed camera: identities, steadiness, lines and zones."""

from itertools import pairwise

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from cac_edge import InputError, Line, Result, Tally, Zone
from cac_edge.tracking.matching import assign
from tests.tracking.scenes import BLANK, VIEW, found, in_view, play, texture

GATE = Line("gate", (120, 160), (120, 0))  # Forward is to the right.


def follow(paths, lines=(GATE,), zones=(), score=1.0, fps=25):
    """`paths` is (frames, objects, 2)."""
    views = [(BLANK, found(points[in_view(points)], score)) for points in np.asarray(paths)]
    return play(Tally(lines, zones), views, fps)


def walk(*stops, speed=4):
    legs = pairwise(stops)
    parts = [np.linspace(a, b, int(np.hypot(*np.subtract(a, b)) / speed) + 2) for a, b in legs]
    return np.vstack(parts)[:, None]


def test_each_direction_is_counted():
    tick = follow(walk((20, 80), (200, 80), (40, 60), (200, 40)))[-1]
    assert (tick.lines["gate"].forward, tick.lines["gate"].backward, tick.total) == (2, 1, 1)


def test_a_line_ends_where_it_ends():
    short = Line("short", (120, 100), (120, 60))
    assert follow(walk((20, 30), (200, 30), (200, 80), (20, 80)), [short])[-1].lines == {
        "short": (0, 1)
    }


@pytest.mark.parametrize("x", [5, 238])
def test_a_line_at_the_frames_edge_counts(x):
    edge = Line("edge", (x, 160), (x, 0))
    assert follow(walk((-20, 80), (280, 80)), [edge], score=0.6)[-1].lines["edge"] == (1, 0)


def test_an_object_as_long_as_the_frame_shows_as_soon_as_a_short_one():
    def first_shown(length):
        results = [found(each[in_view(each)], 0.6) for each in walk((-10, 80), (200, 80))]
        for result in results:
            result.boxes[:, 1::2] = 80 - length / 2, 80 + length / 2
        return next(t.index for t in play(Tally(), [(BLANK, r) for r in results], 25) if t.count)

    assert first_shown(156) == pytest.approx(first_shown(30), abs=1)


def test_objects_that_cross_together_each_count():
    row = walk((-10, 10), (260, 10)) + np.arange(8)[:, None] * [0, 19]
    ticks = follow(row, score=0.6)
    assert (ticks[-1].lines["gate"], ticks[-1].total) == ((8, 0), 8)
    assert all(len({*tick.ids}) == len(tick.ids) for tick in ticks)


@pytest.mark.parametrize("shake", ["noise", "rocking"])
def test_a_belt_that_stops_on_the_line_adds_nothing(shake):
    rng, column = np.random.default_rng(0), np.arange(6)[:, None] * [0, 25]
    rocking = 3.5 * np.sin(np.arange(600) / 9)[:, None, None] * [1, 0]
    jitter = rng.normal(0, 2, (600, 6, 2)) if shake == "noise" else rocking
    before, after = walk((20, 15), (120, 15)) + column, walk((120, 15), (220, 15)) + column
    ticks = follow(np.concatenate([before, before[-1] + jitter, after]))
    assert len({tick.lines["gate"] for tick in ticks[len(before) + 25 : -len(after)]}) == 1
    assert (ticks[-1].lines["gate"], ticks[-1].total) == ((6, 0), 6)


@pytest.mark.parametrize("fps", [5, 25, 60])
def test_a_hidden_object_keeps_its_identity_at_any_frame_rate(fps):
    path = walk((10, 80), (230, 80), speed=50 / fps)
    path[abs(path[:, 0, 0] - 120) < 20] = -99  # Behind a post, on the line.
    tick = follow(path, score=0.6, fps=fps)[-1]
    assert (tick.total, tick.lines["gate"]) == (1, (1, 0))


def test_two_that_pass_each_other_keep_their_identities():
    first, *_, last = follow(np.hstack([walk((20, 78), (220, 78)), walk((220, 82), (20, 82))]))
    assert (last.ids.tolist(), last.lines["gate"]) == (first.ids.tolist(), (1, 1))


@pytest.mark.parametrize("share", [0.3, 0.5, 0.7, 1])
def test_a_belt_counts_whether_or_not_it_passes_for_the_ground(share):
    """It covers `share` of the frame, and stops for a while."""
    rng = np.random.default_rng(0)
    floor, rubber, views = texture(rng, *VIEW), texture(rng, 1200, 160), []
    parts, rows = np.arange(10, 1200, 45), slice(80 - int(80 * share), 80 + int(80 * share))
    for left in [*range(0, 400, 8), *[400] * 20, *range(400, 900, 8)]:
        frame = floor.copy()
        frame[rows] = rubber[rows, left : left + 240]
        points = np.column_stack([parts - left, 80 + parts % 17])
        views.append((frame, found(points[in_view(points)], 0.7)))
    tick = play(Tally([GATE]), views)[-1]
    assert tick.lines["gate"] == (0, ((parts > 120) & (parts < left + 114)).sum())
    assert tick.total == pytest.approx((parts < left + 240).sum(), abs=1)


def test_the_count_is_steady_with_borderline_objects():
    rng, points = np.random.default_rng(0), np.mgrid[30:220:40, 30:140:40].reshape(2, -1).T
    odds = np.r_[np.ones(9), 0.95, 0.8, 0.5, 0.5, 0.2, 0.05]
    frames = [found(points[rng.random(15) < odds] + rng.normal(0, 0.5, 2), 0.5) for _ in range(400)]
    ticks = play(Tally(), [(BLANK, result) for result in frames])
    assert (np.diff([tick.count for tick in ticks]) != 0).mean() < 0.02
    assert 11 <= ticks[-1].count <= ticks[-1].total <= 14


def test_a_false_object_is_withdrawn_and_a_removed_one_is_not():
    stays, false, removed = [(50, 50)], [(120, 100)], [(190, 50)]
    frames = [stays + removed + false * (10 <= i < 20) for i in range(60)] + [stays] * 160
    ticks = play(Tally(), [(BLANK, found(points, 0.6)) for points in frames])
    assert [(ticks[i].count, ticks[i].total) for i in (0, 19, 59, -1)] == [
        *((2, 2), (3, 3), (2, 2), (1, 2))
    ]


def test_an_outage_does_not_count_still_objects_again():
    tally, result = Tally(), found([(50, 50), (150, 90)], 0.6)
    for time in [*np.arange(20) / 25, *(60 + np.arange(20) / 25)]:
        tick = tally.update(BLANK, result, time)
    assert (tick.total, tick.count) == (2, 2)


def test_every_figure_is_per_target():
    pen = Zone("pen", [(150, 0), (240, 0), (240, 160), (150, 160)])
    paths = walk((60, 40), (200, 40)) + np.array([[0, 0], [0, 50], [-55, 100]])
    names = ("sheep", "cattle")
    views = [(BLANK, found(points, 1, [0, 0, 1], names)) for points in paths]
    views[9] = BLANK, found(paths[9], 1, [0, 1, 1], names)  # One frame's mistake.
    tick = play(Tally([GATE], [pen]), views)[-1]
    assert tick.targets == {
        "sheep": (2, 2, {"gate": (2, 0)}, {"pen": 2}),
        "cattle": (1, 1, {"gate": (1, 0)}, {"pen": 0}),
    }
    assert tick.overall == (3, 3, {"gate": (3, 0)}, {"pen": 2})


def test_lines_and_identities_follow_a_change_of_resolution():
    tally, floor = Tally([GATE]), texture(np.random.default_rng(0), *VIEW)
    for index, points in enumerate(walk((20, 80), (200, 80))):
        scale, result = (1 if index < 10 else 3), found(points)
        result = Result(result.counts, points * scale, result.scores, result.boxes * scale, [0])
        tick = tally.update(cv2.resize(floor, None, fx=scale, fy=scale), result, index / 25)
    assert (tick.total, tick.lines["gate"], tick.registered) == (1, (1, 0), True)
    assert (tick.regions[0].start, tick.steady.points[0, 0]) == (
        (360, 480),
        pytest.approx(600, 0.01),
    )


def test_reset_starts_again_and_ticks_keep_their_figures():
    tally = Tally([GATE])
    *_, last = play(tally, [(BLANK, found(points)) for points in walk((20, 80), (200, 80))])
    tally.reset()
    tick = tally.update(BLANK, found([]), 0)
    assert (tick.index, tick.total, tick.lines["gate"], last.lines["gate"]) == (
        0,
        0,
        (0, 0),
        (1, 0),
    )


corners = st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40)), min_size=3, max_size=8)


@given(corners, st.floats(-5, 45), st.floats(-5, 45))
def test_depth_in_a_zone_agrees_with_opencv(corners, x, y):
    corners = [(0, 0), (7, 1), (3, 9), *corners]
    expected = cv2.pointPolygonTest(np.array(corners, np.float32), (x, y), True)
    assert Zone("z", corners).depths(np.array([[x, y]]))[0] == pytest.approx(expected, abs=1e-3)


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5), st.floats(0, 0.99)), max_size=15))
def test_assignment_is_as_cheap_as_the_hungarian_methods(pairs):
    rows, columns, costs = np.reshape(pairs, (-1, 3)).T
    table = np.ones((6, 6))
    np.minimum.at(table, (rows.astype(int), columns.astype(int)), costs)
    chosen = assign(rows.astype(int), columns.astype(int), costs)
    assert len({*chosen[0]}) == len({*chosen[1]}) == len(chosen[0])
    assert (table[chosen] - 1).sum() == pytest.approx(
        (table[linear_sum_assignment(table)] - 1).sum()
    )


@pytest.mark.parametrize("shape", [(1, 1), (3, 700), (701, 5)])
def test_any_frame_shape(shape):
    frame, tally = np.zeros((*shape, 3), np.uint8), Tally(survey=True)
    assert play(tally, [(frame, found([(0.5, 0.5)]))] * 5)[-1].total == 1
    assert tally.survey().objects.count == 1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Line("a", (1, 1), (1, 1)), "ends where"),
        (lambda: Line("a", (1, 1), (1, np.nan)), "points"),
        (lambda: Line("a", 1, 2), "points"),
        (lambda: Line("a\n", (1, 1), (9, 9)), "name"),
        (lambda: Line("a", (1, 1), (9, 9), margin=-1), "margin"),
        (lambda: Zone("a", [(1, 1), (9, 9)]), "3 to"),
        (lambda: Zone("a", [(1, 1), (5, 5), (9, 9)]), "one line"),
        (lambda: Tally(GATE), "list"),
        (lambda: Tally([GATE, GATE]), "share a name"),
        (lambda: Tally(zones=[GATE]), "Zone"),
        (lambda: follow(walk((1, 1), (9, 9)), [Line("a", (300, 0), (300, 99))]), "outside"),
        (lambda: follow(walk((1, 1), (9, 9)), [Line("a", (0.5, 0), (0.5, 1))]), "fractions"),
        (lambda: Tally().update(BLANK, [(1, 2)], 0), "Result"),
        (lambda: Tally().update(BLANK, found([(1, np.nan)]), 0), "finite"),
        (lambda: Tally().update(BLANK, found([]), None), "time"),
    ],
)
def test_bad_settings_are_explained(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_parts_of_a_slow_belt_that_leave_by_one_place_each_count():
    frames = np.arange(700)[:, None]
    xs = frames * 1.0 - 70 * np.arange(-1, 9)
    paths = np.stack([xs, np.full_like(xs, 80)], axis=2)
    assert follow(paths, fps=5)[-1].total == 10


@pytest.mark.parametrize(("fps", "speed"), [(25, 30), (60, 18), (120, 24)])
def test_a_fast_object_counts(fps, speed):
    tick = follow(walk((-50, 80), (400, 80), speed=speed), score=0.55, fps=fps)[-1]
    assert (tick.total, tick.lines["gate"]) == (1, (1, 0))


def test_a_line_at_the_exit_counts_at_a_low_frame_rate():
    exit_line = Line("exit", (236, 160), (236, 0))
    tick = follow(walk((0, 80), (400, 80), speed=10), [exit_line], fps=2)[-1]
    assert tick.lines["exit"] == (1, 0)


def test_a_fast_belt_of_evenly_spaced_parts_runs_forward():
    parts = np.array([(x, y) for x in range(-793, 240, 60) for y in (30, 80, 130)])
    views = []
    for points in (parts + np.array([25 * index, 0]) for index in range(20)):
        frame = BLANK.copy()
        for point in points.tolist():
            cv2.circle(frame, point, 10, (250, 250, 250), -1)
        views.append((frame, found(points[in_view(points)])))
    crossing = (parts[:, 0] < 120) & (points[:, 0] > 125)
    assert play(Tally([GATE]), views, fps=10)[-1].lines["gate"] == (crossing.sum(), 0)


def test_lines_and_zones_can_be_redrawn_on_the_way():
    tally, path = Tally([GATE]), walk((20, 80), (230, 80))
    later, pen = Line("later", (400, 320), (400, 0)), Zone("pen", [(410, 0), (480, 0), (480, 320)])
    for index, points in enumerate(path):
        if index == 35:
            tally.redraw([later, GATE.scaled(np.array([2, 2]))], [pen], size=(480, 320))
        tick = tally.update(BLANK, found(points), index / 25)
    assert tick.overall == (1, 1, {"later": (1, 0), "gate": (1, 0)}, {"pen": 1})
    tally.reset()
    assert tally.update(BLANK, found([]), 0).regions[0].start == (200, 160)


def test_a_result_whose_arrays_disagree_is_refused():
    whole = found([(5, 5)])
    broken = Result(whole.counts, whole.points, whole.scores, np.zeros((0, 4)), whole.labels)
    with pytest.raises(InputError, match="per object"):
        Tally().update(BLANK, broken, 0)
