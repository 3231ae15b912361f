"""Time to resume, and frame age, against mediamtx on loopback.

python -m benchmarks.live
"""

import logging
import random
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from cac_edge.media.sources import open_source
from tests.live import Server, number_of

TRIALS = 5
KEY_SECONDS = 1.0
AGE_SECONDS = 15


def outage(leave: Callable[[], None]) -> float:
    """Long enough for the timeout to pass and the back-off to reach its limit."""
    leave()
    time.sleep(random.uniform(5, 8))
    return time.monotonic()


def kill(server: Server) -> float:
    back = outage(server.kill)
    server.restart()
    return back


def stall(server: Server) -> float:
    back = outage(server.stall)
    server.resume()
    return back


def resize(server: Server) -> float:
    back = time.monotonic()
    server.change_resolution(640, 360)
    return back


def resume_seconds(folder: Path, upset: Callable[[Server], float]) -> float:
    """From the server's return until a frame that was captured after it is in hand."""
    with (
        Server(folder, key_seconds=KEY_SECONDS) as server,
        closing(open_source(server.url)) as source,
    ):
        time.sleep(random.uniform(0, KEY_SECONDS))
        back = upset(server)
        for frame in source.frames:
            resized = upset is not resize or frame.image.shape[1] == 640
            if resized and server.captured(number_of(frame.image)) >= back:
                break
        return time.monotonic() - back


def spin(seconds: float) -> None:
    """Holds the GIL, which the reading thread needs too."""
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        pass


def ages(folder: Path, work: Callable[[float], None], seconds: float) -> list[float]:
    """From when each frame was due at the encoder until the consumer has it."""
    with (
        Server(folder, key_seconds=KEY_SECONDS) as server,
        closing(open_source(server.url)) as source,
    ):
        found = []
        for frame in source.frames:
            found.append(time.monotonic() - server.captured(number_of(frame.image)))
            if frame.time > AGE_SECONDS:
                break
            work(seconds)
        return found


def show(name: str, seconds: list[float]) -> None:
    median, worst = statistics.median(seconds), max(seconds)
    print(f"| {name} | {len(seconds)} | {median:.2f} s | {worst:.2f} s |", flush=True)


def main() -> None:
    logging.disable(logging.WARNING)
    random.seed(0)
    print("| Measure | Samples | Median | Worst |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for upset in (kill, stall, resize):
            times = [resume_seconds(folder, upset) for _ in range(TRIALS)]
            show(f"Resume after {upset.__name__}", times)
        for work, seconds in [(time.sleep, 0.2), (time.sleep, 1), (spin, 0.2)]:
            show(f"Age, {work.__name__} {seconds} s a frame", ages(folder, work, seconds))


if __name__ == "__main__":
    main()
