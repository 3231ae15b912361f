"""Hiding the secrets in an address. Where a text can be read two ways, both are hidden."""

import re
from collections.abc import Iterator
from itertools import groupby
from urllib.parse import unquote

MASK = "***"
QUOTED = r""""(?:\\.|[^"\\])*"|'[^']*'"""
_NAME = r"(?:pass|pw|psw|token|key|sig|secret|auth|credential|session|cookie|header|login)[\w.-]*"
_STAGE = re.compile(rf"^\w+://.*|(?:{QUOTED}|(?!\s!\s).)+", re.DOTALL)
# Each is applied to one stage of a pipeline, or to a whole URL. The first group is the secret.
_SECRETS = [
    re.compile(pattern, re.IGNORECASE | re.DOTALL)
    for pattern in (
        # A password may hold any character, so it reaches to the last @.
        r"://(.*:.*|[^/]*)@",
        # The same, after a mistyped or missing scheme.
        r"^(?![^@]*://)(?![a-z]:[\\/])(?:(?:rt|ht)\w+[:;]?[/\\]+)?(.*:.*)@",
        rf"[?&;/_][\w.-]*?(?:{_NAME}|(?<=[?&])p)=([^&]*)",
        rf"\s[\w-]*?{_NAME}\s*=\s*((?:{QUOTED}|(?!\s+[\w-]+=).)+)",
        r"rtmp\w*:/+[^/]+/[^/?]+/([^?]+)",  # The stream key follows the application's name.
    )
]


def redact(text: str) -> str:
    secret = {index for start, end in _spans(text) for index in range(start, end)}
    runs = groupby(enumerate(text), lambda item: item[0] in secret)
    return "".join(MASK if hidden else "".join(c for _, c in run) for hidden, run in runs)


def scrub(message: str, text: str) -> str:
    """Hide the secrets of `text` in another program's message, which may quote any part."""
    secrets = " ".join(text[start:end] for start, end in _spans(text))
    words = set(re.findall(r"[^\W_]+", f"{secrets} {unquote(secrets)}"))
    return re.sub(r"[^\W_]+", lambda word: MASK if word[0] in words else word[0], redact(message))


def _spans(text: str) -> Iterator[tuple[int, int]]:
    for stage in _STAGE.finditer(text):
        for pattern in _SECRETS:
            for found in pattern.finditer(stage[0]):
                yield stage.start() + found.start(1), stage.start() + found.end(1)
