import ssl
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import count, islice, pairwise

import av
import cv2
import numpy as np
import pytest

from cac_edge import InputError
from cac_edge.media import live
from cac_edge.media.sources import open_source
from tests.live import number_of, numbered, readers, wait_until


class Handler(SimpleHTTPRequestHandler):
    """Python's own file server, which cannot seek, and a camera that hangs up every second."""

    def do_GET(self):
        self.server.requests.append(self.path)
        with suppress(ConnectionError):
            if self.path == "/mjpeg":
                self.camera()
            elif self.path == "/silent":
                self.server.done.wait()
            else:
                super().do_GET()

    def camera(self):
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        for number in islice(self.server.numbers, 10):
            jpeg = cv2.imencode(".jpg", numbered(number))[1].tobytes()
            head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
            self.wfile.write(head.encode() + jpeg + b"\r\n")
            time.sleep(0.1)

    def copyfile(self, source, output):
        if "?stall" in self.path:
            output.write(source.read(150_000))
            self.server.done.wait()
        super().copyfile(source, output)

    def log_message(self, *_):
        pass


@pytest.fixture
def web(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        server.requests, server.numbers, server.done = [], count(), threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.done.set()
        server.shutdown()
    wait_until(lambda: not readers())


def write(path, **options):
    """Noise makes the file larger than FFmpeg's buffers."""
    rng = np.random.default_rng(0)
    with av.open(path, "w", options=options) as container:
        settings = {"preset": "ultrafast", "g": "10"}
        stream = container.add_stream("libx264", 25, settings, width=320, height=240)
        for number in range(40):
            image = numbered(number)
            image[120:] = rng.integers(0, 256, (120, 320, 1))
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
        container.mux(stream.encode())


def test_mjpeg_is_live_and_timed_by_the_clock(web):
    with closing(open_source(f"{web.url}/mjpeg")) as source:
        frames = list(islice(source.frames, 13))
    assert source.live
    assert all(number_of(a.image) < number_of(b.image) for a, b in pairwise(frames))
    assert frames[-1].time == pytest.approx(frames[-1].received - frames[0].received, abs=0.02)
    assert "reconnecting" in source.problems[0]


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.mp4", {}), ("a.mp4", {"movflags": "faststart"}), ("a.ts", {}), ("a.m3u8", {})],
)
def test_a_finite_video_is_a_file(web, tmp_path, name, options):
    write(tmp_path / name, **options)
    source = open_source(f"{web.url}/{name}")
    frames = [next(source.frames)]
    time.sleep(0.2)
    frames += source.frames
    assert [number_of(frame.image) for frame in frames] == list(range(40))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(40) / 25)
    assert (source.live, frames[-1].dropped, frames[-1].received) == (False, 0, None)
    assert source.problems == []


@pytest.mark.parametrize("name", ["a.ts", "a.m3u8"])
def test_a_certificate_must_be_trusted(web, tmp_path, monkeypatch, name):
    make = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=test -addext"
    subprocess.run([*make.split(), "subjectAltName=IP:127.0.0.1"], cwd=tmp_path, check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    web.finish_request = lambda request, client: Handler(
        context.wrap_socket(request.dup(), server_side=True), client, web, directory=tmp_path
    )
    write(tmp_path / name)
    url = f"{web.url.replace('http', 'https')}/{name}"
    with pytest.raises(InputError, match="certificate"):
        open_source(url)
    for setting in (("SSL_CERT_FILE", str(tmp_path / "cert")), ("CAC_EDGE_INSECURE_TLS", "1")):
        with monkeypatch.context() as patch:
            patch.setenv(*setting)
            assert len(list(open_source(url).frames)) == 40


def test_live_hls_comes_at_its_own_pace(web, tmp_path):
    write(tmp_path / "a.m3u8", hls_flags="omit_endlist")
    with closing(open_source(f"{web.url}/a.m3u8")) as source:
        frames = list(islice(source.frames, 5))
    assert source.live
    assert frames[-1].received - frames[0].received > 0.08
    assert number_of(frames[-1].image) < 39


def test_a_stalled_download_can_be_closed(web, tmp_path):
    write(tmp_path / "a.mp4", movflags="faststart")
    source = open_source(f"{web.url}/a.mp4?stall")
    with ThreadPoolExecutor() as pool:
        reading = pool.submit(list, source.frames)
        time.sleep(0.3)
        source.close()
        assert len(reading.result(timeout=2)) < 40


def test_a_first_failure_names_its_cause(web, tmp_path, monkeypatch):
    (tmp_path / "page").write_text("<html>Log in</html>")
    for path, cause in [("nothing?token=hunter2", "404"), ("page", "no video")]:
        with pytest.raises(InputError, match=cause) as failure:
            open_source(f"{web.url}/{path}")
        assert "hunter2" not in str(failure.value)
    monkeypatch.setattr(live, "OPEN_SECONDS", 0.2)
    with pytest.raises(InputError, match="timed out"):
        open_source(f"{web.url}/silent")


def test_playlists_stay_on_their_own_side(web, tmp_path):
    write(tmp_path / "a.ts")
    playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{}\n#EXT-X-ENDLIST\n".format
    (tmp_path / "local.m3u8").write_text(playlist(f"{web.url}/a.ts"))
    with pytest.raises(InputError):
        open_source(tmp_path / "local.m3u8")
    assert web.requests == []
    for prefix in ("file://", "crypto:file:"):
        (tmp_path / "remote.m3u8").write_text(playlist(f"{prefix}{tmp_path}/a.ts"))
        with pytest.raises(InputError):
            open_source(f"{web.url}/remote.m3u8")
