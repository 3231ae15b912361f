"""Where MQTT messages go: the broker that a URL names, and names as levels of a topic."""

import hashlib
import socket
from dataclasses import dataclass, field
from urllib.parse import quote, unquote, unquote_to_bytes, urlsplit

from cac_edge.errors import InputError

PORTS = {"mqtt": 1883, "mqtts": 8883}
MOST_CHARACTERS = 1000  # Of a prefix, a login or a level; MQTT allows each string 65,535 bytes.
# No error quotes the URL: in a mistyped one, any part may be the password.
FORM = (
    "an MQTT URL is mqtt://[USER:PASSWORD@]HOST[:PORT][/PREFIX], or mqtts:// for TLS; "
    "write / in a login as %2F, and @ in a prefix as %40"
)


@dataclass(frozen=True)
class Broker:
    """It prints without its login."""

    secure: bool
    host: str
    port: int
    prefix: str
    user: str | None = field(repr=False)
    password: bytes | None = field(repr=False)

    @classmethod
    def parse(cls, url: str) -> "Broker":
        scheme, _, rest = url.strip().partition("://")
        login, _, place = rest.rpartition("@")
        user, colon, password = login.partition(":")
        try:
            parts = urlsplit(f"//{place}")
            host, port, usual_port = parts.hostname or "", parts.port, PORTS[scheme.lower()]
            host.encode("idna")
            url.encode()
        except (KeyError, ValueError):
            raise InputError(FORM) from None
        if not host or port == 0 or "/" in login or "?" in place or len(url) > MOST_CHARACTERS:
            raise InputError(FORM)
        prefix = unquote(parts.path).strip("/") or f"cac-edge/{topic_level(socket.gethostname())}"
        if "#" in place or {"+", "#"} & set(prefix) or prefix[0] == "$" or not prefix.isprintable():
            raise InputError("an MQTT prefix is printable text without + or #, and no $ starts it")
        name, secret = unquote(user), unquote_to_bytes(password)
        secure = scheme.lower() == "mqtts"
        return cls(
            secure,
            host,
            port or usual_port,
            prefix,
            name if login else None,
            secret if colon else None,
        )

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"the MQTT broker at {host}:{self.port}"

    def topic(self, *names: str) -> str:
        return "/".join([self.prefix, *map(topic_level, names)])


def topic_level(name: str) -> str:
    """One level without wildcards, which no other name shares."""
    level = "".join(
        c if c.isprintable() and c not in "%/+#$" else quote(c, safe="", errors="surrogatepass")
        for c in name
    )
    if 0 < len(level) <= MOST_CHARACTERS:
        return level
    return f"%~{hashlib.sha256(level.encode()).hexdigest()}"
