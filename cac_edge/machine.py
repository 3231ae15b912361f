"""The hardware and software that a figure was measured on."""

import platform
from importlib import metadata
from pathlib import Path

import cv2
import numpy as np

import cac_edge
from cac_edge.runtime import processor
from cac_edge.runtime.selection import nvidia_gpu_present


def describe() -> dict[str, str]:
    facts = {
        "cac-edge": cac_edge.__version__,
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.machine()}",
        "processor": processor.fact("model name") or platform.processor(),
        "extensions": " ".join(["VNNI"] * processor.has_vnni() + ["bf16"] * processor.has_bf16()),
        "threads": str(processor.cores()),
        "board": _text("/proc/device-tree/model"),
        "jetson linux": _text("/etc/nv_tegra_release").partition("\n")[0],
        "nvidia driver": "found" if nvidia_gpu_present() else "not found",
        "opencv": cv2.__version__,
        "numpy": np.__version__,
        "av": metadata.version("av"),
    }
    return {name: value for name, value in facts.items() if value}


def _text(path: str) -> str:
    return Path(path).read_text().strip("\0\n") if Path(path).exists() else ""
