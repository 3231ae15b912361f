"""Checking servers' certificates. PyAV's wheels do not know where the trusted ones are kept."""

import base64
import os
import ssl
import urllib.request
from functools import partial
from typing import IO, Any
from urllib.parse import unquote, urlsplit

from cac_edge.media.feed import SILENCE_SECONDS, Lost


def ffmpeg_options() -> dict[str, str]:
    trusted = ssl.get_default_verify_paths().cafile
    return {"tls_verify": str(int(_checks()))} | ({"ca_file": trusted} if trusted else {})


def playlist_arguments(url: str) -> dict[str, Any]:
    """For `av.open`. FFmpeg passes no TLS option on to a playlist's segments, so we fetch them."""
    if not (url.startswith("https:") and urlsplit(url).path.lower().endswith(".m3u8")):
        return {}
    context = ssl.create_default_context()
    if not _checks():
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return {"io_open": partial(_fetch, context), "container_options": {"http_persistent": "0"}}


def _checks() -> bool:
    return os.environ.get("CAC_EDGE_INSECURE_TLS") != "1"


def _fetch(context: ssl.SSLContext, url: str, _flags: int, options: dict[str, str]) -> IO[bytes]:
    parts = urlsplit(url)
    if parts.scheme != "https":
        raise Lost("its playlist names something that is not plain HTTPS")
    login, _, host = parts.netloc.rpartition("@")
    request = urllib.request.Request(parts._replace(netloc=host).geturl())
    if login:
        encoded = base64.b64encode(unquote(login).encode()).decode()
        request.add_unredirected_header("Authorization", f"Basic {encoded}")
    if "end_offset" in options:
        request.add_header("Range", f"bytes={options['offset']}-{int(options['end_offset']) - 1}")
    return urllib.request.urlopen(request, timeout=SILENCE_SECONDS, context=context)
