"""A few bytes at the end of a file, which say that cac-edge wrote it and as what.

Editors and FFmpeg copy metadata into what they save, but not these bytes. A user's edit of one of
our pictures or videos therefore counts as the user's own file.
"""

import os
import zlib
from enum import Enum
from pathlib import Path

TAIL_BYTES = 64
PNG_END_BYTES = 12  # The IEND chunk. FFmpeg takes whatever follows it for another picture.


class Signature(Enum):
    """The values are stored in users' files, so they never change."""

    PICTURE = "annotated picture"
    VIDEO = "annotated video"
    LIVE_VIDEO = "live video"
    SURVEY = "survey"
    LIVE_SURVEY = "live survey"
    DEMO_CLIP = "demo clip"
    PLOT = "plot"
    GRAPH = "ONNX graph"

    def sign(self, path: Path) -> None:
        suffix = path.suffix.lower()
        with path.open("r+b") as file:
            place = file.seek(-PNG_END_BYTES if suffix == ".png" else 0, os.SEEK_END)
            end = file.read()
            file.seek(place)
            file.write(_skippable(self._text, suffix) + end)

    def is_on(self, path: Path) -> bool:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - TAIL_BYTES, 0))
            return self._text in file.read()

    @property
    def _text(self) -> bytes:
        return f"[cac-edge {self.value}]".encode()


def _skippable(text: bytes, suffix: str) -> bytes:
    """The text in a form that readers of this format pass over."""
    match suffix:
        case ".mp4" | ".mov":
            return (8 + len(text)).to_bytes(4, "big") + b"free" + text
        case ".mkv":
            return bytes([0xEC, 0x80 | len(text)]) + text  # A Void element.
        case ".png":
            chunk = b"caCE" + text  # The letters' cases mean: optional, private, not to be copied.
            return len(text).to_bytes(4, "big") + chunk + zlib.crc32(chunk).to_bytes(4, "big")
        case ".onnx":
            return bytes([0x32, len(text)]) + text  # The model's doc_string.
        case ".svg":
            return b"<!-- " + text + b" -->\n"
        case ".pdf":
            return b"% " + text + b"\n"
        case _:
            return text  # A picture's reader stops where the picture ends.
