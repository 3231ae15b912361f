"""A model's accuracy at default settings, printed and stored. docs/labels.md has the measures."""

import json
from collections.abc import Iterator
from dataclasses import asdict, replace
from itertools import count, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from timeit import repeat
from typing import Annotated

import cv2
import numpy as np
import typer
from corrections import corrected
from result_files import ResultFile

from cac_edge import Counter, Exemplars
from cac_edge.boxes import centres
from cac_edge.evaluation import (
    CLOSE,
    ImageScore,
    Protocol,
    SetScore,
    count_matches,
    examples_of,
    references,
    score_result,
)
from cac_edge.labels import LabelledImage, read_sets
from cac_edge.media.images import read_image
from cac_edge.media.sources import open_source

Sets = dict[str, list[LabelledImage]]

PROTOCOLS = {
    "three": Protocol(),
    "next": Protocol(reference="next"),
    "absent": Protocol(reference="other"),
    "none": Protocol(examples=0),
    "corrected": Protocol(),
    "one": Protocol(examples=1),
    "half": Protocol(reference_scale=0.5),
    "double": Protocol(reference_scale=2),
    "blur": Protocol(),
}
MEASURES = (*PROTOCOLS, "video", "mixed", "time")
GROUPS = ("eval", "tuning", "held-out")
SHOWN = ("mae", "nae", "capped", "within10", "zeros", "f1", "iou")
MIXED_SUBJECTS = "fsc147_blurred"  # Its next image shows something else.
SAME_SUBJECT = {"aquarium", "fish_reef"}  # Neither is absent from the other.
FAR_OFF = 0.5  # A count that is off by more should carry a warning.
PETS_BOXES = [(500, 157, 530, 233), (253, 219, 283, 308), (639, 240, 685, 322)]  # Model-labelled.
BLUR_SIZES = 0.4
MIXTURES = 50


def read_group(data: Path, group: str) -> Sets:
    if group == "eval":
        return read_sets(data / "eval")
    folders = sorted(path for path in (data / "eval-more").iterdir() if path.is_dir())
    half = folders[1::2] if group == "held-out" else folders[::2]
    return {name: images for folder in half for name, images in read_sets(folder).items()}


def score_set(
    counter: Counter, measure: str, sets: Sets, name: str, most: int | None
) -> Iterator[tuple[ImageScore, bool]]:
    """Each image's score, and whether its result had a warning."""
    images, protocol = sets[name], PROTOCOLS[measure]
    others = [sets[other] for other in sets if other != name and {name, other} != SAME_SUBJECT]
    pairs = list(zip(images, references(images, protocol.reference, others), strict=True))
    taken = min(most or len(pairs), len(pairs))
    for image, reference in (pairs[place * len(pairs) // taken] for place in range(taken)):
        frame, exemplars = read_image(image.path), None
        if protocol.examples:
            shown = frame if reference is image else read_image(reference.path)
            exemplars = examples_of(reference, shown, protocol)
        if measure == "blur":
            frame = cv2.blur(frame, (int(BLUR_SIZES * exemplars.size) | 1, 1))
        if measure == "corrected":
            result = corrected(counter, frame, exemplars, image.points)
        else:
            result = counter.count(frame, exemplars)
        yield score_result(image, result), bool(result.warnings)


def score_group(counter: Counter, measure: str, sets: Sets, most: int | None) -> dict:
    scores, warned = {}, {"far_off": [], "within10": []}
    for name in (name for name in sets if (measure, name) != ("next", MIXED_SUBJECTS)):
        images = list(score_set(counter, measure, sets, name, most))
        scores[name] = SetScore.of([score for score, _ in images])
        warned["far_off"] += [warning for score, warning in images if score.error > FAR_OFF]
        warned["within10"] += [warning for score, warning in images if score.error <= CLOSE]
        show(name, asdict(scores[name]), measure)
    mean = asdict(SetScore.mean(list(scores.values())))
    show("mean", mean, measure)
    figures = {"mean": mean, "sets": {name: asdict(score) for name, score in scores.items()}}
    warnings = {kind: {"photos": len(each), "warned": sum(each)} for kind, each in warned.items()}
    return {"most_images_per_set": most, **figures, "warnings": warnings}


def warning_rates(group: dict) -> dict[str, float | None]:
    """The share of photos with a warning, with own and next examples pooled."""
    rates = {}
    for kind in ("far_off", "within10"):
        parts = [group[measure]["warnings"][kind] for measure in ("three", "next")]
        photos, warned = (sum(part[key] for part in parts) for key in ("photos", "warned"))
        rates[kind] = warned / photos if photos else None
    return rates


def pedestrians(
    counter: Counter, folder: Path, teach: bool = True, every: int = 1
) -> Iterator[ImageScore]:
    """A score for each frame of PETS, or for one in `every`."""
    rows, source = np.loadtxt(folder / "gt.txt", delimiter=","), open_source(folder / "video.avi")
    frames = (frame.pixels for frame in islice(source.frames, 0, None, every))
    for tick in counter.stream(frames, boxes=PETS_BOXES, fps=source.fps / every, teach=teach):
        boxes = rows[rows[:, 0] == tick.index * every + 1, 2:6]
        matched = count_matches(tick.result.points, boxes[:, :2] + boxes[:, 2:] / 2, 25)
        yield ImageScore(str(tick.index), len(boxes), tick.count, matched, tick.count)


def mixtures(counter: Counter, material: Path) -> Iterator[ImageScore]:
    """A score for each target of scenes with two kinds, from seeds that training never draws."""
    from cac_edge.training.material import Material
    from cac_edge.training.scenes import BUSY, SceneMaker

    style = replace(BUSY, layouts=(0.5, 0.5, 0, 0, 0), second_kind=1, most_strangers=0)
    maker = SceneMaker(Material.find(material), 512, 36, 0, style)
    for seed in count():
        scene = maker.single(np.random.default_rng([0, seed, 2]))
        clear = [scene.boxes[(scene.kinds == kind) & (scene.visible > 0.9)] for kind in (0, 1)]
        if min(map(len, clear)) < 3:
            continue
        targets = [Exemplars.cut(scene.image, b[:3], str(kind)) for kind, b in enumerate(clear)]
        result = counter.count(scene.image, targets)
        for kind, target in enumerate(targets):
            found, true = result.points[result.labels == kind], scene.boxes[scene.kinds == kind]
            matched = count_matches(found, centres(true), target.size / 2)
            yield ImageScore(str(seed), len(true), len(found), matched, len(found))


def time_over_yolo(counter: Counter) -> dict[str, float]:
    """A 1080p photo of 48 px objects with its own examples, against YOLO26n's network alone."""
    import peers
    from scenes import SIZES, scene

    from cac_edge.runtime.onnx_cpu import Session

    with TemporaryDirectory() as folder:
        yolo = Session(peers.export_yolo(Path(folder)).read_bytes())
    given, pixels = scene(SIZES["1080p"], 48), np.zeros((1, 3, *peers.YOLO_SIDES), np.float32)
    # Each photo is new to the counter, so that nothing that it remembers can help.
    photos = [cv2.add(given.reference, (level,) * 4) for level in range(5)]
    ours = min(repeat(lambda: counter.count(photos.pop(), boxes=given.boxes), number=1, repeat=5))
    theirs = min(repeat(lambda: yolo(images=pixels), number=1, repeat=30))
    return {"seconds": ours, "yolo_seconds": theirs, "ratio": ours / theirs}


def columns(measure: str) -> tuple[str, ...]:
    return ("ratio",) if measure == "absent" else SHOWN


def show(name: str, figures: dict, measure: str) -> None:
    values = (figures[column] for column in columns(measure))
    print(f"{name:20}", *(f"{'-':>8}" if v is None else f"{v:8.3f}" for v in values), flush=True)


def main(
    data: Annotated[Path, typer.Argument(help="Holds eval/, eval-more/, train/ and video/.")],
    model: str = "edge",
    backend: str = "auto",
    only: Annotated[list[str] | None, typer.Option(help=f"Of {', '.join(MEASURES)}.")] = None,
    group: Annotated[list[str] | None, typer.Option(help=f"Of {', '.join(GROUPS)}.")] = None,
    most: Annotated[int | None, typer.Option(min=1, help="Images of each set.")] = None,
    out: Annotated[Path | None, typer.Option(help="In place of the file in results/.")] = None,
) -> None:
    wanted = only or MEASURES
    if unknown := ({*wanted} - {*MEASURES}) | ({*(group or ())} - {*GROUPS}):
        raise typer.BadParameter(f"unknown measure or group: {', '.join(sorted(unknown))}")
    with Counter(model, backend) as counter:
        file = ResultFile("accuracy", model, counter, out)
        for name in group or GROUPS:
            sets = read_group(data, name)
            for measure in (measure for measure in wanted if measure in PROTOCOLS):
                print(f"\n{f'{name}: {measure}':20}", *(f"{c:>8}" for c in columns(measure)))
                stored = file.add(name, measure, score_group(counter, measure, sets, most))
                if measure in ("three", "next") and {"three", "next"} <= {*stored}:
                    print("with a warning:", json.dumps(warning_rates(stored)))
                    file.add(name, "warned", warning_rates(stored))
        frames = pedestrians(counter, data / "video/pets09-s2l1")
        targets = islice(mixtures(counter, data / "train"), 2 * MIXTURES)
        others = {
            "video": lambda: asdict(SetScore.of(list(frames))),
            "mixed": lambda: asdict(SetScore.of(list(targets))),
            "time": lambda: time_over_yolo(counter),
        }
        for measure in (measure for measure in wanted if measure in others):
            figures = others[measure]()
            print(f"\n{measure}:", *(f"{k} {v:.3f}" for k, v in figures.items() if v is not None))
            file.add("other", measure, figures)


if __name__ == "__main__":
    typer.run(main)
