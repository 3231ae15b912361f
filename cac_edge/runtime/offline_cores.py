"""Lets ONNX Runtime before 1.27 start on an Arm board that has cores switched off.

As its library loads, it sizes a table by the cores that are online, and fills it by the numbers
of those that are present. From 1.21 that aborts the process, and earlier it corrupts the heap.
A Jetson's lower power modes switch cores off, and its Python 3.10 can have nothing after 1.23.

So such a board loads a copy of the library, in memory, that differs in one path: in place of the
kernel's list of present cores it reads a list of online ones. No installed file changes.
"""

import ctypes
import os
import re
import sys
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import spec_from_file_location
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from cac_edge.errors import BackendError
from cac_edge.runtime import processor

LIBRARY = "onnxruntime.capi.onnxruntime_pybind11_state"
FIRST_SOUND_VERSION = (1, 27)
PRESENT = b"/sys/devices/system/cpu/present\0"


def protect_onnxruntime() -> None:
    """Covers every later import of ONNX Runtime, also an application's own."""
    if processor.is_arm() and processor.offline_cores():
        sys.meta_path.insert(0, _Finder())


class _Finder:
    """Answers Python's search for ONNX Runtime's library with the mended copy."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        installed = PathFinder.find_spec(name, path) if name == LIBRARY else None
        if not (installed and installed.origin):
            return None
        version = sys.modules["onnxruntime"].__version__  # Set before it imports its library.
        if tuple(map(int, version.split(".")[:2])) >= FIRST_SOUND_VERSION:
            return None
        library = Path(installed.origin)
        try:
            return spec_from_file_location(name, Path(_mended_folder(library).name, library.name))
        except (OSError, ValueError) as error:
            raise BackendError(
                f"ONNX Runtime {version} would crash, because CPU cores "
                f"{processor.offline_cores()} are switched off ({error}); switch them on, on a "
                "Jetson by choosing a higher power mode with `sudo nvpmodel -m`, or use ONNX "
                "Runtime 1.27 or newer, which needs Python 3.11"
            ) from error


@cache  # Keeps the folder until the process ends.
def _mended_folder(library: Path) -> "TemporaryDirectory[str]":
    """Links to the mended library and to its neighbours, which it looks for beside itself."""
    # Only an unbroken run from core 0 fits the table. Cores after a gap still do their work.
    first_run = re.match(r"0(-\d+)?", processor.online_cores())
    if not first_run:
        raise ValueError("core 0 is among them")
    code = library.read_bytes()
    if PRESENT not in code:
        raise ValueError("this build cannot be told to ignore them")
    cores = _memory_file(f"{first_run[0]}\n".encode()).encode() + b"\0"
    # The old path's end must stay: the linker also uses it as the library's string "present".
    mended = _memory_file(code.replace(PRESENT, cores + PRESENT[len(cores) :]))
    folder = TemporaryDirectory(prefix="cac-edge-")
    for file in library.parent.iterdir():
        Path(folder.name, file.name).symlink_to(mended if file == library else file)
    return folder


def _memory_file(content: bytes) -> str:
    """The path of a file that lasts as long as this process, and that a `noexec` mount allows."""
    descriptor = ctypes.CDLL(None).memfd_create(b"cac-edge", 0)  # Conda's `os` lacks it.
    os.set_inheritable(descriptor, False)
    with open(descriptor, "wb", closefd=False) as file:
        file.write(content)
    return f"/proc/self/fd/{descriptor}"
