import subprocess
import sys
import time
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pytest
import scenes

from cac_edge import BackendError, Counter, machine
from cac_edge.runtime.selection import AUTO_CPU
from tests.untaught import untaught  # noqa: F401 (a fixture)

FIGURES = pytest.StashKey[list]()
SETTLE_SECONDS = 0.15  # Runtimes' threads spin for a while after their work.


def pytest_addoption(parser):
    parser.addoption("--media", type=Path, action="append", help="A real photo or video to time.")


def pytest_generate_tests(metafunc):
    if "media" in metafunc.fixturenames:
        files = metafunc.config.getoption("media") or []
        metafunc.parametrize("media", files, ids=lambda path: "/".join(path.parts[-2:]))


def pytest_terminal_summary(terminalreporter, config):
    terminalreporter.section("figures beside their targets")
    terminalreporter.line(", ".join(f"{name} {fact}" for name, fact in machine.describe().items()))
    for line in config.stash.get(FIGURES, []):
        terminalreporter.line(line)


@pytest.fixture
def figure(request):
    """Reports a figure. The benchmark fails if it passes a limit."""

    def figure(value, detail, least=None, most=None):
        met = (least is None or value >= least) and (most is None or value <= most)
        target = f"at least {least}" if least else f"at most {most}" if most else "no target"
        line = f"{request.node.name:62} {value:7.2f}  {target}{'' if met else ', MISSED'}; {detail}"
        request.config.stash.setdefault(FIGURES, []).append(line)
        assert met, line

    return figure


@pytest.fixture
def side_by_side():
    """The median milliseconds of each call. They take turns, so changes of load fall on all."""

    def side_by_side(*calls, turns=6, seconds=0.3):
        times = [[] for _ in calls]
        for call in calls:
            call()
        for _ in range(turns):
            for call, own in zip(calls, times, strict=True):
                time.sleep(SETTLE_SECONDS)
                end = time.perf_counter() + seconds
                while (started := time.perf_counter()) < end:
                    call()
                    own.append(1000 * (time.perf_counter() - started))
        return [float(np.median(each)) for each in times]

    return side_by_side


@pytest.fixture(scope="session")
def counter():
    with Counter() as counter:
        yield counter


@pytest.fixture(scope="session", params=AUTO_CPU)
def backend(request):
    try:
        Counter(backend=request.param).close()
    except BackendError as error:
        pytest.skip(str(error))
    return request.param


@pytest.fixture(scope="session")
def video(tmp_path_factory):
    return cache(lambda *how: scenes.write_video(tmp_path_factory.mktemp("video") / "a.mp4", *how))


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """A folder of JPEGs."""

    @cache
    def photos(size, count=1):
        folder = tmp_path_factory.mktemp("photos")
        for index in range(count):
            cv2.imwrite(str(folder / f"{index}.jpg"), np.roll(scenes.scene(size).frame, index, 1))
        return folder

    return photos


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """The options that give the command line these targets."""

    def saved(*targets):
        folder = tmp_path_factory.mktemp("targets")
        for each in targets:
            each.save(folder / each.name)
        return [f"--exemplars={folder / each.name}" for each in targets]

    return saved


@pytest.fixture(scope="session")
def python():
    def python(*arguments):
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    return python
