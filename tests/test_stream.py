import cv2
import numpy as np
import pytest

from cac_edge import InputError
from cac_edge.outputs.video import VideoWriter


def test_a_video_with_boxes_on_its_first_frame(counter, belt, clip):
    ticks = list(counter.stream(clip, boxes=belt.examples()))
    assert [(tick.index, tick.time) for tick in ticks] == [(i, i / 10) for i in range(6)]
    for tick, frame in zip(ticks, belt, strict=True):
        assert tick.count == pytest.approx(len(frame.washers), abs=1)
        assert tick.frame.shape == frame.image.shape


def test_a_folder_plays_in_natural_order(counter, washers, tmp_path):
    for number in (10, 9, 100):
        cv2.imwrite(str(tmp_path / f"f{number}.png"), np.full((40, 40, 3), number, np.uint8))
    (tmp_path / "._f9.png").write_text("what macOS leaves on memory cards")
    ticks = counter.stream(tmp_path, washers, fps=2)
    assert [(tick.frame[0, 0, 0], tick.time) for tick in ticks] == [(9, 0), (10, 0.5), (100, 1)]


def test_examples_follow_a_videos_change_of_resolution(counter, belt, washers, tmp_path):
    parts = []
    for zoom in (1, 2.5):
        writer = VideoWriter(tmp_path / "part.ts", 25)
        for index in range(3):
            writer.write(cv2.resize(belt[0].image, None, fx=zoom, fy=zoom), index / 25)
        writer.close()
        parts.append((tmp_path / "part.ts").read_bytes())
    (tmp_path / "both.ts").write_bytes(b"".join(parts))
    first, *_, last = counter.stream(tmp_path / "both.ts", washers)
    assert (first.frame.shape[1], last.frame.shape[1]) == (640, 1600)
    assert last.count == pytest.approx(first.count, abs=1)


def test_photos_of_different_sizes_count_as_they_do_alone(counter, belt, washers):
    photos = [belt[0].image[:120, :160], belt[0].image]
    alone = [counter.count(photo, washers).count for photo in photos]
    assert [tick.count for tick in counter.stream(photos, washers)] == alone


def test_frames_are_read_only_as_needed_and_stop_on_close(counter, belt, washers):
    frames = (frame.image for frame in belt)
    with counter.stream(frames, washers) as stream:
        next(stream)
    assert list(stream) == []
    assert len(list(frames)) == len(belt) - 1


@pytest.mark.parametrize("source", ["missing.mp4", -1, 1.5, b"png", np.zeros((9, 9, 3), np.uint8)])
def test_a_bad_source_fails_before_the_loop(counter, washers, source):
    with pytest.raises(InputError):
        counter.stream(source, washers)


def test_a_mistyped_url_is_refused_without_its_password(counter, washers):
    with pytest.raises(InputError, match="URL") as error:
        counter.stream("rstp://me:secret@127.0.0.1/cam", washers)
    assert "secret" not in str(error.value)
