"""Listening."""

import ipaddress
import socket

import uvicorn
from fastapi import FastAPI

from cac_edge.errors import InputError

LEAST_TOKEN_LENGTH = 16


def listen(host: str, port: int, token: str | None) -> socket.socket:
    if token and not (len(token) >= LEAST_TOKEN_LENGTH and all("!" <= c <= "~" for c in token)):
        raise InputError(
            f"the token needs {LEAST_TOKEN_LENGTH} or more ASCII characters, no spaces"
        )
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if not (token or ipaddress.ip_address(address[0]).is_loopback):
            raise InputError(
                f"anyone who can reach {host} could watch and change the counts, so it needs a "
                "token: export CAC_EDGE_TOKEN=$(openssl rand -hex 16)"
            )
        listener = socket.create_server(address[:2], family=family)
        # Its connections inherit this. Without it, small answers are held back for 40 ms.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listener
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"cannot listen on {host}, port {port}: {cause}") from error


def page_address(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = socket.gethostname() if ipaddress.ip_address(host).is_unspecified else host
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


def make_server(app: FastAPI) -> uvicorn.Server:
    return uvicorn.Server(
        uvicorn.Config(
            app, log_level="error", ws="none", lifespan="off", timeout_graceful_shutdown=1
        )
    )
