"""Totals over simulated flights, from the true points and from a model, beside ByteTrack's.

A flight is a folder with flight.mp4 and a truth.json that holds `reference` (a labelled still),
`examples`, `turns_back` and, for each frame, `frame_to_still`.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
import typer
from peers import bytetrack_total

from cac_edge import Counter, Exemplars, Result, Tally
from cac_edge.evaluation import count_matches
from cac_edge.media.images import read_image
from cac_edge.media.sources import open_source
from cac_edge.tracking.motion import project

FPS = 25
TILT_DEGREES, FOCAL_WIDTHS = 25, 1.0
MOVERS, MOVER_FRAMES = 4, 60


@dataclass
class Flight:
    name: str
    frames: list[np.ndarray]
    to_frames: np.ndarray  # From the still.
    places: np.ndarray  # (frames, objects, 2) on the still; NaN where one is not there.
    exemplars: Exemplars
    turns_back: int

    def visible(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        points = project(self.to_frames[index], self.places[index])
        inside = ((points >= 0) & (points < self.frames[0].shape[1::-1])).all(axis=1)
        return inside, points[inside]


def load(folder: Path, harder: bool) -> Flight:
    truth = json.loads((folder / "truth.json").read_text())
    path = Path(truth["reference"])
    points = json.loads((path.parents[1] / "annotations.json").read_text())[path.name]["points"]
    frames = [frame.image for frame in open_source(folder / "flight.mp4").frames]
    to_frames = np.linalg.inv([[*each, [0, 0, 1]] for each in truth["frame_to_still"]])
    still = read_image(path)
    boxes = np.clip(truth["examples"][:3], 0, still.shape[1::-1] * 2)
    places = np.tile(points, (len(frames), 1, 1)).astype(float)
    exemplars = Exemplars.cut(still, boxes)
    flight = Flight(folder.name, frames, to_frames, places, exemplars, truth["turns_back"])
    return tilted_with_movers(flight, still, boxes[0].astype(int)) if harder else flight


def tilted_with_movers(flight: Flight, still: np.ndarray, box: np.ndarray) -> Flight:
    """The same route with the camera tilted, and copies of an example driving through."""
    rng, (height, width) = np.random.default_rng(0), flight.frames[0].shape[:2]
    tilt, centred = np.radians(TILT_DEGREES), [[1, 0, -width / 2], [0, 1, -height / 2], [0, 0, 1]]
    lean = [[1, 0, 0], [0, np.cos(tilt), 0], [0, -np.sin(tilt) / FOCAL_WIDTHS / width, 1]]
    to_frames = np.linalg.inv(centred) @ lean @ centred @ flight.to_frames
    paths = np.full((len(to_frames), MOVERS, 2), np.nan)
    steps = np.arange(-MOVER_FRAMES // 2, MOVER_FRAMES // 2)
    for mover, middle in enumerate(np.linspace(40, len(paths) - 40, MOVERS).astype(int)):
        place = project(np.linalg.inv(to_frames[middle]), np.array([[width / 2, height / 2]]))
        speed = 3 * flight.exemplars.size / FPS * np.exp(2j * np.pi * rng.random())
        paths[middle + steps, mover] = place + steps[:, None] * [speed.real, speed.imag]
    patch = still[box[1] : box[3], box[0] : box[2]]
    oval = np.hypot(*np.meshgrid(*(np.linspace(-1, 1, side) for side in patch.shape[1::-1]))) < 1
    frames = []
    for to_frame, places in zip(to_frames, paths, strict=True):
        ground = still.copy()
        for place in places[np.isfinite(places[:, 0])]:
            move = np.column_stack([np.eye(2), place - np.array(patch.shape[1::-1]) / 2])
            parts = (cv2.warpAffine(p, move, still.shape[1::-1]) for p in (patch, np.uint8(oval)))
            cv2.copyTo(*parts, ground)
        frame = cv2.warpPerspective(ground, to_frame, (width, height), borderValue=cv2.mean(still))
        frames.append(cv2.convertScaleAbs(frame + rng.normal(0, 2, (height, width, 1))))
    places = np.concatenate([flight.places, paths], axis=1)
    return Flight(flight.name, frames, to_frames, places, flight.exemplars, flight.turns_back)


def as_result(points: np.ndarray, sides: np.ndarray | float) -> Result:
    boxes = np.hstack([points - sides / 2, points + sides / 2])
    count = len(points)
    return Result({"object": count}, points, np.ones(count), boxes, np.zeros(count, int))


def true_results(flight: Flight) -> Iterator[Result]:
    return (
        as_result(flight.visible(i)[1], flight.exemplars.size) for i in range(len(flight.frames))
    )


def score(flight: Flight, tally: Tally, totals: list[int]) -> dict[str, float]:
    seen = np.array([flight.visible(index)[0] for index in range(len(totals))])
    true, true_at_turn = (seen[:end].any(axis=0).sum() for end in (None, flight.turns_back + 1))
    last_seen = len(seen) - 1 - seen[::-1].argmax(axis=0)
    places = flight.places[last_seen, np.arange(seen.shape[1])][seen.any(axis=0)]
    survey = tally.survey()
    marks = project(np.linalg.inv(survey.first_frame @ flight.to_frames[0]), survey.objects.points)
    return {
        "true": true,
        "total": totals[-1],
        "error": abs(totals[-1] / true - 1),
        # What the way back adds, beyond objects that only it shows.
        "return": (totals[-1] - totals[flight.turns_back] - (true - true_at_turn)) / true,
        "F1": 2 * count_matches(marks, places, flight.exemplars.size / 2) / (len(marks) + true),
    }


def main(
    flights: list[Path],
    model: Annotated[str, typer.Option(help="A model, or `truth` for the true points.")] = "edge",
    harder: Annotated[bool, typer.Option(help="Tilt the camera, and add moving objects.")] = False,
    bytetrack: bool = True,
    backend: str = "auto",
    network_fps: float | None = None,
) -> None:
    rows = {}
    for folder in flights:
        flight = load(folder, harder)
        tally = Tally(survey=True)
        if model == "truth":
            pairs = enumerate(zip(flight.frames, true_results(flight), strict=True))
            ticks = [tally.update(frame, result, i / FPS) for i, (frame, result) in pairs]
        else:
            settings = {"tally": tally, "network_fps": network_fps}
            ticks = list(
                Counter(model, backend).stream(flight.frames, flight.exemplars, **settings)
            )
        row = rows[flight.name] = score(flight, tally, [tick.total for tick in ticks])
        if bytetrack:
            row["ByteTrack/true"] = bytetrack_total([t.result for t in ticks], FPS) / row["true"]
        print(
            f"{flight.name:28}", *(f"{key} {value:.3g}" for key, value in row.items()), flush=True
        )
    print(f"{'mean':28}", *(f"{k} {np.mean([r[k] for r in rows.values()]):.3g}" for k in row))


if __name__ == "__main__":
    typer.run(main)
