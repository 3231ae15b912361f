"""The large model teaching the small one. Most tests have a teacher that goes by colour."""

import threading
from contextlib import closing
from dataclasses import replace
from itertools import repeat

import cv2
import numpy as np
import pytest

from cac_edge import Counter, Line
from cac_edge.demo import Belt
from cac_edge.evaluation import count_matches
from cac_edge.media.sources import open_source
from cac_edge.outputs.video import VideoWriter
from cac_edge.peaks import Peaks
from cac_edge.teaching.teacher import Teacher
from tests.live import wait_until

KNOWS_STUDENT = Teacher.knows_student  # As it is before the fixtures switch teaching off.
BRASS, BLUE = ((40, 100, 120), (150, 255, 255)), ((140, 70, 0), (255, 160, 90))
SET_UP = """
version: 1
cameras: [{name: belt, source: clip.mp4, targets: [washers]}]
targets: {washers: washers.cac}
"""


class StandIn:
    """Finds the blobs of some colours, and notes the windows that it was shown."""

    def __init__(self):
        self.colours, self.belief = [BRASS, BLUE], 1.0
        self.windows, self.threads, self.free = [], set(), threading.Event()
        self.free.set()

    def __call__(self, window, size, exemplars):
        self.windows.append(window)
        self.threads.add(threading.current_thread())
        assert self.free.wait(30)
        masks = (cv2.inRange(window, *colour) for colour in self.colours)
        blobs = np.vstack([cv2.connectedComponentsWithStats(mask)[2][1:] for mask in masks])
        corners, sides = np.hsplit(blobs[blobs[:, 4] > 30, :4].astype(float), 2)
        return Peaks(corners + sides / 2, sides, np.full(len(sides), self.belief))

    @property
    def pixels(self):
        return sum(window[..., 0].size for window in self.windows)


@pytest.fixture(autouse=True)
def _teaching(monkeypatch):
    monkeypatch.setattr(Teacher, "knows_student", KNOWS_STUDENT)
    monkeypatch.delenv("CAC_EDGE_TEACH")


@pytest.fixture
def teacher(monkeypatch):
    monkeypatch.setattr(Teacher, "judge", stand_in := StandIn())
    return stand_in


@pytest.fixture
def student():
    with Counter(backend="onnxruntime") as counter:
        yield counter


@pytest.fixture(scope="module")
def frames(belt):
    return [frame.image for frame in belt]


@pytest.fixture(scope="module")
def bare(belt):
    """The belt with nothing on it."""
    return np.full_like(belt[0].image, 58)


def share_found(result, points):
    return count_matches(result.points, points, 15) / len(points)


def last(ticks):
    return list(ticks)[-1].result


def as_live(frames):
    source = open_source(frames)
    source.live = True
    return source


def test_it_learns_objects_that_it_missed(teacher, student, belt, frames, washers):
    untaught = last(student.stream(frames, washers, teach=False))
    taught = last(student.stream(frames, washers))
    assert share_found(untaught, belt[5].blocks) < 0.3
    assert share_found(taught, belt[5].blocks) > 0.7
    assert share_found(taught, belt[5].washers) > 0.9


def test_it_unlearns_what_it_mistook(teacher, student, belt, washers):
    image, places, _ = belt[0]
    image[:, 320:] = image[:, 320:, [0, 2, 1]] * np.array([1, 1, 0.65])  # These turn green.
    teacher.colours, green = [BRASS], places[places[:, 0] > 345]
    untaught = last(student.stream([image] * 2, washers, teach=False))
    taught = last(student.stream([image] * 2, washers))
    assert share_found(taught, green) < share_found(untaught, green) / 2
    assert share_found(taught, places[(places[:, 0] > 25) & (places[:, 0] < 295)]) > 0.9


def test_a_file_is_taught_before_its_first_frame_counts(teacher, student, belt, frames):
    first = next(student.stream(frames, boxes=belt.examples()))
    assert share_found(first.result, belt[0].blocks) > 0.7


def test_a_lesson_that_gains_nothing_changes_nothing(teacher, student, frames, washers):
    teacher.colours = [BRASS]
    taught, untaught = (last(student.stream(frames, washers, teach=t)) for t in (True, False))
    assert teacher.windows
    np.testing.assert_array_equal(taught.scores, untaught.scores)


def test_a_taught_frame_takes_the_same_pass(teacher, student, frames, washers, passes):
    list(student.stream(frames, washers, teach=False))
    untaught, stream = passes[-1], student.stream(frames, washers)
    next(stream)
    passes.clear()
    next(stream)
    assert passes == [untaught]


def test_it_learns_a_size_that_it_had_wrong(teacher, student, belt, washers, monkeypatch):
    monkeypatch.setattr("cac_edge.zoom.Zoom.wants_search", lambda *_: False)
    x, y = belt.examples()[0, :2]
    near = cv2.resize(
        np.tile(belt[0].image[y - 8 : y + 52, x - 8 : x + 52], (3, 4, 1)), None, fx=3, fy=3
    )
    teacher.colours = [BRASS]
    boxes = last(student.stream([near] * 4, washers, fps=1)).boxes
    assert np.median(boxes[:, 2:] - boxes[:, :2]) == pytest.approx(3 * 44, rel=0.2)


def test_the_users_threshold_and_scores_are_left_alone(teacher, student, frames, washers):
    teacher.colours = [BRASS]
    strict = float(np.median(student.count(frames[0], washers).scores))
    with pytest.MonkeyPatch.context() as patch:  # With no new slots, only a threshold could help.
        patch.setattr("cac_edge.teaching.lessons.proposals", lambda *_: [])
        taught = last(student.stream(frames, washers, threshold=strict))
    untaught = last(student.stream(frames, washers, threshold=strict, teach=False))
    np.testing.assert_array_equal(taught.scores, untaught.scores)


def test_negatives_outrank_the_teacher(teacher, student, belt, frames):
    negatives = belt.examples(belt[0].blocks)
    target = student.embed(frames[0], belt.examples(), negatives=negatives)
    assert share_found(last(student.stream(frames, target)), belt[5].blocks) < 0.3


def test_a_correction_holds_in_its_frame(teacher, student, belt, frames, washers):
    washer = belt.examples()[:1, :2] + 22
    target = student.correct(washers, frames[0], remove=washer)
    assert share_found(next(student.stream(frames, target)).result, washer) == 0


def test_an_ignored_area_teaches_nothing(teacher, student, belt, washers):
    image, _, blocks = belt[0]
    squares = [block + 30 * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) for block in blocks]
    later = np.ascontiguousarray(image[::-1])
    result = last(student.stream([image, later], washers, ignore=squares))
    assert share_found(result, blocks * [1, -1] + [0, 400]) < 0.3


@pytest.mark.parametrize("belief", [0, 0.8])
def test_an_absent_target_stays_absent(teacher, student, belt, washers, belief):
    """Whatever the teacher leans to, short of being sure."""
    image, places, _ = belt[0]
    for x, y in places.tolist():
        cv2.circle(image, (x, y), 29, (58, 58, 58), -1)
    teacher.colours, teacher.belief = [BLUE], belief
    taught, untaught = (
        last(student.stream([image] * 3, washers, threshold=0.02, teach=t)) for t in (True, False)
    )
    assert teacher.windows
    assert taught.count <= untaught.count


def test_the_teacher_waits_for_objects(teacher, student, belt, bare, frames, washers):
    stream = student.stream([bare] * 3 + frames, washers)
    for _ in range(3):
        next(stream)
    assert not teacher.windows
    assert share_found(next(stream).result, belt[0].blocks) > 0.7


def test_a_large_frame_is_judged_in_windows_within_the_budget(teacher, student, frames, washers):
    large = [np.tile(frame, (3, 3, 1)) for frame in frames]
    list(student.stream(large, washers, fps=0.02, threshold=0.8))
    assert max(window[..., 0].size for window in teacher.windows) <= 512**2
    assert 512**2 < teacher.pixels <= 600_000


def test_lessons_go_on_within_their_share(teacher, student, frames, washers, monkeypatch):
    monkeypatch.setattr("cac_edge.teaching.schedule.COST", 1)
    monkeypatch.setattr("cac_edge.teaching.schedule.START_CELLS", 4)
    list(student.stream(frames * 5, washers, fps=0.02, threshold=0.8))
    share = 0.1 * 30 * frames[0][..., 0].size * (24 / 44) ** 2
    assert len(teacher.windows) > 1
    assert teacher.pixels <= 256**2 + share


def test_reading_ahead_changes_no_result(teacher, student, washers, tmp_path, monkeypatch):
    monkeypatch.setattr("cac_edge.teaching.schedule.COST", 0.01)  # Lessons are always due.
    writer = VideoWriter(tmp_path / "belt.mp4", 1)
    for index, frame in enumerate(Belt(640, 400, frames=12)):
        writer.write(frame.image, index)
    writer.close()

    def scores(ahead):
        source, teacher.colours, seen = open_source(tmp_path / "belt.mp4"), [BRASS], []
        source.ahead = ahead
        for tick in student.stream(source, washers):
            teacher.colours = [BRASS, BLUE]  # So that a lesson comes while frames are read ahead.
            seen.append(tick.result.scores.tolist())
        return seen

    in_turn = scores(0)
    assert len(in_turn[-1]) > len(in_turn[0]) + 3
    assert scores(3) == in_turn


def test_a_target_is_taught_as_if_it_were_alone(teacher, student, frames, washers, bare):
    cv2.putText(sign := bare.copy(), "X", (300, 220), cv2.FONT_HERSHEY_SIMPLEX, 4, (0, 0, 255), 9)
    other = student.embed(sign, [(295, 125, 385, 230)], "signs")
    list(student.stream(frames, washers))
    alone, teacher.windows = teacher.windows, []
    list(student.stream(frames, [other, washers]))
    assert any(np.array_equal(alone[0], window) for window in teacher.windows)


def test_a_live_source_counts_on_and_keeps_its_objects(teacher, student, belt, washers):
    teacher.free.clear()
    image, places, blocks = belt[0]
    gate = Line("gate", (320, 0), (320, 400))
    with student.stream(as_live(repeat(image)), washers, lines=[gate]) as stream:
        before = [next(stream) for _ in range(8)][-1]
        assert share_found(before.result, blocks) < 0.3
        teacher.free.set()
        wait_until(lambda: share_found(next(stream).result, blocks) > 0.7)
        after = [next(stream) for _ in range(8)][-1]
    assert {*before.steady_ids} <= {*after.steady_ids}
    assert after.total <= len(places) + len(blocks)
    assert after.lines["gate"] == (0, 0)


def test_cameras_share_one_thread_which_closing_ends(teacher, student, frames, washers):
    for _ in range(3):
        next(student.stream(as_live(frames), washers))
    wait_until(lambda: len(teacher.windows) == 3)
    (thread,) = teacher.threads
    student.close()
    assert not thread.is_alive()


@pytest.mark.parametrize("source", [list, as_live])
def test_a_teacher_that_fails_ends_no_count(student, frames, washers, monkeypatch, caplog, source):
    monkeypatch.setattr("cac_edge.teaching.teacher.TEACHER", "missing")
    untaught = last(student.stream(frames, washers, teach=False))
    for _ in range(2):
        np.testing.assert_array_equal(
            last(student.stream(source(frames), washers)).scores, untaught.scores
        )
    wait_until(lambda: "without teaching" in caplog.text)
    assert caplog.text.count("counting goes on without teaching") == 1


def test_only_the_shipped_model_is_taught(teacher, model, frames, washers):
    name = next(iter(model.weights))
    adapted = replace(model, weights=model.weights | {name: model.weights[name] * 2})
    calibrated = replace(model, spec=replace(model.spec, threshold=0.123))
    for other in (adapted, calibrated, "gmn"):
        with Counter(other, "onnxruntime") as counter:
            list(counter.stream([frame[:200, :200] for frame in frames[:2]], washers))
    assert not teacher.windows


@pytest.mark.parametrize(
    ("source", "options", "taught"),
    [("clip", [], True), ("clip", ["--no-teach"], False), ("photo", ["--model=edge"], False)],
)
def test_the_command_teaches_on_video(
    teacher, run, request, washers, tmp_path, source, options, taught
):
    washers.save(tmp_path / "washers.cac")
    status, _, _ = run(
        "count", request.getfixturevalue(source), "--exemplars=washers.cac", *options
    )
    assert status == 0
    assert bool(teacher.windows) == taught


@pytest.mark.parametrize("teach", [True, False])
def test_the_server_teaches(teacher, clip, washers, tmp_path, teach):
    from cac_edge.web.station import Station

    washers.save(tmp_path / "washers.cac")
    (tmp_path / "a.yaml").write_text(SET_UP)
    with closing(Station(tmp_path / "a.yaml", backend="onnxruntime", teach=teach)) as station:
        wait_until(lambda: station.watches["belt"].standing.finished)
    assert bool(teacher.windows) == teach


def test_the_large_model_teaches(belt, frames, washers, caplog, monkeypatch):
    verdicts, judge = [], Teacher.judge
    monkeypatch.setattr(Teacher, "judge", lambda *a: verdicts.append(judge(*a)) or verdicts[-1])
    with Counter() as counter:
        first, second = (last(counter.stream(frames, washers)) for _ in range(2))
    assert "without teaching" not in caplog.text
    assert verdicts[0].scores.sum() == pytest.approx(len(belt[0].washers), abs=2)
    assert first.count == pytest.approx(len(belt[5].washers), abs=1)
    np.testing.assert_array_equal(first.scores, second.scores)
