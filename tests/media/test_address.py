import subprocess
import sys
import traceback
from pathlib import Path

import pytest

from cac_edge import InputError
from cac_edge.media.address import Address, locate
from cac_edge.media.redaction import redact, scrub
from cac_edge.media.sources import is_image, list_sources, open_source


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("rtsp://cam:554/a?channel=1", "rtsp://cam:554/a?channel=1"),
        ("rtsp://me:hunter2@cam/a", "rtsp://***@cam/a"),
        ("rtsp://me:h@u:n/t#e?r%402@cam/a", "rtsp://***@cam/a"),
        ("rtsp://me:12/hun ! ter 2'@[::1]:554/a", "rtsp://***@[::1]:554/a"),
        ("https://hunter2@cam/a", "https://***@cam/a"),
        ("http://cam/a?user=me&pwd=hun#ter2&n=1", "http://cam/a?user=me&pwd=***&n=1"),
        ("http://cam:80/a?Password=hun@ter2", "http://***"),
        (
            "http://cam/a?X-Signature=1&api_key=2&p=3",
            "http://cam/a?X-Signature=***&api_key=***&p=***",
        ),
        ("rtsp://cam/user=me_password=hunter2_n=1", "rtsp://cam/user=me_password=***"),
        ("rtmp://host/live/hunter2", "rtmp://host/live/***"),
        ("rtspsrc location=rtsp://me:hunter2@cam ! a", "rtspsrc location=rtsp://***@cam ! a"),
        ('rtspsrc user-pw="hun ! ter2" latency=0 ! a', "rtspsrc user-pw=*** latency=0 ! a"),
        ("rtspsrc user-pw = hunter2 ! a", "rtspsrc user-pw = *** ! a"),
        ("photos/logo@2x.png", "photos/logo@2x.png"),
    ],
)
def test_secrets_are_hidden(text, shown):
    assert redact(text) == shown


def test_parts_of_a_secret_are_hidden_in_messages():
    message = scrub('no element "ter2" near hun', "rtspsrc user-pw=hun%20ter2 ! queue")
    assert message == 'no element "***" near ***'


@pytest.mark.parametrize("read", [open_source, lambda text: list_sources([str(text)], "-counted")])
@pytest.mark.parametrize(
    "text",
    [
        "rstp://me:hunter2@127.0.0.1/a",
        "ftp://127.0.0.1/a?token=hunter2",
        "rtsp:/me:hunter2@127.0.0.1/a",
        "rtsp//me:hunter2@127.0.0.1/a.jpg",
        "me:hunter2@127.0.0.1/a",
        "me:hunter2@127.0.0.1/a?next=http://b",
        "rtspsrc user-pw=hunter2!queue",
        Path("rtsp://me:hunter2@127.0.0.1/a"),
    ],
)
def test_a_mistyped_address_is_refused_without_its_secret(read, text):
    with pytest.raises(InputError, match="must start with rtsp://") as failure:
        read(text)
    assert "hunter2" not in "".join(traceback.format_exception(failure.value))


def test_sources_are_told_apart(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("1", "a ! b.mp4"):
        Path(name).touch()
    url = "RTSP://me:hunter2@cam:554/a.jpg?token=hunter2"
    texts = ["0", "1", "a ! b.mp4", "/dev/video2", url, url, "v4l2src ! appsink"]
    sources = list_sources(texts, "-counted")
    assert sources[1:3] == [Path("1"), Path("a ! b.mp4")]
    del sources[1:3]
    assert [source.stem for source in sources] == ["camera-0", "video2", "cam-554-a-jpg", "v4l2src"]
    assert all(isinstance(source, Address) and not is_image(source) for source in sources)
    assert "hunter2" not in f"{sources} {sources[2]}"
    assert locate(0) == sources[0]


@pytest.mark.parametrize("source", [True, -1, 0.0])
def test_only_whole_numbers_from_zero_are_cameras(source):
    with pytest.raises(InputError, match="must be"):
        open_source(source)


def test_arrays_do_not_import_av():
    script = (
        "import sys, numpy; from cac_edge.media.sources import open_source;"
        "next(open_source(numpy.zeros((1, 2, 2, 3), 'uint8')).frames);"
        "sys.exit('av' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
