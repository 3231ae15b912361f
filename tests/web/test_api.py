import csv
import io
import socket
import sqlite3
import tracemalloc
from contextlib import ExitStack, closing
from functools import partial
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

from cac_edge import InputError
from cac_edge.media.address import locate
from cac_edge.web import guard, pictures, server
from tests.live import Server, free_port, needs_mediamtx, wait_until
from tests.outputs.broker import Mosquitto, needs_mosquitto

GATE = {"gate": [(300, 330), (300, 10)]}
TOKEN = "a-token-of-sixteen"


@pytest.fixture
def taught(serve, video, photo, belt):
    served = serve(video)
    served.draw(GATE).raise_for_status()
    served.teach(photo, belt.examples())
    return served


def figures(camera):
    return {key: camera[key] for key in ("total", "lines", "targets")}


def test_an_upload_is_counted_as_python_counts_it(taught, counter, photo, belt, washers):
    expected, post = counter.count(photo, washers), taught.http.post
    boxes = [",".join(map(str, box)) for box in belt.examples()]
    for reply in (
        post("/api/count", content=photo.read_bytes()),
        post("/api/count", files={"image": photo.read_bytes()}, params={"target": "washers"}),
        post("/api/count", content=photo.read_bytes(), params={"box": boxes}),
    ):
        assert reply.json()["count"] == expected.count == len(reply.json()["points"])
    assert "/api/count" in taught.http.get("/openapi.json").json()["paths"]


def test_warnings_come_with_a_count_and_with_a_camera(serve, video, photo, belt):
    served, unlike = serve(video), np.array([*belt.examples(), (0, 0, 260, 260)])
    assert served.camera()["warnings"] == []
    served.teach(photo, unlike)
    assert "times as large" in " ".join(served.ended()["warnings"])
    reply = served.http.post("/api/count", content=photo.read_bytes())
    assert "times as large" in " ".join(reply.json()["warnings"])


@pytest.mark.parametrize(("model", "for_photos"), [(None, ["edge-large"]), ("edge", [])])
def test_photos_load_the_large_model_once_unless_one_was_chosen(
    serve, large, models_loaded, photo, model, for_photos
):
    serve(photo, model=model).close()
    models_loaded.clear()
    served = serve()
    assert models_loaded == ["edge"]
    for _ in range(2):
        reply = served.http.post("/api/count?box=200,100,300,200", content=photo.read_bytes())
        reply.raise_for_status()
    assert models_loaded == ["edge", *for_photos]


def test_metrics_and_the_table_keep_names_as_text(serve, video, photo, belt, running_belt):
    odd = '=a,"b"\\'
    served, name = serve(video.rename(video.with_name("=belt.mp4"))), "=belt"
    served.draw({odd: GATE["gate"]}, name=name)
    served.teach(photo, belt.examples(), odd, name)
    total = served.ended(name)["total"]
    families = text_string_to_metric_families(served.http.get("/metrics").text)
    values = {(s.name, *s.labels.values()): s.value for each in families for s in each.samples}
    assert values["cac_edge_objects_seen", name, odd] == total
    crossed = values["cac_edge_crossings_total", name, "forward", odd, odd]
    assert crossed == running_belt.passed(300)
    table = served.http.get(f"/api/cameras/{name}/counts.csv").text
    *_, row = csv.DictReader(table.splitlines())
    assert (row["camera"], float(row[f"forward:{odd}"])) == ("'=belt", crossed)


def test_the_set_up_and_totals_outlast_a_restart_and_serve_the_command_line(taught, serve, run):
    before = taught.ended()
    taught.close()
    again = serve()
    assert figures(again.ended()) == figures(before)
    status, output, _ = run("count", "--config", "setup.yaml")
    forward = before["lines"]["gate"]["forward"]
    assert (status, f"{before['total']} in total; gate {forward} forward" in output) == (0, True)
    again.http.post("/api/cameras/belt/reset")
    again.until(lambda camera: camera["total"] < before["total"])
    assert figures(again.ended()) == figures(before)


def test_a_files_totals_are_kept_only_whole_and_for_the_same_set_up(taught, serve, tmp_path):
    whole, config = figures(taught.ended()), tmp_path / "setup.yaml"
    taught.http.post("/api/cameras/belt/reset")
    taught.until(lambda camera: 0 < camera["total"] < whole["total"])
    taught.close()
    served = serve()
    assert figures(served.ended()) == whole
    served.close()
    config.write_text(config.read_text().replace("  targets:", "  threshold: 0.99\n  targets:"))
    served = serve()
    served.until(lambda camera: camera["fps"])
    assert served.ended()["total"] == 0


@needs_mediamtx
def test_a_live_camera_beside_failing_ones(serve, tmp_path, photo, belt, caplog):
    (tmp_path / "broken.mp4").write_text("no video")
    nobody = locate(f"rtsp://viewer:hunter2@127.0.0.1:{free_port()}/none")
    with Server(tmp_path, [belt[0].image], fps=10, password="hunter2") as rtsp:
        places = [locate(rtsp.url), tmp_path / "broken.mp4", nobody]
        served, name = serve(*places), places[0].stem
        served.teach(photo, belt.examples(), name=name)
        total = served.until(lambda camera: camera["total"], name)["total"]
        assert total == pytest.approx(len(belt[0].washers), abs=1)
        served.draw(GATE, name=name)
        assert served.until(lambda camera: camera["lines"], name)["total"] == total
        cameras = served.http.get("/api/cameras")
        assert [each["health"] for each in cameras.json()] == ["live", "failed", "failed"]
        assert served.http.get("/healthz").json() == {"status": "degraded", "cameras": 3, "down": 2}
        served.close()

        served = serve(*places)
        assert served.until(lambda camera: camera["fps"] > 5, name)["total"] == total
        rtsp.kill()
        served.until(lambda camera: camera["health"] == "reconnecting", name)
        served.http.post(f"/api/cameras/{name}/reset")
        served.until(lambda camera: camera["total"] == 0, name)
        rtsp.restart()
        assert served.until(lambda camera: camera["total"], name)["health"] == "live"
        served.close()
    assert "was not saved" in serve().until(lambda camera: camera["problem"], name)["problem"]
    assert "hunter2" not in cameras.text + caplog.text + (tmp_path / "setup.yaml").read_text()


def test_a_box_over_the_border_is_clipped_and_one_mostly_outside_refused(serve, video, photo):
    post = partial(serve(video).http.post, "/api/count", content=photo.read_bytes())
    over, clipped, outside = (post(params={"box": f"{x},50,40,94"}) for x in (-9, 0, -99))
    assert over.json()["points"] == clipped.json()["points"]
    assert outside.status_code == 400
    assert "mostly outside" in outside.json()["detail"]


def test_browsers_that_stall_or_vanish_hold_nothing_up(serve, video):
    served = serve(video)
    watch, address = served.station.watches["belt"], urlsplit(served.url)
    wait_until(lambda: watch.shot)
    ask = b"GET /api/cameras/belt/view HTTP/1.1\r\nHost: localhost\r\n\r\n"
    upload = b"POST /api/count HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9999\r\n\r\nhalf"
    with ExitStack() as stack:
        for request in (ask * 200, ask, upload):
            client = stack.enter_context(socket.create_connection((address.hostname, address.port)))
            client.sendall(request)
        used = []
        tracemalloc.start()
        for _ in range(2):
            goal = watch.shot.serial + 50
            wait_until(lambda goal=goal: watch.shot.serial > goal)
            used.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
    assert used[1] - used[0] < 3e6  # A few frames of the fifty.
    assert served.http.get("/healthz").json()["status"] == "ok"


def test_bad_requests_are_explained_and_change_nothing(taught, tmp_path, photo, monkeypatch):
    saved, http = (tmp_path / "setup.yaml").read_bytes(), taught.http
    postscript = io.BytesIO()
    Image.new("RGB", (8, 8)).save(postscript, "EPS")
    camera, still = "/api/cameras/belt", http.post("/api/stills", content=photo.read_bytes()).json()
    examples = {"target": "a", "still": still["still"], "boxes": [[0, 0, 9, 9]]}
    monkeypatch.setattr(pictures, "MOST_UPLOAD_PIXELS", 1000)
    for reply, status, cause in [
        (http.post("/api/count", content=str(photo)), 400, "the upload is not an image"),
        (http.post("/api/count", content=postscript.getvalue()), 400, "not an image"),
        (http.post("/api/count", content=photo.read_bytes()), 400, "640x400 pixels"),
        (http.post("/api/count?box=1,2"), 400, "four numbers"),
        (http.post("/api/count?target=../x"), 404, "no target"),
        (http.get("/api/cameras/other"), 404, "no camera"),
        (http.patch(camera, json={"source": str(photo)}), 422, "source"),
        (http.patch(camera, json={"threshold": 2}), 400, "below 1"),
        (http.patch(camera, json={"targets": ["other"]}), 400, "no examples"),
        (taught.draw({"a": [(900, 900), (990, 900)]}), 400, "outside"),
        (taught.draw({"a": [(9, 9)]}), 400, "two points"),
        (taught.draw(size=(0, 5)), 400, "width and height"),
        (http.post(f"{camera}/examples", json=examples | {"still": str(photo)}), 400, "no longer"),
        (http.post(f"{camera}/examples", json=examples | {"target": "a\n"}), 400, "printable"),
    ]:
        assert (reply.status_code, cause in reply.json()["detail"]) == (status, True), reply.text
    assert (tmp_path / "setup.yaml").read_bytes() == saved


def test_hosts_origins_and_sizes_are_checked(serve, video, monkeypatch):
    served = serve(video)
    monkeypatch.setattr(guard, "MOST_UPLOAD_BYTES", 100)

    def status(**headers):
        return served.http.post("/api/cameras/belt/reset", headers=headers).status_code

    assert status(Origin=served.url.rstrip("/")) == status(Host="localhost:1") == 204
    assert status(Host="other.example") == status(Host="192.0.2.1") == status(Host="[") == 400
    assert status(Origin="http://other.example") == status(Origin="null") == 403
    assert served.http.post("/api/stills", content=b"x" * 101).status_code == 413
    assert served.http.post("/api/stills", content=iter([b"x"])).status_code == 411


def test_a_token_guards_all_but_the_page_and_its_health(serve, video):
    get = serve(video, token=TOKEN).http.get
    private = ["/api/cameras", "/api/cameras/belt/view", "/metrics", "/openapi.json"]
    for path in [*private, "/", "/static/app.js", "/healthz"]:
        refused = get(path, headers={"Authorization": "Bearer wrong"}).status_code
        assert (get(path).status_code, refused) == (200, 401 if path in private else 200)
    assert get("/api/cameras", headers={"Host": "192.0.2.1:8080"}).status_code == 200
    assert get("/api/cameras", headers={"Host": "other.example"}).status_code == 400


@pytest.mark.parametrize(("token", "cause"), [(None, "needs a token"), ("short", "16 or more")])
def test_listening_beyond_loopback_needs_a_good_token(token, cause, monkeypatch):
    monkeypatch.delattr(socket, "create_server")
    with pytest.raises(InputError, match=cause):
        server.listen("0.0.0.0", 0, token)


def test_files_in_use_edited_or_too_new_are_left_alone(serve, video, tmp_path):
    served, config = serve(video), tmp_path / "setup.yaml"
    with pytest.raises(InputError, match="another server"):
        serve(video)
    config.write_text(edited := config.read_text() + "# mine\n")
    assert "has been edited" in served.draw(GATE).json()["detail"]
    served.close()
    with closing(sqlite3.connect(f"{config}.totals")) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(InputError, match="upgrade"):
        serve()
    assert config.read_text() == edited


@needs_mosquitto
def test_mqtt_gets_the_same_figures(serve, video, photo, belt, tmp_path):
    with Mosquitto(tmp_path) as broker:
        heard, served = broker.listen(), serve(video, mqtt=broker.url)
        served.draw(GATE)
        served.teach(photo, belt.examples())
        camera = served.ended()
        wait_until(lambda: figures(heard.on("belt/counts")[-1]) == figures(camera))
        served.http.patch("/api/cameras/belt", json={"targets": []})
        wait_until(lambda: heard.on("belt/counts")[-1]["total"] == 0)
        assert len(heard.on("belt/crossings/gate")) == camera["lines"]["gate"]["forward"] > 0
        served.close()
