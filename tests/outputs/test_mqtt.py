import socket
import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cac_edge import InputError, Line, Result, Tick
from cac_edge.demo import Belt
from cac_edge.media.address import Address
from cac_edge.outputs import mqtt as mqtt_module
from cac_edge.outputs import mqtt_link
from cac_edge.outputs.mqtt import Mqtt, MqttSink
from cac_edge.outputs.mqtt_address import Broker, topic_level
from cac_edge.tracking.regions import Crossings
from cac_edge.tracking.tick import Figures
from tests.live import free_port, wait_until
from tests.outputs.broker import Mosquitto, needs_mosquitto

PASSWORD = "hunter2/@:#?é"


def tick(forward=0, backward=0, count=3, line="gate"):
    result = Result.empty({"sheep": count}, None, True)
    figures = {"sheep": Figures(count, 9, {line: Crossings(forward, backward)}, {})}
    frame, regions = np.zeros((1, 1, 3), np.uint8), (Line(line, (0, 0), (9, 9)),)
    return Tick(0, 0, frame, result, result.labels, result, result.labels, figures, True, regions)


def crossings(heard, camera="cam"):
    events = heard.on(f"{camera}/crossings/gate")
    return [(event["direction"], event["forward"], event["backward"]) for event in events]


def everything(heard):
    wait_until(lambda: heard.status == "offline")
    return heard


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path) as broker:
        yield broker


def test_a_url_gives_the_broker_the_login_and_the_prefix():
    plain = Broker.parse("mqtt://localhost")
    assert (plain.port, plain.user, plain.prefix) == (
        1883,
        None,
        f"cac-edge/{socket.gethostname()}",
    )
    full = Broker.parse("MQTTS://me:p@s:s#%2F@[::1]/farm/north%20gate/")
    assert full == Broker(True, "::1", 8883, "farm/north gate", "me", b"p@s:s#/")
    assert "p@s" not in f"{full} {full!r}"


@pytest.mark.parametrize(
    "url",
    [
        "me:hunter2@localhost",
        "http://me:hunter2@localhost",
        "mqtt://me:hunter2",
        "mqtt://me:hunter2@",
        "mqtt://me:hunter2/x@localhost",
        "mqtt://me:hunter2@localhost:99999",
        "mqtt://me:hunter2@a..b",
        "mqtt://localhost?password=hunter2",
        *(f"mqtt://me:hunter2@localhost/{prefix}" for prefix in ("a/#", "+", "$SYS", "%00", "%23")),
    ],
)
def test_a_bad_url_is_refused_without_being_quoted(url):
    with pytest.raises(InputError, match="an MQTT") as refusal:
        Broker.parse(url)
    assert "hunter2" not in "".join(traceback.format_exception(refusal.value))


@given(st.sets(st.text("/+#$%2F é\0\n\udc80~", max_size=3) | st.text()))
def test_each_name_is_one_level_of_its_own(names):
    levels = {topic_level(name) for name in names}
    assert len(levels) == len(names)
    assert all(level and level.isprintable() and not set(level) & set("/+#$") for level in levels)


@needs_mosquitto
def test_counts_are_retained_and_each_crossing_is_an_event(broker):
    heard = broker.listen()
    with Mqtt(broker.url) as mqtt:
        wait_until(lambda: heard.status == "online")
        for ways in [(0, 0), (1, 0), (1, 0), (3, 1)]:
            mqtt.publish("cam", tick(*ways))
    forward = [("forward", number, 0) for number in (1, 2, 3)]
    assert crossings(everything(heard)) == [*forward, ("backward", 3, 1)]
    late = broker.listen()
    wait_until(lambda: len(late) == 2)
    counts = late.latest("cam/counts")
    assert (late.status, counts["version"], counts["count"], counts["total"]) == (
        "offline",
        1,
        3,
        9,
    )
    assert counts["lines"] == {"gate": {"forward": 3, "backward": 1}}


@needs_mosquitto
def test_counts_go_out_at_a_bounded_rate(broker, monkeypatch):
    monkeypatch.setattr(mqtt_module, "COUNTS_SECONDS", 3600)
    heard = broker.listen()
    with Mqtt(broker.url) as mqtt:
        for number in range(4):
            mqtt.publish("cam", tick(number, count=number))
            wait_until(lambda n=number: heard.on("cam/counts") and len(crossings(heard)) == n)
    assert [each["count"] for each in everything(heard).on("cam/counts")] == [0, 3]


@needs_mosquitto
def test_resets_and_restored_totals_are_no_crossings(broker):
    heard = broker.listen()
    with Mqtt(broker.url) as mqtt:
        for forward in (40, 41, 0, 1, None, 500, 501):
            mqtt.forget("cam") if forward is None else mqtt.publish("cam", tick(forward))
    assert [forward for _, forward, _ in crossings(everything(heard))] == [41, 1, 501]


@needs_mosquitto
def test_cameras_with_any_names_publish_at_once(broker):
    names = ["a/b", "a%2Fb", "+", "#", "$SYS", "Kühe 牛", "status", "\udcff\0", "", "x" * 70_000]
    heard = broker.listen()
    with Mqtt(broker.url) as mqtt, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: [mqtt.publish(n, tick(i, line="in/#")) for i in range(21)], names))
    for name in names:
        events = everything(heard).on(f"{topic_level(name)}/crossings/in%2F%23")
        assert [event["forward"] for event in events] == list(range(1, 21))
        assert {(event["camera"], event["line"]) for event in events} == {(name, "in/#")}
    assert heard.on("Kühe 牛/counts")


@needs_mosquitto
def test_a_broker_that_starts_late_or_restarts_gets_the_current_state(broker, caplog):
    broker.kill()
    with Mqtt(broker.url) as mqtt:
        mqtt.publish("cam", tick(7))
        for _ in range(2):
            wait_until(lambda: mqtt.problem)
            broker.start()
            heard = broker.listen()
            wait_until(lambda heard=heard: heard.status == "online" and heard.on("cam/counts"))
            assert heard.latest("cam/counts")["lines"]["gate"]["forward"] == 7
            assert (mqtt.connected, mqtt.problem) == (True, None)
            broker.kill()
    assert "cannot be reached" in caplog.text
    assert "did not reach" in caplog.text


@needs_mosquitto
def test_a_stalled_broker_gets_only_the_newest_events(broker, monkeypatch, caplog):
    monkeypatch.setattr(mqtt_module, "MOST_WAITING", 50)
    monkeypatch.setattr(mqtt_link, "KEEPALIVE_SECONDS", 2)
    heard = broker.listen()
    with Mqtt(broker.url) as mqtt:
        wait_until(lambda: heard.status == "online")
        broker.stall()
        for forward in range(2001):
            mqtt.publish("cam", tick(forward, count=forward))
        wait_until(lambda: mqtt.problem)
        broker.resume()
        wait_until(lambda: heard.latest("cam/counts").get("count") == 2000)
        assert heard.status == "online"
    totals = [forward for _, forward, _ in crossings(heard)]
    assert totals[-50:] == list(range(1951, 2001))
    assert len(set(totals)) <= 100
    assert "being dropped" in caplog.text


@needs_mosquitto
def test_closing_does_not_wait_for_a_stalled_broker(broker, monkeypatch, caplog):
    monkeypatch.setattr(mqtt_link, "CLOSE_SECONDS", 0.1)
    with Mqtt(broker.url) as mqtt:
        wait_until(lambda: mqtt.connected)
        broker.stall()
    assert "did not reach" in caplog.text
    broker.resume()
    wait_until(lambda: not mqtt.connected)


@needs_mosquitto
def test_the_will_tells_of_a_killed_process(broker):
    heard = broker.listen()
    program = f"from cac_edge.outputs.mqtt import Mqtt; Mqtt({broker.url!r}); input()"
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE) as process:
        wait_until(lambda: heard.status == "online")
        process.kill()
    assert everything(heard)


@needs_mosquitto
def test_a_login_is_used_and_a_refused_one_is_reported(tmp_path, run, photo, monkeypatch):
    logins = tmp_path / "logins"
    subprocess.run(["mosquitto_passwd", "-c", "-b", logins, "me", PASSWORD], check=True)
    with Mosquitto(tmp_path, f"password_file {logins}") as broker:
        url = f"mqtt://me:{quote(PASSWORD, safe='')}{{}}@127.0.0.1:{broker.guarded_port}/site"
        status, out, errors = run("count", photo, "--box=9,9,40,40", "--mqtt", url.format("x"))
        assert (status, "photo.png" in out, "refused the login" in errors) == (1, True, True)
        assert "hunter2" not in out + errors
        heard = broker.listen()
        monkeypatch.setenv("CAC_EDGE_MQTT", url.format(""))
        assert run("count", photo, "--box=9,9,40,40")[0] == 0
        assert everything(heard).on("files/counts")
        assert "hunter2" not in run("count", "--help")[1]


@needs_mosquitto
def test_tls_needs_a_trusted_certificate_for_the_right_host(tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*request.split(), *names], check=True, capture_output=True)
    guard = f"allow_anonymous true\ncertfile {certificate}\nkeyfile {key}"

    def problem(host):
        with Mqtt(f"mqtts://{host}:{broker.guarded_port}") as mqtt:
            wait_until(lambda: mqtt.connected or mqtt.problem)
        return mqtt.problem

    with Mosquitto(tmp_path, guard) as broker:
        assert "untrusted certificate" in problem("127.0.0.1")
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert problem("127.0.0.1") is None
        assert "mismatch" in problem("localhost")


@needs_mosquitto
def test_live_sources_get_names_of_their_own_without_secrets(broker):
    heard, sink = broker.listen(), MqttSink(Mqtt(broker.url))
    for channel in (1, 2):
        sink.start(Address("url", f"rtsp://me:hunter2@127.0.0.1/cam?channel={channel}"), 25)
        sink.write(tick(count=channel))
    sink.close()
    names = ["127-0-0-1-cam", "127-0-0-1-cam_2"]
    assert [everything(heard).latest(f"{name}/counts")["count"] for name in names] == [1, 2]
    assert not any(b"hunter2" in message.payload for message in heard)


@needs_mosquitto
def test_count_publishes_what_it_prints(broker, run, tmp_path, washers):
    (tmp_path / "frames").mkdir()
    for index, frame in enumerate(Belt(480, 300, frames=40)):
        cv2.imwrite(str(tmp_path / f"frames/{index}.png"), frame.image)
    washers.save(tmp_path / "w.cac")
    heard = broker.listen()
    options = ["--fps=25", "--exemplars=w.cac", "--line=gate=250,300,250,0", "--mqtt", broker.url]
    status, out, _ = run("count", "frames", *options)
    _, forward, backward = crossings(everything(heard), "files")[-1]
    assert (status, len(crossings(heard, "files"))) == (0, forward + backward)
    assert f"gate {forward} forward, {backward} backward" in out


@needs_mosquitto
def test_every_photo_gets_a_message_even_without_points(broker, run, tmp_path, belt):
    for name in "abc":
        cv2.imwrite(str(tmp_path / f"{name}.png"), belt[0].image[:96, :96])
    heard = broker.listen()
    assert run("count", ".", "--model=gcnet", "--mqtt", broker.url)[0] == 0
    sources = [counts["source"] for counts in everything(heard).on("files/counts")]
    assert list(dict.fromkeys(sources)) == ["a.png", "b.png", "c.png"]


def test_count_goes_on_without_a_broker(run, photo):
    url = f"mqtt://me:hunter2@127.0.0.1:{free_port()}"
    status, out, errors = run("count", photo, "--box=9,9,40,40", "--mqtt", url)
    assert (status, "photo.png" in out, "cannot be reached" in errors) == (0, True, True)
    assert "hunter2" not in errors
