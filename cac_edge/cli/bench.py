"""The command that times this machine: bench."""

import json
import logging
import tempfile
from datetime import date
from itertools import product
from pathlib import Path
from typing import Annotated

import typer

from cac_edge import BackendError, Exemplars, InputError, machine
from cac_edge.boxes import parse_box
from cac_edge.cli.options import BACKENDS, MODELS, BoxOption, NetworkFpsOption, OverwriteOption
from cac_edge.cli.terminal import printable, progress_bars
from cac_edge.errors import import_extra
from cac_edge.files import replacing
from cac_edge.media.images import refuse_url
from cac_edge.media.sources import first_frame, is_image, refuse_media_name
from cac_edge.model_file import Model
from cac_edge.outputs.overwriting import Kind, check_destinations, starts_with
from cac_edge.outputs.records import STANDARD_OUTPUT
from cac_edge.outputs.signatures import Signature
from cac_edge.runtime.selection import AUTO_CPU, AUTO_GPU, nvidia_gpu_present, open_backend

log = logging.getLogger(__name__)

REPORT_VERSION = 1
REPORT = Kind("bench report", starts_with(rb'\{\s+"version": \d+,\s+"date": "[\d-]+",\s+"machine"'))
PLOT = Kind.signed(Signature.PLOT)
USUAL_SIZES, USUAL_OBJECT_PX = ("480p", "1080p"), 48


def bench(
    video: Annotated[
        str | None, typer.Argument(help="A video file of your own. Default: a generated belt.")
    ] = None,
    model: Annotated[list[str] | None, typer.Option(help=f"{MODELS} Repeat it.")] = None,
    backend: Annotated[
        list[str] | None,
        typer.Option(help=f"{BACKENDS} Repeat it. Default: those that auto chooses among."),
    ] = None,
    size: Annotated[
        list[str] | None,
        typer.Option(
            help="Such as 720p, 4K or 640x384. Repeat it. Default: the video's, or 480p and 1080p."
        ),
    ] = None,
    box: BoxOption = None,
    exemplars: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="A file from `embed`. Repeat it.")
    ] = None,
    object_size: Annotated[
        int | None,
        typer.Option(metavar="PIXELS", min=8, help="Of the generated objects. Default: 48."),
    ] = None,
    frames: Annotated[int, typer.Option(min=1, max=100_000, help="How many to time.")] = 100,
    network_fps: NetworkFpsOption = None,
    report: Annotated[
        Path | None, typer.Option("--json", help="Also write the figures here; - for stdout.")
    ] = None,
    plot: Annotated[Path | None, typer.Option(help="Also draw them, as PNG, SVG or PDF.")] = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Time each model on each backend and frame size: latency, frame rate, memory and stages."""
    from cac_edge.bench import clips, trial  # PyAV is slow to import.
    from cac_edge.bench.report import PLOT_SUFFIXES, tables
    from cac_edge.bench.report import plot as draw

    models, files = [*dict.fromkeys(model or ["edge"])], exemplars or []
    sizes = [*dict.fromkeys(map(clips.parse_size, size or ([] if video else USUAL_SIZES)))]
    boxes = [[*map(float, parse_box(text))] for text in box or []]
    _check_video(video, boxes, files, object_size)
    asked = (report, REPORT), (plot, PLOT)
    outputs = [(path, kind) for path, kind in asked if path and path != STANDARD_OUTPUT]
    check_destinations(outputs, [*map(Path, [*models, *filter(None, [video])]), *files], overwrite)
    if report:
        refuse_media_name(report)
    if plot:
        if plot.suffix.lower() not in PLOT_SUFFIXES:
            raise InputError(f"--plot must end in one of: {', '.join(PLOT_SUFFIXES)}")
        import_extra("matplotlib.figure", "plot")
    pairs = [(name, each) for name in models for each in _backends(Model.load(name), backend)]

    rows, length = [], frames + trial.WARM_UP_FRAMES
    with tempfile.TemporaryDirectory(prefix="cac-edge-") as folder, progress_bars() as bars:
        made = []
        for index, each in enumerate(bars.track(sizes or [None], description="making clips")):
            path = Path(folder, f"{index}.mp4")
            if video:
                made.append(clips.own_clip(path, Path(video), each, boxes, length))
            elif each:
                made.append(clips.belt_clip(path, each, object_size or USUAL_OBJECT_PX, length))
        for (name, way), clip in bars.track([*product(pairs, made)], description="timing"):
            row = {"model": printable(name), "backend": way, "size": "{}x{}".format(*clip.size)}
            inputs = str(clip.path), clip.boxes, [*map(str, files)]
            figures = trial.Trial(name, way, *inputs, frames, network_fps).run()
            if "error" in figures:
                log.error("%s: %s", ", ".join(row.values()), figures["error"])
            rows.append(row | figures)

    timed, facts = [row for row in rows if "error" not in row], machine.describe()
    if timed and report != STANDARD_OUTPUT:
        for name, value in facts.items():
            print(f"{name:14}{printable(value)}")
        for runs in dict.fromkeys(row["runs"] for row in timed):
            print(f"{'backend':14}{printable(runs)}")
        print("", *tables(timed), sep="\n")
    content = {"version": REPORT_VERSION, "date": str(date.today()), "machine": facts}
    text = json.dumps(content | {"results": rows}, indent=1)
    if report == STANDARD_OUTPUT:
        print(text)
    elif report and timed:
        with replacing(report) as draft:
            draft.write_text(text + "\n")
    if plot and timed:
        where = facts.get("board") or facts.get("processor") or facts["system"]
        draw(timed, f"cac-edge {facts['cac-edge']} on {where}, {facts['threads']} threads", plot)
    if len(timed) < len(rows):
        raise typer.Exit(1)


def _check_video(
    video: str | None, boxes: list[list[float]], files: list[Path], object_size: int | None
) -> None:
    if video is None:
        if boxes or files:
            raise InputError("--box and --exemplars go with a video of your own")
        return
    if object_size:
        raise InputError("--object-size is for the generated belt; a video's examples set its own")
    try:
        refuse_url(video)
    except InputError:
        raise InputError("bench takes a video file; record a stream first") from None
    if not Path(video).is_file() or is_image(Path(video)):
        raise InputError(f"bench takes a video file, and {video} is not one")
    first = first_frame(Path(video))
    if boxes:
        Exemplars.cut(first, boxes)
    for file in files:
        Exemplars.load(file)


def _backends(model: Model, asked: list[str] | None) -> list[str]:
    """One that was asked for and cannot run is an error, before any time is spent."""
    usable = []
    for name in dict.fromkeys(asked or [*AUTO_GPU * nvidia_gpu_present(), *AUTO_CPU]):
        try:
            open_backend(name, model).close()
            usable.append(name)
        except BackendError as error:
            if asked:
                raise
            log.info("skipping: %s", error)
    return usable
