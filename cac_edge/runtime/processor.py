"""What this CPU can do. Only Linux is asked, so elsewhere it seems to have no extensions."""

import platform
import re
from functools import cache
from pathlib import Path

import cv2

CPU_INFO = Path("/proc/cpuinfo")
CORE_LISTS = Path("/sys/devices/system/cpu")
_one_core = False


def cores() -> int:
    """OpenCV's count respects containers' limits and CPU affinity; the runtimes' own may not."""
    return 1 if _one_core else cv2.getNumberOfCPUs()


def use_one_core() -> None:
    """For a process that is one of several, before it makes a counter."""
    global _one_core
    _one_core = True
    cv2.setNumThreads(1)


def is_arm() -> bool:
    return platform.machine().lower() in ("aarch64", "arm64")


def online_cores() -> str:
    """The kernel's list, such as "0-3,6"."""
    return _core_list("online")


def offline_cores() -> str:
    """The kernel's list of cores that are switched off. It is empty if every core present is on."""
    return _core_list("offline") if _core_list("present") != online_cores() else ""


def _core_list(name: str) -> str:
    return (CORE_LISTS / name).read_text().strip() if (CORE_LISTS / name).exists() else ""


def has_vnni() -> bool:
    return bool({"avx512_vnni", "avx_vnni"} & {*fact("flags").split()})


def has_bf16() -> bool:
    return "avx512_bf16" in fact("flags").split()


@cache
def fact(name: str) -> str:
    found = re.search(rf"^{name}\s*: (.*)", CPU_INFO.read_text() if CPU_INFO.exists() else "", re.M)
    return found[1].strip() if found else ""
