import logging
import os
import signal
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import islice, pairwise

import av.logging
import pytest

from cac_edge import InputError
from cac_edge.media.sources import first_frame, open_source
from tests.live import Server, needs_gstreamer, needs_mediamtx, number_of, readers, wait_until

pytestmark = needs_mediamtx

PASSWORD = "hun@ter#2"


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path) as server:
        yield server
    wait_until(lambda: not readers())


def address(server, kind):
    pipeline = (
        f"rtspsrc location={server.url} protocols=tcp latency=0 ! rtph264depay ! "
        "avdec_h264 max-threads=1 ! videoconvert ! appsink drop=1"
    )
    return {"rtsp": server.url, "rtmp": server.rtmp_url, "pipeline": pipeline}[kind]


KINDS = ["rtsp", "rtmp", pytest.param("pipeline", marks=needs_gstreamer)]


def test_a_slow_consumer_gets_the_newest_frame(server):
    with closing(open_source(server.url)) as source:
        assert (source.live, source.connected, source.one_scene) == (True, True, True)
        assert (source.fps, source.length) == (25, None)
        time.sleep(0.3)
        frames = []
        for frame in islice(source.frames, 4):
            frames.append(frame)
            assert 0 <= time.monotonic() - frame.received < 2
            time.sleep(0.3)
    numbers = [number_of(frame.image) - number_of(frames[0].image) for frame in frames]
    assert [frame.dropped for frame in frames] == [n - index for index, n in enumerate(numbers)]
    assert [frame.time for frame in frames] == pytest.approx([n / 25 for n in numbers], abs=0.005)
    assert frames[-1].dropped > 6
    assert not source.connected


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("leave", "come_back"), [("kill", "restart"), ("stall", "resume")])
def test_frames_resume_after_an_outage(server, kind, leave, come_back):
    with closing(open_source(address(server, kind))) as source:
        frames = list(islice(source.frames, 3))
        getattr(server, leave)()
        left = time.monotonic()
        wait_until(lambda: not source.connected)
        time.sleep(0.5)
        outage = time.monotonic() - left
        getattr(server, come_back)()
        frames += islice(source.frames, 3)
        assert source.connected
    assert all(a.time < b.time and a.dropped <= b.dropped for a, b in pairwise(frames))
    assert frames[3].time - frames[2].time > outage - 0.1
    assert "reconnecting" in source.problems[-1]


@pytest.mark.parametrize("kind", KINDS[::2])
@pytest.mark.parametrize("reconnect", [False, True])
def test_frames_follow_a_new_resolution(server, kind, reconnect):
    with closing(open_source(address(server, kind))) as source:
        assert next(source.frames).image.shape == (240, 320, 3)
        server.change_resolution(482, 270, reconnect=reconnect)
        assert any(frame.image.shape == (270, 482, 3) for frame in islice(source.frames, 200))


@pytest.fixture
def _ctrl_c_raises():
    """A shell starts its background jobs with the signal ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("_ctrl_c_raises")
@pytest.mark.parametrize("leave", ["kill", "stall"])
def test_ctrl_c_ends_a_blocked_read(server, leave):
    source = open_source(server.url)
    getattr(server, leave)()
    threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        list(source.frames)
    source.close()


@pytest.mark.parametrize("leave", ["kill", "stall"])
def test_another_thread_ends_a_blocked_read(server, leave):
    source = open_source(server.url)
    getattr(server, leave)()
    with ThreadPoolExecutor() as pool:
        reading = pool.submit(list, source.frames)
        time.sleep(0.2)
        source.close()
        reading.result(timeout=2)
    source.close()
    assert next(source.frames, None) is None


def test_leaving_the_loop_releases_the_source(server):
    for _ in open_source(server.url).frames:
        assert readers()
        break
    wait_until(lambda: not readers())


def test_a_first_failure_names_its_cause(server):
    with pytest.raises(InputError, match="404"):
        open_source(server.url + "era")
    with pytest.raises(InputError, match="refused the stream"):
        open_source(server.rtmp_url + "era")
    server.kill()
    for url in (server.url, server.rtmp_url):
        with pytest.raises(InputError, match="Connection refused"):
            open_source(url)


@pytest.fixture
def _ffmpeg_log(caplog):
    caplog.set_level(1)
    caplog.set_level(1, "libav")
    av.logging.set_level(av.logging.TRACE)
    yield
    av.logging.set_level(None)


@pytest.mark.usefixtures("_ffmpeg_log")
def test_a_password_works_and_is_never_shown(tmp_path, caplog, capfd):
    with Server(tmp_path, password=PASSWORD) as server:
        typed = f"rtsp://viewer:{PASSWORD}@127.0.0.1:{server.port}/live/cam"
        assert first_frame(typed).shape == (240, 320, 3)
        with pytest.raises(InputError, match="password is missing or wrong") as failure:
            open_source(typed.replace("#2", "#3"))
        with closing(open_source(server.url)) as source:
            server.kill()
            wait_until(lambda: source.problems)
            shown = [source, source.problems, threading.enumerate()]
    assert failure.value.__context__ is None
    shown += [traceback.format_exception(failure.value), capfd.readouterr(), caplog.messages]
    assert "hun@" not in str(shown)
    assert "hun%40" not in str(shown)
    assert any(record.levelno == logging.WARNING for record in caplog.records)


@needs_gstreamer
def test_a_pipeline_keeps_its_password_to_itself(server, capfd):
    server.kill()
    login = "rtsp://viewer:hunter2@"
    with pytest.raises(InputError, match="Failed to connect") as failure:
        open_source(address(server, "pipeline").replace("rtsp://", login))
    assert "hunter2" not in f"{traceback.format_exception(failure.value)} {capfd.readouterr()}"


@needs_gstreamer
@pytest.mark.parametrize("kind", ["rtsp", "rtmp"])
def test_a_stream_takes_the_jetson_route(server, kind, monkeypatch):
    """A software element stands in for the board's."""
    monkeypatch.setenv("CAC_EDGE_DECODER", "hardware")
    monkeypatch.setattr("cac_edge.media.fallback.is_jetson", lambda: True)
    monkeypatch.setattr("cac_edge.media.jetson.ELEMENTS", "avdec_h264 max-threads=1")
    with closing(open_source(address(server, kind))) as source:
        frames = list(islice(source.frames, 40))
        assert source.decoder.name == "nvv4l2decoder"
    numbers = [number_of(frame.image) - number_of(frames[0].image) for frame in frames]
    assert [frame.dropped for frame in frames] == [n - index for index, n in enumerate(numbers)]
    assert source.problems == []
