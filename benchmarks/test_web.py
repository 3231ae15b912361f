"""The page's server, started from the command line and from Python, on loopback."""

import subprocess
import sys
import time
from contextlib import ExitStack, closing

import cv2
import httpx
import pytest
from scenes import FPS, SIZES, scene

from cac_edge.web import reports
from cac_edge.web.station import Station
from cac_edge.web.watch import Shot

pytestmark = pytest.mark.benchmark(group="web", min_rounds=1)
VIEWERS = 4


@pytest.fixture
def serve(tmp_path):
    with ExitStack() as stack:

        def serve(source):
            command = [
                sys.executable,
                "-m",
                "cac_edge",
                "serve",
                source,
                "--port=0",
                "--model=edge",
            ]
            server = subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True)
            stack.enter_context(server)
            stack.callback(server.terminate)
            address = server.stdout.readline().split()[1]
            return stack.enter_context(httpx.Client(base_url=address, timeout=60, trust_env=False))

        yield serve


def teach(client, given):
    still = client.post("/api/stills", content=cv2.imencode(".png", given.reference)[1].tobytes())
    examples = {"target": "washers", "still": still.json()["still"], "boxes": given.boxes.tolist()}
    client.post("/api/cameras/a/examples", json=examples).raise_for_status()


@pytest.mark.parametrize("size", SIZES)
def test_posted_photo(benchmark, serve, video, photos, size):
    client, photo = serve(video(SIZES["480p"], 1)), (photos(SIZES[size]) / "0.jpg").read_bytes()
    teach(client, scene(SIZES["480p"]))
    assert benchmark(client.post, "/api/count", content=photo).json()["count"]


@pytest.mark.parametrize("size", ["480p", "1080p", "4K"])
def test_making_a_view(benchmark, counter, video, size):
    with counter.stream(video(SIZES[size], 100), scene(SIZES[size]).washers) as stream:
        tick = next(stream)
    assert benchmark(lambda: reports.view(Shot(0, tick.frame, tick)).model_dump_json())


def test_starting_a_station(benchmark, video, tmp_path):
    def first_frame():
        with closing(Station(tmp_path / "a.yaml", [video(SIZES["1080p"], 100)])) as station:
            while not (shot := station.watches["a"].shot):
                time.sleep(0.001)
        return shot

    assert benchmark(first_frame).size == SIZES["1080p"]


def test_frame_rate_of_1080p_with_viewers(figure, serve, video):
    client = serve(video(SIZES["1080p"], 200, False))
    teach(client, scene(SIZES["1080p"]))
    serials, views, started = [0] * VIEWERS, 0, time.monotonic()
    while (seconds := time.monotonic() - started) < 5:
        for viewer, after in enumerate(serials):
            if view := client.get("/api/cameras/a/view", params={"after": after}).json():
                serials[viewer], views = view["serial"], views + 1
        time.sleep(0.02)
    detail = f"of the file's {FPS}; each of {VIEWERS} viewers gets {views / VIEWERS / seconds:.0f}"
    figure(client.get("/api/cameras/a").json()["fps"], detail)
