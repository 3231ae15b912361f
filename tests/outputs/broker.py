"""Debian's mosquitto on loopback, and a subscriber that keeps what it hears."""

import getpass
import json
import os
import shutil
import signal
import socket
import subprocess
import threading

from paho.mqtt.client import CallbackAPIVersion, Client

from tests.live import _needs, free_port, wait_until

MOSQUITTO = shutil.which("mosquitto", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
needs_mosquitto = _needs(MOSQUITTO, "mosquitto")


class Mosquitto:
    """`port` is open to all. `guarded_port` has the `guard` settings, for logins and TLS."""

    def __init__(self, folder, guard=""):
        assert MOSQUITTO, "mosquitto is not installed"
        self.port, self.guarded_port = free_port(), free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}/site"
        self._settings = folder / "mosquitto.conf"
        self._settings.write_text(
            f"user {getpass.getuser()}\nper_listener_settings true\nlog_dest none\n"
            f"listener {self.guarded_port} 127.0.0.1\n{guard}\n"
            f"listener {self.port} 127.0.0.1\nallow_anonymous true\n"
        )
        self._clients = []

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        self._process = subprocess.Popen([MOSQUITTO, "-c", self._settings])
        wait_until(self._listens)

    def kill(self):
        for client in self._clients:
            client.disconnect()
        self._process.kill()
        self._process.wait()

    def stall(self):
        self._process.send_signal(signal.SIGSTOP)

    def resume(self):
        self._process.send_signal(signal.SIGCONT)

    def listen(self):
        heard, subscribed = Heard(), threading.Event()
        client = Client(CallbackAPIVersion.VERSION2)
        client.on_message = lambda _client, _data, message: heard.append(message)
        client.on_subscribe = lambda *_: subscribed.set()
        client.connect("127.0.0.1", self.port)
        client.subscribe("#")
        client.loop_start()
        self._clients.append(client)
        wait_until(subscribed.is_set)
        return heard

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class Heard(list):
    def on(self, topic):
        return [json.loads(each.payload) for each in self if each.topic == f"site/{topic}"]

    def latest(self, topic):
        return [{}, *self.on(topic)][-1]

    @property
    def status(self):
        words = [each.payload.decode() for each in self if each.topic.endswith("/status")]
        return words[-1] if words else None
