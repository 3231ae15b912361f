import threading
from contextlib import ExitStack, closing

import httpx
import pytest

from cac_edge.demo import Belt
from cac_edge.outputs.video import VideoWriter
from cac_edge.web import server
from cac_edge.web.api import make_app
from cac_edge.web.station import Station
from tests.live import wait_until


class Served:
    """A real server on loopback, and a client of it."""

    def __init__(self, config, places, token=None, **options):
        with ExitStack() as stack:
            listener = stack.enter_context(server.listen("127.0.0.1", 0, token))
            self.station = Station(config, places, backend="onnxruntime", **options)
            stack.enter_context(closing(self.station))
            running = server.make_server(make_app(self.station, token))
            thread = threading.Thread(target=running.run, args=[[listener]])
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, running, "should_exit", True)
            self.url = server.page_address(listener)
            headers = {"Authorization": f"Bearer {token}"} if token else {}
            client = httpx.Client(base_url=self.url, headers=headers, timeout=60, trust_env=False)
            self.http = stack.enter_context(client)
            self.close = stack.pop_all().close

    def camera(self, name="belt"):
        return self.http.get(f"/api/cameras/{name}").json()

    def until(self, condition, name="belt"):
        wait_until(lambda: condition(self.camera(name)), 60)
        return self.camera(name)

    def ended(self, name="belt"):
        return self.until(lambda camera: camera["health"] == "ended", name)

    def teach(self, photo, boxes, target="washers", name="belt"):
        still = self.http.post("/api/stills", content=photo.read_bytes()).json()["still"]
        body = {"target": target, "still": still, "boxes": boxes.tolist()}
        self.http.post(f"/api/cameras/{name}/examples", json=body).raise_for_status()

    def draw(self, lines=(), zones=(), size=(480, 340), name="belt"):
        kinds = {"lines": dict(lines), "zones": dict(zones)}
        drawing = {k: [{"name": n, "points": p} for n, p in v.items()] for k, v in kinds.items()}
        return self.http.patch(f"/api/cameras/{name}", json={"drawing": drawing | {"size": size}})


@pytest.fixture(scope="session")
def running_belt():
    return Belt(480, 340, frames=40, seed=1)


@pytest.fixture
def video(tmp_path, running_belt):
    writer = VideoWriter(tmp_path / "belt.mp4", 25)
    for index, frame in enumerate(running_belt):
        writer.write(frame.image, index / 25)
    writer.close()
    return tmp_path / "belt.mp4"


@pytest.fixture
def serve(tmp_path):
    with ExitStack() as stack:
        yield lambda *places, **options: stack.enter_context(
            closing(Served(tmp_path / "setup.yaml", places, **options))
        )
