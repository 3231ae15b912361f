"""`edge` untaught and taught, beside `edge-large`, on PETS and on flights. Printed and stored."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from time import process_time
from typing import Annotated

import flights
import numpy as np
import typer
from accuracy import pedestrians
from result_files import ResultFile, weights_crc32

from cac_edge import Counter, Tally
from cac_edge.evaluation import SetScore
from cac_edge.model_file import Model


def timed(measure: Callable[[], dict]) -> dict:
    started = process_time()
    return measure() | {"core_seconds": process_time() - started}


def on_pets(small: Counter, large: Counter, folder: Path, every: int) -> dict:
    """The gap between the models is measured on the frames that both have counted."""

    def score(counter: Counter, teach: bool) -> dict:
        step = every if counter is large else 1
        frames = list(pedestrians(counter, folder, teach, step))
        return asdict(SetScore.of(frames)) | {
            "sampled": asdict(SetScore.of(frames[:: every // step]))
        }

    untaught, taught = (timed(partial(score, small, teach)) for teach in (False, True))
    teacher = timed(partial(score, large, False))
    closed = {
        key: (taught[key] - untaught[key]) / gap
        for key in ("mae", "f1")
        if (gap := teacher[key] - untaught["sampled"][key])
    }
    return {"untaught": untaught, "taught": taught, "large": teacher, "gap_closed": closed}


def on_flights(small: Counter, large: Counter, folders: list[Path], large_fps: float) -> dict:
    def score(flight: flights.Flight, counter: Counter, **options: object) -> dict:
        tally = Tally(survey=True)
        ticks = counter.stream(flight.frames, flight.exemplars, tally=tally, **options)
        scores = flights.score(flight, tally, [tick.total for tick in ticks])
        return {key: float(value) for key, value in scores.items()}

    ways = {"untaught": partial(score, counter=small, teach=False)}
    ways["taught"] = partial(score, counter=small)
    if large_fps:
        ways["large"] = partial(score, counter=large, network_fps=large_fps)
    rows: dict[str, dict] = {way: {} for way in ways}
    for flight in (flights.load(folder, harder=False) for folder in folders):
        for way, measure in ways.items():
            rows[way][flight.name] = row = timed(partial(measure, flight))
            show(f"{flight.name}, {way}", row)
    return {
        way: {key: np.mean([r[key] for r in own.values()]) for key in row} | {"flights": own}
        for way, own in rows.items()
    }


def show(name: str, figures: dict) -> None:
    numbers = (f"{key} {value:.3g}" for key, value in figures.items() if isinstance(value, float))
    print(f"{name:32}", *numbers, flush=True)


def main(
    folders: Annotated[
        list[Path] | None, typer.Argument(help="Flights, as for flights.py.")
    ] = None,
    pets: Annotated[Path | None, typer.Option(help="Holds video.avi and gt.txt.")] = None,
    every: Annotated[int, typer.Option(min=1, help="edge-large counts one PETS frame in N.")] = 20,
    large_fps: Annotated[float, typer.Option(help="Its rate on flights; 0 leaves it out.")] = 5,
    backend: str = "auto",
    out: Annotated[Path | None, typer.Option(help="In place of the file in results/.")] = None,
) -> None:
    if not (folders or pets):
        raise typer.BadParameter("give flights, or --pets, or both")
    teacher = Model.load("edge-large")
    with Counter("edge", backend) as small, Counter(teacher, backend) as large:
        file = ResultFile("teaching", "edge", small, out)
        measures = {
            "pets": pets and partial(on_pets, small, large, pets, every),
            "flights": folders and partial(on_flights, small, large, folders, large_fps),
        }
        for name, measure in measures.items():
            if measure:
                figures = measure()
                for way, row in figures.items():
                    show(f"{name}, {way}", row)
                file.add("streams", name, figures | {"teacher_crc32": weights_crc32(teacher)})


if __name__ == "__main__":
    typer.run(main)
