"""What this CPU can do. Only Linux is asked, so elsewhere it seems to have no extensions."""

import re
from functools import cache
from pathlib import Path

import cv2

CPU_INFO = Path("/proc/cpuinfo")
_one_core = False


def cores() -> int:
    """OpenCV's count respects containers' limits and CPU affinity; the runtimes' own may not."""
    return 1 if _one_core else cv2.getNumberOfCPUs()


def use_one_core() -> None:
    """For a process that is one of several, before it makes a counter."""
    global _one_core
    _one_core = True
    cv2.setNumThreads(1)


def has_vnni() -> bool:
    return bool({"avx512_vnni", "avx_vnni"} & {*fact("flags").split()})


def has_bf16() -> bool:
    return "avx512_bf16" in fact("flags").split()


@cache
def fact(name: str) -> str:
    found = re.search(rf"^{name}\s*: (.*)", CPU_INFO.read_text() if CPU_INFO.exists() else "", re.M)
    return found[1].strip() if found else ""
