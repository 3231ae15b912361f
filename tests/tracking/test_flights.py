import tracemalloc

import cv2
import numpy as np
import pytest

from cac_edge import InputError, Tally
from cac_edge.evaluation import count_matches
from cac_edge.tracking import ground
from cac_edge.tracking.motion import project
from tests.tracking.scenes import BLANK, VIEW, Field, found, in_view, play, texture

MOWING = [(150, 130), (570, 130), (570, 240), (150, 240), (150, 350), (570, 350)]


@pytest.mark.parametrize("keystone", [0, -0.0015])
def test_ground_flown_over_again_adds_nothing(keystone):
    field, tally = Field(), Tally(survey=True)
    ticks = play(tally, field.fly(*MOWING, (150, 130), (570, 240), keystone=keystone))
    assert ticks[-1].total == pytest.approx(field.seen.sum(), abs=1)
    assert all(tick.registered and abs(tick.count - tick.result.count) <= 1 for tick in ticks)
    survey = tally.survey()
    assert (survey.objects.count, len({*survey.ids}), survey.pieces) == (ticks[-1].total,) * 2 + (
        1,
    )
    first = ticks[0].result.points
    assert count_matches(project(survey.first_frame, first), survey.objects.points, 3) == len(first)


def test_an_object_keeps_its_identity_on_the_way_back():
    field = Field()
    out = field.fly((150, 240), (570, 240))
    first, *_, last = play(Tally(), out + out[::-1])
    np.testing.assert_array_equal(last.ids, first.ids)


def test_the_mosaic_shows_the_ground():
    field, tally = Field(), Tally(survey=True)
    views = field.fly(*MOWING[:4])
    play(tally, views)
    survey = tally.survey()
    shown = cv2.warpPerspective(survey.mosaic, np.linalg.inv(survey.first_frame), VIEW.tolist())
    assert np.corrcoef(shown.ravel(), views[0][0].ravel())[0, 1] > 0.9
    assert survey.mosaic.shape[1] > 600


@pytest.mark.parametrize("blinded", ["blank", "noise"])
def test_lost_registration_is_shown_and_recovered_from(blinded):
    field, rng = Field(), np.random.default_rng(0)
    out = field.fly((150, 240), (570, 240))
    blind = [(BLANK if blinded == "blank" else texture(rng, *VIEW), found([])) for _ in range(8)]
    ticks = play(Tally(), out + blind + out[20::-1])
    assert [tick.registered for tick in ticks[len(out) - 1 :][:9]] == [True] + [False] * 8
    assert ticks[-1].registered
    assert max(tick.total for tick in ticks) - 1 <= ticks[-1].total == field.seen.sum()


def test_clips_join_where_they_first_overlap():
    field, tally = Field(), Tally(survey=True)
    play(tally, field.fly((150, 110), (570, 110)))
    play(tally, field.fly((150, 380), (570, 380)))
    assert tally.survey().pieces == 2
    ticks = play(tally, field.fly((400, 380), (400, 110), (150, 150)))
    assert (tally.survey().pieces, ticks[-1].total) == (1, pytest.approx(field.seen.sum(), abs=1))


def test_overlapping_photos_join():
    field, tally = Field(), Tally(survey=True)
    for x in range(150, 600, 90):
        tick = tally.update(*field.view(x, 240, x / 30), time=0)
    assert tick.total == tally.survey().objects.count == field.seen.sum()


def test_a_moving_object_is_counted_once_among_still_ones():
    field, views = Field(), []
    for index, (frame, still) in enumerate(field.fly((150, 240), (570, 240))):
        runner = np.array([[-20 + 7.0 * index, 30 + 2 * index]])
        views.append((frame, found(np.vstack([still.points, runner[in_view(runner)]]))))
    assert play(Tally(), views)[-1].total == field.seen.sum() + 1


def test_passing_false_objects_and_misses_leave_the_total_right():
    field, rng, views = Field(), np.random.default_rng(1), []
    for frame, true in field.fly(*MOWING):
        kept = true.points[rng.random(true.count) < 0.85]
        points = np.vstack([kept + rng.normal(0, 1, kept.shape), rng.uniform(0, VIEW, (1, 2))])
        views.append((frame, found(points, score=0.6)))
    glimpsed = 12  # At the very edge of a frame or two, which is too little to go on.
    assert 0 <= field.seen.sum() - play(Tally(), views, fps=15)[-1].total <= glimpsed


def test_memory_is_bounded_on_an_endless_belt(monkeypatch):
    monkeypatch.setattr(ground, "MOST_BYTES", 150_000)
    strip = np.tile(texture(np.random.default_rng(0), 1200, 160), (1, 2, 1))
    tally, used = Tally(), []
    tracemalloc.start()
    for index in range(500):
        left = 15 * index
        points = np.column_stack([np.arange(-left % 50, 240, 50)] * 2) * [1, 0] + [0, 80]
        tick = tally.update(strip[:, left % 1200 :][:, :240], found(points), index / 25)
        used.append(tracemalloc.get_traced_memory()[0] if index in (200, 499) else 0)
    tracemalloc.stop()
    assert tick.total == (15 * 499 + 239) // 50 + 1
    assert used[499] - used[200] < 150_000


def test_a_survey_must_be_asked_for():
    tally = Tally()
    tally.update(BLANK, found([]), 0)
    with pytest.raises(InputError, match="survey=True"):
        tally.survey()


def test_objects_that_left_between_two_visits_stay_counted():
    field = Field()
    out = field.fly((150, 240), (570, 240))
    back = [(frame, found([])) for frame, _ in out[:25][::-1] + out[:1] * 150]
    tally = Tally(survey=True)
    first = play(tally, out[:1] * 50 + out + out[:24:-1] + back)[0]
    whole = first.ids[(abs(first.result.points - VIEW / 2) < VIEW / 2 - 12).all(axis=1)]
    assert len(whole) > 5
    assert set(whole) <= set(tally.survey().ids)
