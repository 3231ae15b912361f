"""Long runs on a generated belt: one that stops on the line, and the memory of one that runs on."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import typer

from cac_edge import Counter, Line
from cac_edge.demo import SPEED_PX, Belt

WIDTH, HEIGHT = 384, 270
STOPPED_FRAMES, SHAKE_PX, NOISE_LEVELS = 10_000, 4, 4
WARM_UP_FRAMES, LONG_FRAMES = 5_000, 100_000


def stopping(belt: Belt, run_in: int) -> Iterator[np.ndarray]:
    rng = np.random.default_rng(0)
    yield from (belt[index].image for index in range(run_in + 1))
    noises = rng.normal(0, NOISE_LEVELS, (31, HEIGHT, WIDTH, 1)).astype(np.int16)
    for index in range(STOPPED_FRAMES):
        shaken = np.roll(belt[run_in].image, rng.integers(-SHAKE_PX, SHAKE_PX + 1, 2), (0, 1))
        yield (shaken + noises[index % len(noises)]).clip(0, 255).astype(np.uint8)


def endless() -> Iterator[np.ndarray]:
    """Belt that never repeats, spliced from stretches."""
    ahead = np.zeros((HEIGHT, 0, 3), np.uint8)
    for seed in range(10**9):
        ahead = np.hstack([ahead, Belt(2040, HEIGHT, frames=1, seed=seed)[0].image])
        while ahead.shape[1] >= WIDTH:
            yield ahead[:, :WIDTH].copy()
            ahead = ahead[:, SPEED_PX:]


def resident_megabytes() -> float:
    return int(Path("/proc/self/status").read_text().split("VmRSS:")[1].split()[0]) / 1024


def main(model: str = "edge") -> None:
    counter, belt, run_in = Counter(model), Belt(WIDTH, HEIGHT), 60
    washers = counter.embed(belt[0].image, belt.examples())
    resting = belt[run_in].washers[:, 0]
    x = float(resting[abs(resting - WIDTH / 2).argmin()])
    lines = [Line("gate", (x, HEIGHT), (x, 0))]
    for tick in counter.stream(stopping(belt, run_in), washers, lines=lines):
        if tick.index in (run_in, run_in + STOPPED_FRAMES):
            print(f"stopping, frame {tick.index}: {tick.lines['gate']}, total {tick.total}")
    frames = islice(endless(), WARM_UP_FRAMES + LONG_FRAMES + 1)
    for tick in counter.stream(frames, washers, lines=lines):
        if tick.index % (LONG_FRAMES // 5) == WARM_UP_FRAMES:
            figures = f"{resident_megabytes():.1f} MB, {tick.lines['gate']}, total {tick.total}"
            print(f"running, frame {tick.index}: {figures}", flush=True)


if __name__ == "__main__":
    typer.run(main)
