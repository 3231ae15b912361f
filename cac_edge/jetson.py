"""Whether this machine is a Jetson, and which JetPack it has."""

import re
from pathlib import Path

RELEASE = Path("/etc/nv_tegra_release")
MEMORY_DEVICE = Path("/dev/nvmap")  # A container may have it and no release file.
FIRST_RELEASES = {7: 38, 6: 36, 5: 34, 4: 0}  # Of Jetson Linux, for each JetPack.


def is_jetson() -> bool:
    return RELEASE.exists() or MEMORY_DEVICE.exists()


def release() -> str:
    """The line that names the release of Jetson Linux. It is empty on any other machine."""
    return RELEASE.read_text().partition("\n")[0] if RELEASE.exists() else ""


def jetpack() -> int | None:
    """JetPack's major version."""
    found = re.match(r"# R(\d+)", release())
    if not found:
        return None
    return next(major for major, first in FIRST_RELEASES.items() if int(found[1]) >= first)
