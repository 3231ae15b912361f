"""The thread that keeps a connection to a broker, so that counting never waits for one."""

import logging
import secrets
import ssl
import threading
from collections import deque
from collections.abc import Callable
from time import monotonic
from typing import Any, NamedTuple

from cac_edge.errors import import_extra
from cac_edge.outputs.mqtt_address import Broker

log = logging.getLogger(__name__)

KEEPALIVE_SECONDS = 10  # A broker that says nothing for this long counts as gone.
FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 0.25, 8.0
CLOSE_SECONDS = 3.0
POLL_SECONDS = 0.05
IN_FLIGHT = 20
AT_LEAST_ONCE = 1
LOGIN_REFUSALS = ("Not authorized", "Bad user name or password")


class Message(NamedTuple):
    topic: str
    payload: str
    retain: bool


class _Refused(OSError):
    """Waiting will not mend this; a setting has to change."""


class Link:
    """Sends what `collect(everything)` returns; `everything` is asked of each new connection.

    Nothing more is collected until that has been acknowledged, and each connection gets a new paho
    client, whose own queue would grow through an outage and replay stale counts after it.
    """

    def __init__(self, broker: Broker, collect: Callable[[bool], list[Message]]) -> None:
        self._paho = import_extra("paho.mqtt.client", "mqtt")
        self._broker, self._collect = broker, collect
        self._name = f"cacedge{secrets.token_hex(8)}"  # 23 characters: any broker must take it.
        self._unacknowledged = deque[Message]()
        self._closing = threading.Event()
        self._delivered = False
        self._pause = FIRST_RETRY_SECONDS
        self.connected = self.refused = False
        self.problem: str | None = None
        self._thread = threading.Thread(target=self._run, name="cac-edge-mqtt", daemon=True)
        self._thread.start()

    def close(self) -> None:
        if self._closing.is_set():
            return
        self._closing.set()
        self._thread.join(CLOSE_SECONDS)
        if not self._delivered:
            log.warning("the last counts did not reach %s", self._broker)

    def _run(self) -> None:
        while not self._delivered:
            last_try = self._closing.is_set()
            try:
                self._session()
            except ssl.SSLCertVerificationError as error:
                remedy = "name its authority's file in SSL_CERT_FILE"
                self._report(
                    f"has an untrusted certificate ({error.verify_message}); {remedy}", True
                )
            except _Refused as error:
                self._report(str(error), True)
            except OSError as error:
                self._report(f"cannot be reached ({error.strerror or error})", False)
            if last_try:
                return
            self._closing.wait(self._pause)
            self._pause = min(2 * self._pause, LAST_RETRY_SECONDS)

    def _report(self, trouble: str, refused: bool) -> None:
        problem = f"{self._broker} {trouble}"
        if problem != self.problem:
            level = logging.ERROR if refused else logging.WARNING
            log.log(level, "%s; counting goes on, and so do attempts to connect", problem)
        self.problem, self.refused = problem, refused

    def _session(self) -> None:
        client = self._client()
        try:
            self._connect(client)
            if self.problem:
                log.info("%s is back", self._broker)
            self.connected, self.refused, self.problem = True, False, None
            self._serve(client)
            self._send(client, deque([self._status("offline")]))
            self._delivered = True
            client.disconnect()
        finally:
            self.connected = False
            if connection := client.socket():
                connection.close()

    def _client(self) -> Any:
        client = self._paho.Client(self._paho.CallbackAPIVersion.VERSION2, self._name)
        if self._broker.user is not None:
            client.username_pw_set(self._broker.user, self._broker.password)
        if self._broker.secure:
            client.tls_set_context(ssl.create_default_context())
        client.will_set(**self._status("offline")._asdict(), qos=AT_LEAST_ONCE)
        return client

    def _connect(self, client: Any) -> None:
        answers: list[Any] = []
        client.on_connect = lambda _client, _data, _flags, reason, _more: answers.append(reason)
        client.connect(self._broker.host, self._broker.port, KEEPALIVE_SECONDS)
        self._wait(client, lambda: bool(answers))
        if str(answers[0]) in LOGIN_REFUSALS:
            raise _Refused("refused the login; check the user and password in the URL")
        if answers[0].is_failure:
            raise OSError(f"it answered: {answers[0]}")

    def _serve(self, client: Any) -> None:
        everything, announce_at = True, 0.0
        while True:
            # Again and again, since the will of a run that lost power may arrive after our start.
            if monotonic() >= announce_at:
                self._send(client, deque([self._status("online")]))
                announce_at = monotonic() + KEEPALIVE_SECONDS
            self._send(client, self._unacknowledged)
            closing = self._closing.is_set()
            self._unacknowledged += self._collect(everything or closing)
            self._send(client, self._unacknowledged)
            everything, self._pause = False, FIRST_RETRY_SECONDS
            if closing:
                return
            if client.loop(POLL_SECONDS):
                raise OSError("the connection was lost")

    def _send(self, client: Any, messages: deque[Message]) -> None:
        """Takes each message off `messages` once the broker has it."""
        receipts = deque[Any]()
        while messages:
            while len(receipts) < min(len(messages), IN_FLIGHT):
                receipt = client.publish(**messages[len(receipts)]._asdict(), qos=AT_LEAST_ONCE)
                if receipt.rc:
                    raise OSError("the connection was lost")
                receipts.append(receipt)
            self._wait(client, receipts.popleft().is_published)
            messages.popleft()

    def _wait(self, client: Any, done: Callable[[], bool]) -> None:
        deadline = monotonic() + KEEPALIVE_SECONDS
        while not done():
            if client.loop(POLL_SECONDS) and not done():
                raise OSError("the connection was lost")
            if monotonic() > deadline:
                raise OSError("it does not answer")

    def _status(self, word: str) -> Message:
        return Message(self._broker.topic("status"), word, retain=True)
