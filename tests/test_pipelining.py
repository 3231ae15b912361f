"""Reading ahead, and the lower network rate."""

import copy
import threading

import av
import cv2
import numpy as np
import pytest

from cac_edge import Counter, InputError, Line, Tally, Zone
from cac_edge.demo import Belt
from cac_edge.media.sources import open_source
from cac_edge.outputs.video import VideoWriter
from cac_edge.scaling import stretch
from tests.material import assert_found

FRAMES = 60


@pytest.fixture(scope="module")
def long_belt():
    return Belt(640, 400, frames=FRAMES, seed=3)


@pytest.fixture(scope="module")
def video(tmp_path_factory, long_belt):
    writer = VideoWriter(path := tmp_path_factory.mktemp("video") / "belt.mp4", 25)
    for index, frame in enumerate(long_belt):
        writer.write(frame.image, index / 25)
    writer.close()
    return path


def helpers():
    return [thread.name for thread in threading.enumerate() if thread.name.startswith("cac-edge ")]


def test_reading_ahead_changes_no_result_even_when_the_size_does(counter, belt, washers, tmp_path):
    writer = VideoWriter(tmp_path / "zoom.mp4", 5)
    for index in range(30):
        zoom = cv2.getRotationMatrix2D((320, 200), 0, 1.025**index)
        writer.write(cv2.warpAffine(belt[0].image, zoom, (640, 400)), index / 5)
    writer.close()
    in_turn = open_source(tmp_path / "zoom.mp4")
    in_turn.ahead = 0
    streams = (list(counter.stream(each, washers)) for each in (in_turn, tmp_path / "zoom.mp4"))
    for plain, early in zip(*streams, strict=True):
        np.testing.assert_array_equal(plain.result.boxes, early.result.boxes)


def test_closing_ends_the_helpers_and_drops_what_they_read(counter, washers, video):
    before = helpers()
    with counter.stream(video, washers) as stream:
        assert [next(stream).index for _ in range(3)] == [0, 1, 2]
        assert len(helpers()) > len(before)
    assert (list(stream), helpers()) == ([], before)


def test_a_bad_frame_fails_in_its_turn(counter, belt, washers, tmp_path):
    for index in range(4):
        cv2.imwrite(str(tmp_path / f"{index}.png"), belt[index].image)
    (tmp_path / "4.png").write_text("no picture")
    stream = counter.stream(tmp_path, washers)
    assert [next(stream).index for _ in range(4)] == [0, 1, 2, 3]
    with pytest.raises(InputError, match=r"4\.png"):
        next(stream)


@pytest.mark.parametrize("colours", [(1, 1), (6, 1), (1, 2), (9, 1)], ids=str)
@pytest.mark.parametrize("size", [(320, 192), (322, 194)], ids=str)
def test_scaling_before_converting_keeps_the_colours(tmp_path, colours, size):
    """For each colour space and range."""
    patches = np.random.default_rng(0).integers(0, 256, (3, 4, 3), np.uint8)
    with av.open(tmp_path / "a.mkv", "w") as container:
        stream = container.add_stream("libx264", 25)
        codec = stream.codec_context
        (codec.width, codec.height), (codec.colorspace, codec.color_range) = size, colours
        frame = av.VideoFrame.from_ndarray(cv2.resize(patches, size), "bgr24")
        container.mux([*stream.encode(frame), *stream.encode()])
    frame = next(open_source(tmp_path / "a.mkv").frames)
    early, late = stretch(frame.pixels, 70, 40), stretch(frame.image, 70, 40)
    assert cv2.absdiff(early, late).mean() < 2.5


def test_a_tick_gives_one_frame_to_draw_on_and_can_be_copied(counter, washers, video):
    *_, tick = counter.stream(video, washers)
    tick.frame[:] = 7
    assert (copy.deepcopy(tick).frame == 7).all()


def test_the_lower_rate_carries_points_and_keeps_the_figures(counter, washers, video, long_belt):
    regions = {
        "lines": [Line("gate", (300, 400), (300, 0))],
        "zones": [Zone("all", [(-9, -9), (2000, -9), (-9, 2000)])],
    }
    *_, full = counter.stream(video, washers, **regions)
    ticks = list(counter.stream(video, washers, network_fps=5, **regions))
    counted = [tick.index for tick in ticks if not tick.carried]
    assert counted == [*range(7), *range(11, FRAMES, 5), FRAMES - 1]
    for tick in ticks:
        assert_found(tick.result.points, long_belt[tick.index].washers, radius=6, slack=4)
        assert tick.zones["all"] == tick.count == len(tick.steady_ids)
        assert len(tick.ids) == tick.result.count
    assert (ticks[-1].lines, ticks[-1].total) == (full.lines, pytest.approx(full.total, abs=1))


def test_a_cut_is_counted_at_once(counter, washers, long_belt):
    other = cv2.flip(Belt(640, 400, frames=1, seed=9)[0].image, -1)
    frames = [*(long_belt[index].image for index in range(8)), other, other, other]
    carried = [tick.carried for tick in counter.stream(frames, washers, network_fps=2)]
    assert carried[7:9] == [True, False]


def test_a_tally_carries_only_soon_after_an_update(counter, belt, washers):
    tally = Tally()
    assert tally.carry(belt[0].image, 0) is None
    first = tally.update(belt[0].image, counter.count(belt[0].image, washers), 0)
    assert [tally.carry(belt[1].image, time) for time in (0, 5)] == [None, None]
    second = tally.carry(belt[1].image, 0.04)
    assert (second.index, second.total, {*second.ids}) == (1, first.total, {*first.ids})
    np.testing.assert_allclose(
        second.steady.points, first.steady.points + np.array([5, 0]), atol=0.5
    )


@pytest.mark.parametrize("rate", [0, 0.5, -1, float("nan"), "5"])
def test_a_bad_rate_is_refused(counter, washers, rate):
    with pytest.raises(InputError, match="rate"):
        counter.stream([], washers, network_fps=rate)


def test_a_model_without_points_has_nothing_to_carry():
    with pytest.raises(InputError, match="lower network rate"):
        Counter("gcnet").stream([], network_fps=5)


def test_the_last_frame_is_counted_when_the_length_is_unknown(counter, washers, long_belt):
    buffer = np.empty_like(long_belt[0].image)
    frames = (np.copyto(buffer, long_belt[index].image) or buffer for index in range(15))
    for tick in counter.stream(frames, washers, network_fps=2):
        assert (tick.frame == long_belt[tick.index].image).all()
        assert tick.carried == (6 < tick.index < 14)


def test_closing_from_within_a_read_does_not_wait_for_it(counter, washers, video, monkeypatch):
    """As a signal handler would, at the worst moment."""
    stream = counter.stream(video, washers)
    next(stream)
    monkeypatch.setattr(stream._coming._thread, "_adjust_thread_count", stream.close)
    monkeypatch.setattr(stream._coming, "_depth", 1)
    assert next(stream).index == 1


def test_a_stream_names_its_decoder(counter, washers, video, monkeypatch):
    monkeypatch.setenv("CAC_EDGE_DECODER", "software")
    with counter.stream(video, washers) as stream:
        next(stream)
        assert stream.decoder.startswith("software")
