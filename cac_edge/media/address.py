"""Names of sources that are not local files."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from cac_edge.errors import InputError
from cac_edge.files import PathLike
from cac_edge.media.redaction import redact

SCHEMES = ("rtsp", "rtsps", "rtmp", "rtmps", "http", "https")
MAX_STEM = 48


@dataclass(frozen=True, repr=False)
class Address:
    """A camera, a URL or a GStreamer pipeline. It prints without its secrets."""

    kind: Literal["camera", "url", "pipeline"]
    text: str
    """What was given, passwords included."""

    def __str__(self) -> str:
        if self.kind == "camera" and self.text.isdecimal():
            return f"camera {self.text}"
        return " ".join(redact(self.text).split())

    def __repr__(self) -> str:
        return f"Address({str(self)!r})"

    @property
    def stem(self) -> str:
        """A short name for files. Two addresses may share it."""
        name = str(self).removeprefix("/dev/")
        name = name.split()[0] if self.kind == "pipeline" else name.split("://")[-1].split("?")[0]
        return "-".join(re.findall(r"[A-Za-z0-9]+", name))[:MAX_STEM].rstrip("-") or self.kind


def locate(source: PathLike | int | Address) -> Path | Address:
    """Tell what a name stands for. A file that exists wins over any other reading."""
    if isinstance(source, Address):
        return source
    if isinstance(source, int):
        if source < 0:
            raise InputError(f"a camera's index must be 0 or more, not {source}")
        return Address("camera", str(source))
    text = os.fspath(source)
    if re.fullmatch(r"/dev/(video\d+|v4l/.+)", text):
        return Address("camera", text)
    if os.path.exists(text):
        return Path(text)
    text = text.strip()
    if isinstance(source, str) and re.fullmatch(r"[0-9]{1,3}", text):
        return Address("camera", text)
    scheme, separator, rest = text.partition("://")
    if separator and scheme.lower() in SCHEMES:
        return Address("url", f"{scheme.lower()}://{rest}")
    if re.search(r"\s!\s", text):
        return Address("pipeline", text)
    if separator or redact(text) != text:
        raise InputError(
            f"cannot read {redact(text)}: there is no such file, and a URL must start with "
            + ", ".join(f"{scheme}://" for scheme in SCHEMES)
        )
    return Path(source)
