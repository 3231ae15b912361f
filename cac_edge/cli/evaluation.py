"""The command that scores a model: eval."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from cac_edge import Counter
from cac_edge.cli.options import (
    BackendOption,
    ClassOption,
    MethodOption,
    ModelOption,
    ObjectSizeOption,
    SetOption,
    ThresholdOption,
)
from cac_edge.cli.terminal import printable, progress_bars
from cac_edge.files import check_outputs, replacing
from cac_edge.media.sources import refuse_media_name

POINT_FIGURES = ("f1", "precision", "recall")
COLUMNS = {
    "MAE": ".1f",
    "NAE": ".3f",
    "F1": ".3f",
    "RMSE": ".1f",
    "precision": ".3f",
    "recall": ".3f",
}


def evaluate(
    data: Annotated[Path, typer.Argument(help="Labelled images, or a folder of such sets.")],
    report: Annotated[
        Path | None, typer.Option("--json", help="Also write the figures of every image here.")
    ] = None,
    set_names: SetOption = None,
    classes: ClassOption = None,
    object_size: ObjectSizeOption = None,
    threshold: ThresholdOption = None,
    method: MethodOption = None,
    model: ModelOption = "edge",
    backend: BackendOption = "auto",
) -> None:
    """Score a model on labelled images: the error of its counts, and how its points match."""
    # These are slow to import, and counting needs none of them.
    from cac_edge.evaluation import SetScore, score_images
    from cac_edge.labels import label_files, pick_sets, read_sets
    from cac_edge.sizing import sized

    sets = read_sets(data, classes or ())
    sets = {name: pick_sets(sets, [name]) for name in set_names or sets}
    if report:
        refuse_media_name(report)
        check_outputs([report], [*label_files(data), Path(model)])
    images = {}
    with Counter(model, backend) as counter, progress_bars() as bars:
        for name, labelled in sets.items():
            labelled = sized(labelled, object_size) if counter.finds_points else labelled
            scoring = score_images(counter, labelled, threshold, method)
            images[name] = list(bars.track(scoring, len(labelled), description=printable(name)))
    scores = {name: SetScore.of(each) for name, each in images.items()}
    unknown = {} if counter.finds_points else dict.fromkeys(POINT_FIGURES)
    figures = {name: asdict(score) | unknown for name, score in scores.items()}
    mean = asdict(SetScore.mean(list(scores.values()))) | unknown

    width = max(len(name) for name in [*sets, "mean"])
    columns = [heading for heading in COLUMNS if heading.lower() not in unknown]
    print(f"{'set':{width}}  images", *(f"{heading:>6}" for heading in columns), sep="  ")
    for name, row in [*figures.items(), ("mean", mean)]:
        cells = (f"{row[h.lower()]:{max(len(h), 6)}{COLUMNS[h]}}" for h in columns)
        print(f"{printable(name):{width}}  {row['images']:6}", *cells, sep="  ")
    if report:
        details = {name: figures[name] | {"counts": [*map(asdict, images[name])]} for name in sets}
        with replacing(report) as draft:
            draft.write_text(json.dumps({"mean": mean, "sets": details}, indent=1))
