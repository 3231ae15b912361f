"""The runs behind docs/papers.md that take more than one `cac-edge` command."""

import time
from pathlib import Path

import numpy as np
import typer

from cac_edge import Counter, Exemplars
from cac_edge.evaluation import SetScore, score_images, score_result
from cac_edge.labels import pick_sets, read_sets
from cac_edge.training.adaptation import adapt

app = typer.Typer(add_completion=False)
DRAWS = 5


def images_of(folder):
    return pick_sets(read_sets(folder), [])


def show(name, scores):
    for figure in ("mae", "rmse", "nae", "precision", "recall", "f1"):
        values = [getattr(score, figure) for score in scores]
        spread = f" +- {np.std(values):.3f}" if len(values) > 1 else ""
        name += f"  {figure} {np.mean(values):.3f}{spread}"
    print(name, flush=True)


@app.command()
def cells(data: Path, model: str = "gmn", minutes: float = 20, output: Path | None = None):
    """VGG cells: adapt on 32 images, validate on 32, and test with five draws of one exemplar."""
    images, tests = images_of(data / "train"), images_of(data / "test")
    training = images[:32]
    done = adapt(model, "cells", training, images[32:64], minutes)
    if output:
        done.model.save(output)
    print(f"method {done.model.spec.method}, threshold {done.model.spec.threshold}")
    show("validation", [done.after])
    rng, draws = np.random.default_rng(0), []
    with Counter(done.model) as counter:
        for index in rng.choice(len(training), DRAWS, replace=False):
            exemplar = Exemplars.cut(training[index].path, rng.choice(training[index].examples))
            scores = [score_result(test, counter.count(test.path, exemplar)) for test in tests]
            draws.append(SetScore.of(scores))
    show("test", draws)


@app.command()
def cars(data: Path, flight: str, model: str = "edge"):
    """Adapt on the first three images whose names start with FLIGHT, and test on other flights."""
    images = images_of(data)
    own = [image for image in images if image.path.name.startswith(flight)]
    others = [image for image in images if image not in own]
    started = time.monotonic()
    done = adapt(model, "cars", own[:3])
    print(f"{time.monotonic() - started:.0f} s, threshold {done.model.spec.threshold}")
    for name, each in (("before", model), ("after", done.model)):
        with Counter(each) as counter:
            show(f"{len(others)} images {name}", [SetScore.of(list(score_images(counter, others)))])


@app.command()
def cache(videos: list[Path], model: str = "gcnet"):
    """How far a stream's counts are from those with new tokens in every frame."""
    with Counter(model) as counter:
        for video in videos:
            cached, fresh = (
                np.array([tick.count for tick in counter.stream(video, **options)])
                for options in ({}, {"refresh": 0})
            )
            apart = abs(cached - fresh) / np.maximum(fresh, 1)
            print(
                f"{video}: {len(fresh)} frames, mean count {fresh.mean():.0f}, apart by "
                f"{apart.mean():.2%} on average; at most {apart.max():.1%}, "
                f"{abs(cached - fresh).max()} objects"
            )


if __name__ == "__main__":
    app()
