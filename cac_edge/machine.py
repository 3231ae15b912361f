"""This machine's hardware and software, and what is amiss in its set-up."""

import platform
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np

import cac_edge
from cac_edge import jetson
from cac_edge.errors import BackendError
from cac_edge.runtime import processor
from cac_edge.runtime.selection import nvidia_gpu_present
from cac_edge.runtime.tensorrt import cuda


def describe() -> dict[str, str]:
    facts = {
        "cac-edge": cac_edge.__version__,
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.machine()}",
        "processor": processor.fact("model name") or platform.processor(),
        "extensions": " ".join(["VNNI"] * processor.has_vnni() + ["bf16"] * processor.has_bf16()),
        "threads": str(processor.cores()),
        "cores off": processor.offline_cores(),
        "board": _text("/proc/device-tree/model"),
        "jetson linux": jetson.release(),
        "nvidia driver": "found" if nvidia_gpu_present() else "not found",
        "opencv": cv2.__version__,
        "numpy": np.__version__,
        "av": metadata.version("av"),
    }
    return {name: value for name, value in facts.items() if value}


def advice() -> Iterator[str]:
    """What to change so that this machine's GPU is used in full."""
    with suppress(BackendError):  # The backends give their own reasons.
        if mismatch := cuda.Device(cuda.import_driver()).bindings_mismatch():
            yield mismatch
    if not (jetpack := jetson.jetpack()):
        return
    if jetpack < 6:
        yield f"JetPack {jetpack} has too old a TensorRT; the GPU needs JetPack 6.1 or newer"
    elif not find_spec("tensorrt"):
        yield (
            "TensorRT comes with JetPack, not from pip; run `sudo apt install nvidia-jetpack`, "
            f"and then `engines/install.sh jetpack{jetpack}` for an environment that sees it"
        )
    if not _gstreamer_has("h264parse"):
        yield (
            "the hardware decoder needs GStreamer's h264parse; run "
            "`sudo apt install gstreamer1.0-tools gstreamer1.0-plugins-bad`"
        )


def _gstreamer_has(element: str) -> bool:
    inspect = shutil.which("gst-inspect-1.0")
    return inspect is not None and subprocess.run([inspect, "--exists", element]).returncode == 0


def _text(path: str) -> str:
    return Path(path).read_text().strip("\0\n") if Path(path).exists() else ""
