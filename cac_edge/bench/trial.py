"""One model on one backend and one clip, in a process of its own, so that its start is cold."""

import json
import re
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import reduce
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import numpy as np

from cac_edge import Counter, Error, Exemplars, InputError, Tick, stages
from cac_edge.media.sources import first_frame, open_source

WARM_UP_FRAMES = 20  # Enough for a CUDA graph to be captured.
PERCENTILES = (50, 95, 99)
STATUS = Path("/proc/self/status")


@dataclass(frozen=True)
class Trial:
    model: str
    backend: str
    video: str
    boxes: list[list[float]]
    exemplars: list[str]
    frames: int
    network_fps: float | None

    def run(self) -> dict[str, Any]:
        """The figures, or only an "error"."""
        orders = json.dumps([asdict(self), time.time()])
        # Not `-m`, which would import from the current folder first.
        start = f"import sys; sys.path[:] = {sys.path!r}; import {__name__} as it; it.main()"
        done = subprocess.run(
            [sys.executable, "-c", start], input=orders, capture_output=True, text=True
        )
        if done.returncode:
            cause = done.stderr.strip().rpartition("\n")[2]
            return {"error": cause or f"its process ended with status {done.returncode}"}
        return dict(json.loads(done.stdout.splitlines()[-1]))

    def measure(self, launched: float) -> dict[str, Any]:
        with Counter(self.model, self.backend) as counter:
            targets = self._targets(counter)
            counter.count(first_frame(self.video), targets)
            cold_start = time.time() - launched
            overlapped, _, _ = self._play(counter, targets, in_turn=False)
            memory = peak_memory_mb()
            seconds, last, _ = self._play(counter, targets, in_turn=True)
            with stages.recording() as spent:
                _, _, at_start = self._play(counter, targets, in_turn=True, spent=spent)
        sizes = np.sqrt((last.result.boxes[:, 2:] - last.result.boxes[:, :2]).prod(axis=1))
        return {
            "runs": counter.description,
            "precision": counter.precision,
            "network_fps": self.network_fps if counter.finds_points else None,
            "frames": len(seconds),
            "objects": last.count,
            "object_px": round(float(np.median(sizes))) if len(sizes) else None,
            "latency_ms": {f"p{p}": _ms(np.percentile(seconds, p)) for p in PERCENTILES},
            "fps": round(len(overlapped) / sum(overlapped), 1),
            "stage_ms": {n: _ms((spent[n] - at_start[n]) / len(seconds)) for n in stages.STAGES},
            "cold_start_s": round(cold_start, 2),
            "peak_memory_mb": memory,
        }

    def _targets(self, counter: Counter) -> list[Exemplars] | None:
        if not counter.finds_points:
            return None
        sets = [*map(Exemplars.load, self.exemplars)]
        if self.boxes:
            sets.append(counter.embed(first_frame(self.video), self.boxes))
        if not sets:
            if not (found := counter.discover(first_frame(self.video))):
                raise InputError("nothing repeats in the first frame; give examples with --box")
            return [found]
        named = groupby(sorted(sets, key=lambda each: each.name), lambda each: each.name)
        return [reduce(Exemplars.__add__, same) for _, same in named]

    def _play(
        self,
        counter: Counter,
        targets: list[Exemplars] | None,
        in_turn: bool,
        spent: dict[stages.Stage, float] | None = None,
    ) -> tuple[list[float], Tick, dict[stages.Stage, float]]:
        """The seconds of each frame after the warm-up, the last tick, and `spent` before them."""
        source, moments, at_start = open_source(self.video), [], {}
        source.ahead *= not in_turn
        rate = self.network_fps if counter.finds_points else None
        with closing(counter.stream(source, targets, network_fps=rate, teach=False)) as stream:
            for tick in islice(stream, WARM_UP_FRAMES + self.frames):
                moments.append(time.perf_counter())
                if tick.index == WARM_UP_FRAMES - 1:
                    at_start = dict(spent or {})
        if len(moments) < 2 * WARM_UP_FRAMES and len(moments) < WARM_UP_FRAMES + self.frames:
            raise InputError(f"timing needs a video of {2 * WARM_UP_FRAMES} frames or more")
        return np.diff(moments[WARM_UP_FRAMES - 1 :]).tolist(), tick, at_start


def peak_memory_mb() -> int | None:
    """Of this process, on the host. `getrusage` would count its parent's too."""
    found = re.search(r"VmHWM:\s*(\d+)", STATUS.read_text()) if STATUS.exists() else None
    return round(int(found[1]) * 1024 / 10**6) if found else None


def _ms(seconds: float | np.floating[Any]) -> float:
    return round(1000 * float(seconds), 2)


def main() -> None:
    orders, launched = json.load(sys.stdin)
    try:
        print(json.dumps(Trial(**orders).measure(launched)))
    except Error as error:
        raise SystemExit(" ".join(str(error).split())) from None
