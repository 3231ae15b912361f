"""The commands that count: demo, count and embed."""

import shlex
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from cac_edge import Counter, Exemplars, InputError, Line
from cac_edge.cli.configured import defaults_for, joined
from cac_edge.cli.examples import Marks, joined_by_name
from cac_edge.cli.job import Sink, count_files, count_here
from cac_edge.cli.options import (
    MODELS,
    BackendOption,
    BoxOption,
    MethodOption,
    ModelOption,
    MqttOption,
    NetworkFpsOption,
    NotBoxOption,
    OverwriteOption,
    PointOption,
    TeachOption,
    ThresholdOption,
    check_positive,
    parse_line,
    parse_polygon,
    parse_zone,
)
from cac_edge.cli.terminal import printable
from cac_edge.cluster.driver import on_cluster, only_files
from cac_edge.cluster.job import Job
from cac_edge.decoding import Settings
from cac_edge.demo import Belt
from cac_edge.exemplars import DEFAULT_NAME, FORMAT
from cac_edge.ignoring import IgnoredArea
from cac_edge.media.address import Address, locate
from cac_edge.media.images import list_images
from cac_edge.media.sources import (
    DEFAULT_FPS,
    first_frame,
    is_image,
    is_survey,
    list_sources,
    refuse_media_name,
)
from cac_edge.model_file import Model, default_model
from cac_edge.outputs.annotated import COPY_MARK, PICTURE, VIDEO, Annotator, destinations
from cac_edge.outputs.mqtt import publishing
from cac_edge.outputs.overwriting import Kind, check_destinations
from cac_edge.outputs.records import STANDARD_OUTPUT, Csv, JsonLines
from cac_edge.outputs.signatures import Signature
from cac_edge.outputs.survey import survey_files

EXEMPLAR_FILE = Kind("exemplar file", FORMAT.matches)
DEMO_CLIP = Kind.signed(Signature.DEMO_CLIP)

NameOption = Annotated[str, typer.Option(help="What to call the target of the boxes and points.")]


def count(
    sources: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="SOURCE...",
            help="Images, videos, folders of them, a camera's number, URLs or GStreamer pipelines.",
        ),
    ] = None,
    box: BoxOption = None,
    point: PointOption = None,
    not_box: NotBoxOption = None,
    reference: Annotated[
        str | None,
        typer.Option(
            metavar="IMAGE", help="Where the boxes and points are. Default: the first frame."
        ),
    ] = None,
    name: NameOption = DEFAULT_NAME,
    exemplars: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="A file from `embed`. Files of one name are joined."),
    ] = None,
    line: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=X1,Y1,X2,Y2", help="Count crossings of a line. Repeat it."),
    ] = None,
    zone: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=X,Y,X,Y,...", help="Count inside a polygon. Repeat it."),
    ] = None,
    ignore: Annotated[
        list[str] | None,
        typer.Option(metavar="X,Y,X,Y,...", help="Count nothing inside a polygon. Repeat it."),
    ] = None,
    survey: Annotated[
        Path | None,
        typer.Option(
            metavar="PICTURE",
            help="Join the sources into one total; write their mosaic, and a CSV of its objects.",
        ),
    ] = None,
    config: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="A set-up from `serve`: targets, lines, zones, a source."
        ),
    ] = None,
    camera: Annotated[
        str | None, typer.Option(metavar="NAME", help="Which of the set-up's cameras.")
    ] = None,
    fps: Annotated[
        float | None,
        typer.Option(
            help="Take each folder as the frames of one video, at this rate.",
            callback=check_positive,
        ),
    ] = None,
    network_fps: NetworkFpsOption = None,
    teach: TeachOption = True,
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
    overwrite: OverwriteOption = False,
    mqtt: MqttOption = None,
    ray: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS", help="Spread the files over the Ray cluster at HOST:PORT, or auto."
        ),
    ] = None,
    workers: Annotated[
        int | None,
        typer.Option(min=1, help="The most workers for --ray. Default: one a GPU, or else a core."),
    ] = None,
    threshold: ThresholdOption = None,
    method: MethodOption = None,
    model: Annotated[
        str | None, typer.Option(help=f"{MODELS} Default: edge-large for photos, else edge.")
    ] = None,
    backend: BackendOption = "auto",
) -> None:
    """Count in photos, videos and live streams. With no examples, count whatever repeats."""
    given = defaults_for(config, camera, sources or [])
    marks = Marks.parse(box, point, not_box)
    if ((reference and not not_box) or name != DEFAULT_NAME) and not marks.has_examples:
        raise InputError(
            "--reference and --name go with --box or --point; an exemplar file has its own"
        )
    if not_box and not (marks.has_examples or exemplars or given.exemplars):
        raise InputError("--not-box needs examples too; give --box, --point or --exemplars")
    if jsonl == csv == STANDARD_OUTPUT:
        raise InputError("only one of --jsonl and --csv can go to standard output")
    if ray is None and workers:
        raise InputError("--workers goes with --ray")
    if ray is not None and survey:
        raise InputError("--survey joins the sources one after another, so --ray cannot share it")
    if ray is not None and mqtt:
        raise InputError(
            "--ray cannot go with --mqtt or CAC_EDGE_MQTT: a rerun would repeat every crossing"
        )
    lines, zones = [*map(parse_line, line or [])], [*map(parse_zone, zone or [])]
    ignored = IgnoredArea.of([*map(parse_polygon, ignore or [])])
    files = list_sources(given.sources, skip_mark=COPY_MARK, as_frames=fps is not None)
    spread = only_files(files) if ray is not None else []
    only_photos = all(map(is_image, files))
    model = model or given.model or default_model(only_photos)
    loaded = Model.load(model)
    if lines and only_photos:
        raise InputError("a line needs video; --fps takes a folder as the frames of one")
    lines, zones = joined([] if only_photos else given.lines, lines), joined(given.zones, zones)
    may_be_live = any(isinstance(file, Address) for file in files)
    over_time = bool(zones or survey) or not only_photos
    tables = [Csv(csv, over_time, may_be_live, overwrite)] if csv else []
    logs = [JsonLines(jsonl, over_time, may_be_live, overwrite)] if jsonl else []
    places = destinations(files, save) if save else {}
    outputs = [
        *((each.path, each.kind) for each in (*tables, *logs) if each.path != STANDARD_OUTPUT),
        *((place, PICTURE if is_image(file) else VIDEO) for file, place in places.items()),
        *(survey_files(survey) if survey else []),
    ]
    read = _files_of([*files, *map(locate, [reference] if reference else [])])
    inputs = [*read, *(exemplars or []), Path(model), *given.files]
    check_destinations(outputs, inputs, overwrite, keeps_live=may_be_live)

    targets = joined_by_name([*given.exemplars, *map(Exemplars.load, exemplars or [])])
    if marks.has_examples or marks.negatives:
        frame = first_frame(reference or files[0])
        targets += [marks.examples(frame, name, loaded)] if marks.has_examples else []
        targets = [each.with_negatives(frame, marks.negatives) for each in joined_by_name(targets)]

    annotators = [Annotator(places, overwrite)] if save and ray is None else []
    # CSV goes first, so that nothing else is written if it refuses the first frame's columns.
    sinks: list[Sink] = [*tables, *annotators, *logs]
    summaries = STANDARD_OUTPUT not in (jsonl, csv)
    # With no points to mark, a picture shows the model's map instead.
    heatmap = bool(save) and not loaded.spec.finds_points
    settings = Settings(threshold or given.threshold, method, heatmap, ignored)
    wanted = targets or None
    fps = fps or DEFAULT_FPS
    job = Job(loaded, backend, wanted, settings, fps, lines, zones, given.size, network_fps, teach)
    if ray is not None:
        with on_cluster(ray, job, spread, places, workers) as play:
            complete = count_files(lambda file: nullcontext(play(file)), spread, sinks, summaries)
    else:
        with publishing(mqtt) if mqtt else nullcontext() as publisher:
            sinks += [publisher] if publisher else []
            complete = count_here(job, files, sinks, summaries, survey, overwrite)
    if not complete:
        raise typer.Exit(1)


def _files_of(sources: Iterable[Path | Address]) -> Iterator[Path]:
    """The files that these sources read. A folder here is the frames of one video."""
    for source in sources:
        if isinstance(source, Path):
            yield source
            if source.is_dir():
                yield from (frame for frame in list_images(source) if not is_survey(frame))


def embed(
    image: Annotated[str, typer.Argument(help="An image, or a video for its first frame.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The exemplar file to write.")],
    box: BoxOption = None,
    point: PointOption = None,
    not_box: NotBoxOption = None,
    name: Annotated[
        str | None, typer.Option(help="The target's name. Default: the output's, less its suffix.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(help="What finds the boxes of the points. Default: edge-large.")
    ] = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Save examples of a target, to count with later."""
    refuse_media_name(output)
    model, marks = model or default_model(photos=True), Marks.parse(box, point, not_box)
    inputs = [*_files_of([locate(image)]), Path(model)]
    check_destinations([(output, EXEMPLAR_FILE)], inputs, overwrite)
    frame = first_frame(image)
    exemplars = marks.examples(frame, output.stem if name is None else name, model)
    exemplars = exemplars.with_negatives(frame, marks.negatives)
    exemplars.save(output)
    print(
        printable(f"{output}: {len(exemplars)} of {exemplars.name}, {exemplars.size:.0f} px each")
    )


def demo(
    output: Annotated[Path, typer.Option(help="The folder for the clips.")] = Path("cac-edge-demo"),
    model: ModelOption = "edge",
    backend: BackendOption = "auto",
    overwrite: OverwriteOption = False,
) -> None:
    """Count the washers in a generated clip, and write an annotated video."""
    from cac_edge.outputs.video import VideoWriter  # PyAV is slow to import.

    clip, annotated = output / "belt.mp4", output / f"belt{COPY_MARK}.mp4"
    check_destinations([(clip, DEMO_CLIP), (annotated, VIDEO)], [Path(model)], overwrite)
    belt = Belt()
    with Counter(model, backend) as counter:
        writer = VideoWriter(clip, DEFAULT_FPS, Signature.DEMO_CLIP)
        for index in range(len(belt)):
            writer.write(belt[index].image, index / DEFAULT_FPS)
        writer.close()
        washers = counter.embed(first_frame(clip), belt.examples(), "washers")
        gate = Line("gate", (700, 540), (700, 0))
        open_clip = partial(counter.stream, exemplars=washers, lines=[gate])
        count_files(open_clip, [clip], [Annotator({clip: annotated}, overwrite)], True)
    true = [len(belt[index].washers) for index in range(len(belt))]
    boxes = " ".join(f"--box {','.join(map(str, box))}" for box in belt.examples())
    truth = f"{min(true)} to {max(true)} in view, {belt.passed(0) + true[0]} in total"
    print(f"The truth is {truth} and {belt.passed(gate.start[0])} forward.")
    print(f"Watch {printable(annotated)}, or try:")
    print(f"  cac-edge count {printable(shlex.quote(str(clip)))} {boxes} --csv -")
