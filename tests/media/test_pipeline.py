import os
import subprocess
import sys
import time
import traceback
from pathlib import Path

import cv2
import pytest

from cac_edge import InputError
from cac_edge.media.pipeline import arguments, reads_file
from cac_edge.media.sources import first_frame, open_source
from tests.live import needs_gstreamer, number_of, numbered, readers, wait_until

CSI = "nvarguscamerasrc sensor-id=0 ! video/x-raw(memory:NVMM), width=(int)1280, format=NV12"


def running(mark):
    """Whether any process has this among its arguments."""
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            if mark.encode() in path.read_bytes().split(b"\0"):
                return True
        except OSError:
            continue
    return False


@pytest.fixture
def pictures(tmp_path):
    (tmp_path / "a $b;").mkdir()
    for number in range(30):
        cv2.imwrite(str(tmp_path / f"a $b;/{number}.jpg"), numbered(number))
    return f'multifilesrc location="{tmp_path}/a $b;/%d.jpg"'


@pytest.mark.parametrize(
    ("pipeline", "copies"),
    [
        (CSI, 1),
        (f"{CSI} ! queue ! appsink", 1),
        (f"{CSI} ! nvvidconv flip-method=0 ! video/x-raw, format=BGRx ! appsink drop = true", 1),
        ("rtspsrc ! rtph264depay ! h264parse ! nvv4l2decoder", 1),
        ("v4l2src ! appsink", 0),
    ],
)
def test_frames_leave_jetson_memory_once(pipeline, copies):
    words = arguments(pipeline, 7)
    assert (words.count("nvvidconv"), words[-1]) == (copies, "fd=7")
    assert "appsink" not in words
    assert not reads_file(pipeline)


@needs_gstreamer
@pytest.mark.parametrize("sink", ["", " ! queue leaky=2 max-size-buffers=1 ! appsink drop=true"])
def test_a_file_drops_nothing_and_ends(pictures, sink):
    source = open_source(f"{pictures} caps=image/jpeg,framerate=10/1 ! jpegdec{sink}")
    time.sleep(0.2)
    frames = list(source.frames)
    assert [number_of(frame.image) for frame in frames] == list(range(30))
    assert (source.live, source.fps, frames[-1].time, source.problems) == (False, 10, 2.9, [])


@needs_gstreamer
def test_frames_without_times_are_not_lost_in_silence(pictures):
    with pytest.raises(InputError, match="no timestamps"):
        list(open_source(f"{pictures} ! jpegdec").frames)


@needs_gstreamer
@pytest.mark.parametrize(("width", "height"), [(321, 241), (1280, 720)])
def test_colours_and_odd_sizes_survive(width, height):
    image = first_frame(
        "videotestsrc pattern=solid-color foreground-color=0xff1ec85a ! "
        f"'video/x-raw, format=(string)NV12, width={width}, height={height}' ! appsink"
    )
    assert image.shape == (height, width, 3)
    assert cv2.absdiff(image, (90, 200, 30, 0)).max() <= 8


@needs_gstreamer
def test_a_live_pipeline_ends_at_end_of_stream():
    source = open_source("videotestsrc is-live=true num-buffers=10 ! appsink")
    assert source.live
    assert list(source.frames)[-1].received is not None
    assert (source.connected, source.problems) == (False, [])


@needs_gstreamer
@pytest.mark.parametrize(
    ("pipeline", "cause"),
    [
        ("nosuchsrc ! appsink", 'no element "nosuchsrc"'),
        ("filesrc location=/no/such.mp4 ! decodebin", "No such file"),
        ("videotestsrc ! fakesink", "could not link"),
        ('videotestsrc name="a ! appsink', "quote"),
        ("videotestsrc user-pw=a hunter2 ! appsink", "erroneous pipeline"),
        ("videotestsrc num-buffers=0 ! appsink", "no (video|frame)"),
    ],
)
def test_a_bad_pipeline_names_its_cause(pipeline, cause):
    with pytest.raises(InputError, match=cause) as failure:
        open_source(pipeline)
    assert "hunter2" not in "".join(traceback.format_exception(failure.value))


@needs_gstreamer
def test_a_missing_parser_names_its_package(monkeypatch, tmp_path):
    monkeypatch.setenv("GST_PLUGIN_SYSTEM_PATH", "")
    monkeypatch.setenv("GST_REGISTRY", str(tmp_path / "registry"))
    with pytest.raises(InputError, match=r"gstreamer1\.0-plugins-bad"):
        open_source("h264parse ! appsink")


def test_missing_gstreamer_names_its_package(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match=r"gstreamer1\.0-tools"):
        open_source("videotestsrc ! appsink")


@needs_gstreamer
@pytest.mark.parametrize("live", ["true", "false"])
def test_a_forgotten_source_ends_its_child(live):
    mark, descriptors = f"name=test{os.getpid()}", len(os.listdir("/proc/self/fd"))
    source = open_source(f"videotestsrc {mark} is-live={live} ! appsink")
    assert running(mark)
    del source
    wait_until(lambda: not running(mark) and not readers())
    assert len(os.listdir("/proc/self/fd")) <= descriptors


@needs_gstreamer
@pytest.mark.parametrize("stop", ["SIGINT", "SIGTERM"])
def test_a_signal_ends_even_a_silent_child(stop):
    mark = f"name=test{os.getpid()}"
    script = (
        "import signal; from cac_edge.media.sources import open_source;"
        f"source = open_source('videotestsrc {mark} is-live=true ! video/x-raw,framerate=1/60');"
        "signal.signal(signal.SIGINT, signal.default_int_handler);"
        f"signal.raise_signal(signal.{stop})"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode < 0
    wait_until(lambda: not running(mark))
