"""Which requests are let in."""

import ipaddress
import secrets
import socket
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MOST_UPLOAD_BYTES, MOST_JSON_BYTES = 64 * 2**20, 2**20
UPLOADS = ("/api/count", "/api/stills")
PUBLIC = ("/", "/healthz")  # With the page's own files, which hold nothing of the user's.
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Guard:
    """Another site's page must get nowhere, even through a name that it points at this machine."""

    def __init__(self, app: ASGIApp, token: str | None, hosts: Sequence[str]) -> None:
        self._app, self._token = app, token
        own = [socket.gethostname(), f"{socket.gethostname()}.local"] if token else []
        self._hosts = {name.lower() for name in ("localhost", *own, *hosts)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        app = self._app
        if refusal := self._refusal(scope["path"], Headers(scope=scope)):
            status, reason = refusal
            challenge = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
            app = JSONResponse({"detail": reason}, status, challenge)
        await app(scope, receive, send_with_headers)

    def _refusal(self, path: str, headers: Headers) -> tuple[int, str] | None:
        host = headers.get("host", "")
        if not self._is_ours(host):
            return 400, "this server does not go by that name; start it with --allow-host"
        if headers.get("origin", f"http://{host}") not in (f"http://{host}", f"https://{host}"):
            return 403, "requests from other sites are refused"
        given, wanted = headers.get("authorization", "").encode(), f"Bearer {self._token}".encode()
        public = not self._token or path in PUBLIC or path.startswith("/static/")
        if not (public or secrets.compare_digest(given, wanted)):
            return 401, "send the server's token as `Authorization: Bearer TOKEN`"
        if "transfer-encoding" in headers:
            return 411, "send a Content-Length"
        most = MOST_UPLOAD_BYTES if path in UPLOADS else MOST_JSON_BYTES
        if int(headers.get("content-length", 0)) > most:
            return 413, f"the limit is {most // 2**20} MB"
        return None

    def _is_ours(self, host: str) -> bool:
        with suppress(ValueError):
            name = urlsplit(f"//{host}").hostname or ""
            # Only a name can be pointed here by someone else, so with a token any address will do.
            return (
                name in self._hosts or ipaddress.ip_address(name).is_loopback or bool(self._token)
            )
        return False
