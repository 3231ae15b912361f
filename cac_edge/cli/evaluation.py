"""The command that scores a model: eval."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from cac_edge import Counter, InputError
from cac_edge.cli.options import (
    MODELS,
    BackendOption,
    ClassOption,
    MethodOption,
    ObjectSizeOption,
    OverwriteOption,
    SetOption,
    ThresholdOption,
    check_positive,
)
from cac_edge.cli.terminal import printable, progress_bars
from cac_edge.files import replacing
from cac_edge.media.sources import refuse_media_name
from cac_edge.model_file import default_model
from cac_edge.outputs.overwriting import Kind, check_destinations, starts_with

REPORT = Kind("eval report", starts_with(rb'\{\s+"protocol": \{\s+"examples": \d+,\s+"reference"'))
POINT_FIGURES = ("f1", "precision", "recall")
COLUMNS = {
    "MAE": ".1f",
    "NAE": ".3f",
    "capped": ".3f",
    "within10": ".0%",
    "zeros": ".0%",
    "F1": ".3f",
    "RMSE": ".1f",
    "precision": ".3f",
    "recall": ".3f",
    "ratio": ".3f",
    "IoU": ".3f",
}


def evaluate(
    data: Annotated[Path, typer.Argument(help="Labelled images, or a folder of such sets.")],
    report: Annotated[
        Path | None, typer.Option("--json", help="Also write the figures of every image here.")
    ] = None,
    examples: Annotated[
        int, typer.Option(min=0, help="How many examples to give. With 0, count whatever repeats.")
    ] = 3,
    reference: Annotated[
        Literal["own", "next", "other"],
        typer.Option(
            help="Take examples from the image itself, from the set's next image, or from another "
            "set, whose target should then be absent."
        ),
    ] = "own",
    reference_scale: Annotated[
        float, typer.Option(help="Resize the examples' image by this.", callback=check_positive)
    ] = 1,
    set_names: SetOption = None,
    classes: ClassOption = None,
    object_size: ObjectSizeOption = None,
    threshold: ThresholdOption = None,
    method: MethodOption = None,
    model: Annotated[str | None, typer.Option(help=f"{MODELS} Default: edge-large.")] = None,
    backend: BackendOption = "auto",
    overwrite: OverwriteOption = False,
) -> None:
    """Score a model on labelled images: the error of its counts, and how its points match."""
    # These are slow to import, and counting needs none of them.
    from cac_edge.evaluation import Protocol, SetScore, score_images
    from cac_edge.labels import label_files, pick_sets, read_sets
    from cac_edge.sizing import sized

    model = model or default_model(photos=True)
    protocol = Protocol(examples, reference, reference_scale)
    borrows = (reference, reference_scale) != ("own", 1)
    if borrows and not examples:
        raise InputError("--reference and --reference-scale need examples")
    known = read_sets(data, classes or ())
    sets = {name: pick_sets(known, [name]) for name in set_names or known}
    if report:
        refuse_media_name(report)
        check_destinations([(report, REPORT)], [*label_files(data), Path(model)], overwrite)
    images = {}
    with Counter(model, backend) as counter, progress_bars() as bars:
        if borrows and not counter.finds_points:
            raise InputError(f"the model {model} takes no examples, and so no reference")
        for name, labelled in sets.items():
            others = [each for other, each in known.items() if other != name]
            labelled = sized(labelled, object_size) if counter.finds_points else labelled
            scoring = score_images(counter, labelled, threshold, method, protocol, others)
            images[name] = list(bars.track(scoring, len(labelled), description=printable(name)))
    scores = {name: SetScore.of(each) for name, each in images.items()}
    unknown = {} if counter.finds_points else dict.fromkeys(POINT_FIGURES)
    if reference == "other":  # The labels are of something else, so only their number means much.
        unknown = {heading.lower(): None for heading in COLUMNS if heading != "ratio"}
    figures = {name: asdict(score) | unknown for name, score in scores.items()}
    mean = asdict(SetScore.mean(list(scores.values()))) | unknown

    width = max(len(name) for name in [*sets, "mean"])
    columns = [heading for heading in COLUMNS if mean[heading.lower()] is not None]
    print(f"{'set':{width}}  images", *(f"{heading:>6}" for heading in columns), sep="  ")
    for name, row in [*figures.items(), ("mean", mean)]:
        cells = (_cell(row[heading.lower()], heading) for heading in columns)
        print(f"{printable(name):{width}}  {row['images']:6}", *cells, sep="  ")
    if report:
        details = {name: figures[name] | {"counts": [*map(asdict, images[name])]} for name in sets}
        content = {"protocol": asdict(protocol), "mean": mean, "sets": details}
        with replacing(report) as draft:
            draft.write_text(json.dumps(content, indent=1))


def _cell(figure: float | None, heading: str) -> str:
    return ("-" if figure is None else format(figure, COLUMNS[heading])).rjust(max(len(heading), 6))
