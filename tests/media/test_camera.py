"""OpenCV's capture is replaced by a stand-in: these tests need no camera, and prove no driver."""

import sys
import time
from itertools import count, islice

import cv2
import pytest

from cac_edge import InputError
from cac_edge.media import camera
from cac_edge.media.feed import MAX_PROBLEMS, Problems
from cac_edge.media.sources import open_source
from tests.live import numbered, wait_until


class Capture:
    """Is unplugged after five frames, and its clock starts again with each connection."""

    def __init__(self):
        self.frames, self.released = 0, False

    def isOpened(self):
        return True

    def get(self, name):
        return 50 if name == cv2.CAP_PROP_FPS else 20 * self.frames

    def read(self):
        time.sleep(0.02)
        self.frames += 1
        return self.frames <= 5, numbered(self.frames)

    def release(self):
        self.released = True


@pytest.mark.skipif(sys.platform != "linux", reason="names a Linux device")
def test_a_missing_camera_is_named(tmp_path):
    with pytest.raises(InputError, match=r"camera 999.*no such camera"):
        open_source(999)


def test_an_unplugged_camera_is_opened_again(monkeypatch):
    captures = []
    monkeypatch.setattr(camera, "_open", lambda _: captures.append(Capture()) or captures[-1])
    source = open_source(0)
    times = [frame.time for frame in islice(source.frames, 8)]
    source.close()
    assert (source.live, source.fps, times[0]) == (True, 50, 0)
    assert times == sorted(set(times))
    assert "unplugged" in source.problems[0]
    assert len(captures) > 1
    assert all(capture.released for capture in captures)


def test_attempts_to_reconnect_slow_down(monkeypatch):
    attempts, number = [], count()

    def opening(_):
        attempts.append(time.monotonic())
        if next(number):
            raise OSError("gone")
        return Capture()

    monkeypatch.setattr(camera, "_open", opening)
    source = open_source(0)
    wait_until(lambda: len(attempts) == 5)
    source.close()
    assert attempts[4] - attempts[3] >= 0.79
    assert len(source.problems) == 1


def test_only_the_latest_problems_are_kept():
    problems = Problems()
    for number in range(3 * MAX_PROBLEMS):
        problems.report(str(number))
    assert (len(problems), problems[-1]) == (MAX_PROBLEMS, str(number))
