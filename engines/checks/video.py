"""A clip with a line across it: decoded, counted and tracked, alone and as many streams at once."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import islice
from pathlib import Path

from cac_edge import Counter, Line
from cac_edge.media.sources import first_frame
from checks.measures import Outcome, verdict

STREAMS, STREAM_FRAMES = 16, 30
# A score at the threshold can start or end a track, so precision moves totals more than counts.
TOLERANCE, LEAST_TOLERANCE = 0.05, 1

Totals = dict[str, int]


def totals_agree(found: Totals, true: Totals) -> bool:
    return found["frames"] == true["frames"] and all(
        abs(found[name] - each) <= max(TOLERANCE * each, LEAST_TOLERANCE)
        for name, each in true.items()
    )


class Video:
    """The first frames of a clip, and what the CPU counts in them."""

    def __init__(
        self, cpu: Counter, path: Path, boxes: list[list[float]], line: Line | None, frames: int
    ) -> None:
        first = first_frame(path)
        height, width = first.shape[:2]
        self._cpu, self._path, self._frames = cpu, path, frames
        self._exemplars = cpu.embed(first, boxes)
        self._line = line or Line("middle", (width / 2, height), (width / 2, 0))
        self.description = f"{path.name}, {width}x{height}"

    @cached_property
    def _expected(self) -> list[Totals]:
        return self._count(self._cpu, self._frames)

    def alone(self, counter: Counter) -> Outcome:
        return self._compare(counter, 1, len(self._expected))

    def together(self, counter: Counter) -> Outcome:
        return self._compare(counter, STREAMS, min(len(self._expected), STREAM_FRAMES))

    def _compare(self, counter: Counter, streams: int, frames: int) -> Outcome:
        true, started = self._expected[frames - 1], time.perf_counter()
        with ThreadPoolExecutor(streams) as pool:
            found = list(pool.map(lambda _: self._count(counter, frames)[-1], range(streams)))
        seconds = time.perf_counter() - started
        wrong = [each for each in found if not totals_agree(each, true)]
        return verdict(not wrong) | {
            "streams": streams,
            "streams_unlike_the_cpu": len(wrong),
            "totals": (wrong or found)[0],
            "cpu_totals": true,
            "frames_a_second": round(streams * frames / seconds, 1),
        }

    def _count(self, counter: Counter, frames: int) -> list[Totals]:
        """The totals after each frame."""
        with counter.stream(self._path, self._exemplars, lines=[self._line], teach=False) as stream:
            return [
                {"frames": tick.index + 1, "total": tick.total}
                | tick.lines[self._line.name]._asdict()
                for tick in islice(stream, frames)
            ]
