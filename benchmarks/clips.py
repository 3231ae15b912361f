"""Crossings and totals on clips with labelled tracks, and how steady the count is."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
import typer
from flights import as_result

from cac_edge import Counter, Line, Stream, Tally, Tick
from cac_edge.media.sources import first_frame, open_source

# Model-labelled, on the first frame.
PEOPLE = [(500, 157, 530, 233), (253, 219, 283, 308), (639, 240, 685, 322)]
CARS = [(399, 203, 422, 249), (79, 254, 132, 274), (507, 241, 530, 285)]
EGGS = [(132, 88, 164, 113), (146, 173, 183, 201), (113, 271, 150, 302)]
FISH = [(299, 108, 338, 128), (137, 136, 180, 149), (473, 207, 486, 248)]
FISH_SIDE = 24.0
NOISE_LEVELS, NOISY_FRAMES = 4, 250


def three_lines(width: int, height: int) -> list[Line]:
    return [
        Line("upright", (width / 2, 0), (width / 2, height)),
        Line("level", (0, height / 2), (width, height / 2)),
        Line("short", (width * 0.6, height * 0.25), (width * 0.85, height * 0.7)),
    ]


def labelled_crossings(rows: np.ndarray, line: Line) -> tuple[int, int]:
    """Every step of a labelled track through the segment. Rows are frame, identity, x and y."""
    rows = rows[np.lexsort((rows[:, 0], rows[:, 1]))]
    places = (rows[:, 2:4] - line.start) @ [1, 1j] / (np.subtract(line.end, line.start) @ [1, 1j])
    steps = np.flatnonzero((np.diff(rows[:, 1]) == 0) & (np.diff(places.imag >= 0)))
    before, after = places[steps], places[steps + 1]
    along = before.real + (after - before).real * before.imag / (before - after).imag
    forward = after.imag[(along >= 0) & (along <= 1)] >= 0
    return int(forward.sum()), int((~forward).sum())


def compare(
    stream: Callable[..., Stream], video: Path, rows: np.ndarray, boxes: np.ndarray
) -> None:
    """Rows are frame, identity, x, y, width and height."""
    lines = three_lines(*first_frame(video).shape[1::-1])
    tally = Tally(lines)
    for number, frame in enumerate(open_source(video).frames, start=1):
        here = rows[rows[:, 0] == number]
        given = tally.update(frame.image, as_result(here[:, 2:4], here[:, 4:6]), frame.time)
    for found in stream(video, boxes=boxes, lines=lines):  # noqa: B007
        pass
    print(video.parent.name)
    print("  labelled", *(labelled_crossings(rows, line) for line in lines), len({*rows[:, 1]}))
    for name, tick in (("points  ", given), ("model   ", found)):
        print(f"  {name}", *map(tuple, tick.lines.values()), tick.total, flush=True)


def changes(ticks: Iterable[Tick]) -> str:
    steady, raw = (np.diff([(t.count, t.result.count) for t in ticks], axis=0) != 0).mean(axis=0)
    return f"the count changes in {steady:.1%} of frames; each frame's own in {raw:.1%}"


def blinks(ticks: Iterable[Tick]) -> str:
    """A blink is an object that vanishes and comes back, both well inside the frame."""
    shown: dict[str, dict[int, float]] = {"steady": {}, "raw": {}}
    counts = dict.fromkeys(shown, 0)
    for tick in ticks:
        middle = np.array(tick.frame.shape[1::-1]) / 2
        both = {"steady": (tick.steady_ids, tick.steady), "raw": (tick.ids, tick.result)}
        for name, (ids, result) in both.items():
            inner = ids[(abs(result.points - middle) < middle - 30).all(axis=1)].tolist()
            counts[name] += sum(shown[name].get(i, tick.index) < tick.index - 1 for i in inner)
            shown[name] |= dict.fromkeys(ids.tolist(), np.inf) | dict.fromkeys(inner, tick.index)
    return f"{counts['steady']} blinks; {counts['raw']} frame by frame; total {tick.total}"


def main(
    data: Annotated[Path, typer.Argument(help="Holds video/ and eval/.")],
    model: str = "edge",
    backend: str = "auto",
    network_fps: float | None = None,
) -> None:
    stream = partial(Counter(model, backend).stream, network_fps=network_fps)
    videos = data / "video"
    people = np.loadtxt(videos / "pets09-s2l1/gt.txt", delimiter=",")[:, :6]
    people[:, 2:4] += people[:, 4:6] / 2
    compare(stream, videos / "pets09-s2l1/video.avi", people, np.array(PEOPLE))
    fish = np.loadtxt(videos / "zebrafish/points.csv", delimiter=",", skiprows=1)
    fish = np.column_stack([fish, np.full((len(fish), 2), FISH_SIDE)])
    compare(stream, videos / "zebrafish/video.mp4", fish, np.array(FISH))

    junction = videos / "drone-visdrone-0305/video.mp4"
    print(f"{junction.parent.name}: {blinks(stream(junction, boxes=CARS))}")
    rng = np.random.default_rng(0)
    for clip, boxes in (("drone-visdrone-0305", CARS), ("conveyor-eggs", EGGS)):
        still = first_frame(videos / clip / "video.mp4")
        noise = (NOISE_LEVELS * rng.standard_normal(still.shape, "f") for _ in range(NOISY_FRAMES))
        frames = (cv2.add(still, each, dtype=cv2.CV_8U) for each in noise)
        print(f"{clip}, one frame with noise: {changes(stream(frames, boxes=boxes))}")


if __name__ == "__main__":
    typer.run(main)
