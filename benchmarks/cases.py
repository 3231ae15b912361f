"""Counts of hard real inputs, beside the right ones. The road's crossings are model-labelled."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from result_files import ResultFile

from cac_edge import Counter, Line


def photos(right: dict, boxes: list, slack: Callable, counter: Counter, folder: Path) -> dict:
    """The examples are on the first photo. `slack` gives the allowed error for a right count."""
    exemplars = counter.embed(folder / next(iter(right)), boxes)
    counted = [counter.count(folder / name, exemplars).count for name in right]
    true = np.array([*right.values()])
    passed = (abs(counted - true) <= slack(true)).all()
    return {"right": true.tolist(), "counted": counted, "passed": bool(passed)}


def crossings(
    video: str, reference: str, box: tuple, line: Line, right: list, counter: Counter, folder: Path
) -> dict:
    """Forward and backward, which must both be exact."""
    exemplars = counter.embed(folder / reference, [box])
    for tick in counter.stream(folder / video, exemplars, lines=[line]):
        counted = list(tick.lines[line.name])
    return {"right": right, "counted": counted, "passed": counted == right}


CASES: dict[str, partial[dict]] = {
    "fish-fry": partial(
        photos,
        {"100.jpg": 100, "200.jpg": 200, "300.jpg": 300, "400.jpg": 400, "empty.jpg": 0},
        [(1019, 553, 1064, 584), (1163, 283, 1190, 316), (856, 252, 898, 264)],
        lambda right: 0.1 * right,
    ),
    "colonies-phone-few": partial(
        photos,
        {"22.jpg": 2, "23.jpg": 3, "29.jpg": 6, "32.jpg": 3},
        [(757, 401, 804, 445), (252, 992, 284, 1022)],
        lambda right: 1,
    ),
    "road-perspective": partial(
        crossings,
        *("road.mp4", "f80.jpg", (276, 159, 397, 239)),
        *(Line("gate", (210, 195), (480, 195)), [4, 0]),
    ),
    "bolt-belt": partial(
        crossings,
        *("six-sparse.mp4", "f11.jpg", (205, 20, 243, 250)),
        *(Line("middle", (240, 270), (240, 0)), [6, 0]),
    ),
}


def main(
    cases: Annotated[Path, typer.Argument(help="Holds a folder for each case.")],
    model: Annotated[str | None, typer.Option(help="In place of each case's default.")] = None,
    backend: str = "auto",
    only: Annotated[list[str] | None, typer.Option(help=f"Of {', '.join(CASES)}.")] = None,
    out: Annotated[
        Path | None,
        typer.Option(help="A file in place of results/cases.json; the model's name is added."),
    ] = None,
) -> None:
    for name in only or CASES:
        chosen = model or ("edge-large" if CASES[name].func is photos else "edge")
        with Counter(chosen, backend) as counter:
            figures = CASES[name](counter, cases / name)
            print(f"{name:20}", *(f"{key} {value}" for key, value in figures.items()), flush=True)
            path = out and out.with_stem(f"{out.stem}-{Path(chosen).stem}")
            ResultFile("cases", chosen, counter, path).add("cases", name, figures)


if __name__ == "__main__":
    typer.run(main)
