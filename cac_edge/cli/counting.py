"""The commands that count: demo, count and embed."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from cac_edge import Counter, Exemplars, InputError
from cac_edge.cli.job import Sink, count_files
from cac_edge.cli.options import (
    BackendOption,
    BoxOption,
    MethodOption,
    ModelOption,
    ThresholdOption,
    parse_box,
)
from cac_edge.cli.terminal import printable
from cac_edge.demo import Belt
from cac_edge.detection import Settings
from cac_edge.exemplars import DEFAULT_NAME
from cac_edge.files import check_outputs
from cac_edge.media.sources import DEFAULT_FPS, first_frame, list_files, refuse_media_name
from cac_edge.model_file import Model
from cac_edge.outputs.annotated import COPY_MARK, Annotator, destinations
from cac_edge.outputs.records import STANDARD_OUTPUT, Csv, JsonLines

NameOption = Annotated[str, typer.Option(help="What to call the target of the boxes.")]


def count(
    sources: Annotated[
        list[str], typer.Argument(metavar="SOURCE...", help="Images, videos, or folders of them.")
    ],
    box: BoxOption = None,
    reference: Annotated[
        str | None,
        typer.Option(
            metavar="IMAGE", help="Where the boxes are. Default: the first image or frame."
        ),
    ] = None,
    name: NameOption = DEFAULT_NAME,
    exemplars: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="A file from `embed`. Files of one name are joined."),
    ] = None,
    jsonl: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write points as JSON Lines; - for stdout.")
    ] = None,
    csv: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write counts as CSV; - for stdout.")
    ] = None,
    save: Annotated[
        Path | None,
        typer.Option(help="Write an annotated picture or video; a folder for several inputs."),
    ] = None,
    threshold: ThresholdOption = None,
    method: MethodOption = None,
    model: ModelOption = "edge",
    backend: BackendOption = "auto",
) -> None:
    """Count in images, folders and video files. With no examples, count whatever repeats."""
    loaded = Model.load(model)
    if (reference or name != DEFAULT_NAME) and not box:
        raise InputError("--reference and --name go with --box; an exemplar file has its own")
    if jsonl == csv == STANDARD_OUTPUT:
        raise InputError("only one of --jsonl and --csv can go to standard output")
    files = list_files(sources, skip_mark=COPY_MARK)
    places = destinations(files, save) if save else {}
    records = [path for path in (jsonl, csv) if path and path != STANDARD_OUTPUT]
    inputs = [*files, *(exemplars or []), *(Path(p) for p in (reference, model) if p)]
    check_outputs([*records, *places.values()], inputs)

    sets = [Exemplars.load(path) for path in exemplars or []]
    if box:
        boxes = [parse_box(text) for text in box]
        sets.append(Exemplars.cut(first_frame(reference or files[0]), boxes, name))
    targets: dict[str, Exemplars] = {}
    for each in sets:
        targets[each.name] = targets[each.name] + each if each.name in targets else each

    sinks: list[Sink] = [Annotator(places)] if save else []
    sinks += [kind(path) for kind, path in ((JsonLines, jsonl), (Csv, csv)) if path]
    summaries = STANDARD_OUTPUT not in (jsonl, csv)
    # With no points to mark, a picture shows the model's map instead.
    settings = Settings(threshold, method, heatmap=bool(save) and not loaded.spec.finds_points)
    with Counter(loaded, backend) as counter:
        complete = count_files(counter, files, list(targets.values()), settings, sinks, summaries)
    if not complete:
        raise typer.Exit(1)


def embed(
    image: Annotated[str, typer.Argument(help="An image, or a video for its first frame.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The exemplar file to write.")],
    box: BoxOption = None,
    name: Annotated[
        str | None, typer.Option(help="The target's name. Default: the output's, less its suffix.")
    ] = None,
) -> None:
    """Save examples of a target, to count with later."""
    refuse_media_name(output)
    check_outputs([output], [Path(image)])
    boxes = [parse_box(text) for text in box or []]
    exemplars = Exemplars.cut(first_frame(image), boxes, output.stem if name is None else name)
    exemplars.save(output)
    print(
        printable(f"{output}: {len(exemplars)} of {exemplars.name}, {exemplars.size:.0f} px each")
    )


def demo(
    output: Annotated[Path, typer.Option(help="The folder for the clips.")] = Path("cac-edge-demo"),
    model: ModelOption = "edge",
    backend: BackendOption = "auto",
) -> None:
    """Count the washers in a generated clip, and write an annotated video."""
    from cac_edge.outputs.video import VideoWriter  # PyAV is slow to import.

    clip, annotated = output / "belt.mp4", output / f"belt{COPY_MARK}.mp4"
    check_outputs([clip, annotated])
    belt = Belt()
    with Counter(model, backend) as counter:
        writer = VideoWriter(clip, DEFAULT_FPS)
        for index in range(len(belt)):
            writer.write(belt[index].image, index / DEFAULT_FPS)
        writer.close()
        washers = counter.embed(first_frame(clip), belt.examples(), "washers")
        count_files(counter, [clip], [washers], Settings(), [Annotator({clip: annotated})], True)
    true = [len(belt[index].washers) for index in range(len(belt))]
    boxes = " ".join(f"--box {','.join(map(str, box))}" for box in belt.examples())
    print(f"The truth is {min(true)} to {max(true)} in view. Watch {printable(annotated)}, or try:")
    print(f"  cac-edge count {printable(shlex.quote(str(clip)))} {boxes} --csv -")
