"""The model card's figures: each protocol of `cac-edge eval`, then blur, video and mixtures."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count, islice
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
import typer

from cac_edge import Counter, Exemplars
from cac_edge.boxes import centres
from cac_edge.evaluation import (
    ImageScore,
    Protocol,
    SetScore,
    count_matches,
    examples_of,
    score_images,
    score_result,
)
from cac_edge.labels import LabelledImage, read_sets
from cac_edge.media.images import read_image

PROTOCOLS = {
    "three": Protocol(),
    "one": Protocol(examples=1),
    "next": Protocol(reference="next"),
    "half": Protocol(reference_scale=0.5),
    "double": Protocol(reference_scale=2),
    "none": Protocol(examples=0),
    "absent": Protocol(reference="other"),
}
MIXED_SUBJECTS = "fsc147_blurred"  # Its next image shows something else.
PETS_BOXES = [(500, 157, 530, 233), (253, 219, 283, 308), (639, 240, 685, 322)]  # Model-labelled.
BLUR_SIZES = 0.4
MIXTURES = 50


def blurred(counter: Counter, images: list[LabelledImage]) -> Iterator[ImageScore]:
    """Sharp examples, on the image smeared sideways by a part of the objects' size."""
    for image in images:
        frame = read_image(image.path)
        exemplars = examples_of(image, frame)
        smeared = cv2.blur(frame, (int(BLUR_SIZES * exemplars.size) | 1, 1))
        yield score_result(image, counter.count(smeared, exemplars))


def pedestrians(counter: Counter, folder: Path) -> Iterator[ImageScore]:
    rows = np.loadtxt(folder / "gt.txt", delimiter=",")
    for tick in counter.stream(folder / "video.avi", boxes=PETS_BOXES):
        boxes = rows[rows[:, 0] == tick.index + 1, 2:6]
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


def show(title: str, scores: dict[str, SetScore], figures: tuple[str, ...]) -> None:
    if len(scores) > 1:
        scores = scores | {"mean": SetScore.mean(list(scores.values()))}
    print(f"\n{title:16}", *(f"{figure:>7}" for figure in figures))
    for name, score in scores.items():
        values = (getattr(score, figure) for figure in figures)
        print(f"{name:16}", *("      -" if v is None else f"{v:7.3f}" for v in values), flush=True)


def main(
    data: Annotated[Path, typer.Argument(help="Holds eval/, train/ and video/pets09-s2l1/.")],
    model: str = "edge",
    backend: str = "auto",
    only: Annotated[list[str] | None, typer.Option(help="A table's title. Repeat it.")] = None,
) -> None:
    sets, usual = read_sets(data / "eval"), ("mae", "nae", "f1", "iou")
    wanted = only or [*PROTOCOLS, "blur", "video", "mixed"]
    with Counter(model, backend) as counter:
        for title in (title for title in wanted if title in PROTOCOLS):
            scores = {}
            for name, images in sets.items():
                if (title, name) != ("next", MIXED_SUBJECTS):
                    others = [each for each in sets.values() if each is not images]
                    scoring = score_images(counter, images, None, None, PROTOCOLS[title], others)
                    scores[name] = SetScore.of(list(scoring))
            show(title, scores, ("ratio",) if title == "absent" else usual)
        if "blur" in wanted:
            show(
                "blur", {n: SetScore.of(list(blurred(counter, s))) for n, s in sets.items()}, usual
            )
        if "video" in wanted:
            frames = pedestrians(counter, data / "video/pets09-s2l1")
            show("video", {"pets09-s2l1": SetScore.of(list(frames))}, usual)
        if "mixed" in wanted:
            targets = islice(mixtures(counter, data / "train"), 2 * MIXTURES)
            show("mixed", {"two targets": SetScore.of(list(targets))}, usual)


if __name__ == "__main__":
    typer.run(main)
