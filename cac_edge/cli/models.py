"""The commands that make models: train, export, adapt and quantise."""

import logging
import os
from pathlib import Path
from typing import Annotated

import typer

from cac_edge.cli.options import (
    ClassOption,
    ObjectSizeOption,
    OverwriteOption,
    SetOption,
    check_positive,
)
from cac_edge.cli.terminal import printable, progress_bars
from cac_edge.errors import OutputError, import_extra
from cac_edge.files import replacing
from cac_edge.media.sources import refuse_media_name
from cac_edge.model_file import FORMAT, GRAPHS, SUFFIX, Model
from cac_edge.outputs.overwriting import Kind, check_destinations
from cac_edge.outputs.signatures import Signature

log = logging.getLogger(__name__)

MODEL = Kind("model file", FORMAT.matches)
GRAPH = Kind.signed(Signature.GRAPH)


def train(
    recipe: Annotated[Path, typer.Argument(help="A TOML recipe, such as training/edge.toml.")],
    data: Annotated[
        Path | None,
        typer.Option(help="The folder to learn from. Default: the recipe's."),
    ] = None,
    run: Annotated[
        Path | None,
        typer.Option(help="The folder for the checkpoint, log and model. Default: runs/NAME."),
    ] = None,
    workers: Annotated[
        int | None, typer.Option(min=0, help="Processes that make scenes. Default: by core count.")
    ] = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Train a model. The same command carries on after an interruption."""
    training = import_extra("cac_edge.training.run", "train")
    settings = training.Recipe.load(recipe)
    folder = run or Path("runs") / settings.name
    output = folder / f"{settings.name}{SUFFIX}"
    check_destinations([(output, MODEL)], [recipe], overwrite)
    import_extra("onnxscript", "train")  # Export needs it; find out before the hours of training.
    first = os.environ.get("RANK", "0") == "0"  # Of torchrun's processes.
    with progress_bars() as bars:
        bar = bars.add_task(f"training {printable(settings.name)}", total=1, visible=first)
        model = training.run_recipe(
            settings,
            recipe.parent,
            data or recipe.parent / settings.data,
            folder,
            workers,
            lambda progress: bars.update(bar, completed=progress),
        )
    if model:
        model.save(output)
        print(f"{printable(output)}: {printable(settings.name)}, trained")


def export(
    checkpoint: Annotated[Path, typer.Argument(help="A run's checkpoint.safetensors.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The model file. Default: NAME.model.")
    ] = None,
    onnx: Annotated[
        Path | None, typer.Option(help="Also write the graphs to this folder as ONNX files.")
    ] = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Turn a training checkpoint into a model file that every backend runs."""
    import_extra("onnxscript", "train")
    exporter = import_extra("cac_edge.training.export", "train")
    saved = exporter.Checkpoint.load(checkpoint)
    output = output or Path(f"{saved.recipe.name}{SUFFIX}")
    graphs = {name: onnx / f"{name}.onnx" for name in GRAPHS} if onnx else {}
    outputs = [(output, MODEL), *((path, GRAPH) for path in graphs.values())]
    check_destinations(outputs, [checkpoint], overwrite)
    model = exporter.export(saved)
    model.save(output)
    for name, path in graphs.items():
        with replacing(path) as draft:
            draft.write_bytes(model.graph(name))
            Signature.GRAPH.sign(draft)
    print(f"{printable(output)}: {saved.recipe.name} after {saved.step} steps")


def adapt(
    data: Annotated[Path, typer.Argument(help="A few labelled images: a folder or a label file.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The model file. Default: adapted.model.")
    ] = None,
    model: Annotated[
        str, typer.Option(help="edge, edge-large, gmn, or a model file of one of those.")
    ] = "edge",
    validate: Annotated[
        str | None,
        typer.Option(
            help="The set of DATA, or other labelled images, to hold back. Default: a fifth."
        ),
    ] = None,
    set_names: SetOption = None,
    classes: ClassOption = None,
    object_size: ObjectSizeOption = None,
    minutes: Annotated[
        float, typer.Option(help="The most time to spend training.", callback=check_positive)
    ] = 3,
    overwrite: OverwriteOption = False,
) -> None:
    """Specialise a model to your objects, and show its error before and after."""
    from cac_edge.labels import label_files, pick_sets, read_sets  # Slow to import.
    from cac_edge.sizing import sized

    if output is None:
        output = Path(f"adapted{SUFFIX}")
        if output.exists() and not overwrite:
            raise OutputError(f"{output} exists; choose a name with -o, or give --overwrite")
    refuse_media_name(output)
    sets = read_sets(data, classes or ())
    held_back = sets.pop(validate, []) if validate and len(sets) > 1 else []
    if validate and not held_back:
        held_back = pick_sets(read_sets(Path(validate), classes or ()), [])
    images = pick_sets(sets, set_names or ())
    labels = [file for place in (data, validate) if place for file in label_files(Path(place))]
    check_destinations([(output, MODEL)], [*labels, Path(model)], overwrite)
    both = sized([*images, *held_back], object_size)

    adaptation = import_extra("cac_edge.training.adaptation", "train")
    with progress_bars() as bars:
        bar = bars.add_task(f"adapting {printable(model)}", total=1)
        done = adaptation.adapt(
            model,
            output.stem,
            both[: len(images)],
            both[len(images) :],
            minutes,
            lambda progress: bars.update(bar, completed=progress),
        )
    done.model.save(output)
    names = ", ".join(image.path.name for image in done.held_back[:3])
    more = f" and {len(done.held_back) - 3} more" if len(done.held_back) > 3 else ""
    print(f"held back: {printable(names)}{more}")
    for when, score in (("before", done.before), ("after", done.after)):
        print(f"{when:6}  MAE {score.mae:5.1f}  NAE {score.nae:.3f}  F1 {score.f1:.3f}")
    spec = done.model.spec
    again = f", trained again on all {len(images)} images" if done.retrained else ""
    print(f"{printable(output)}: method {spec.method}, threshold {spec.threshold}{again}")
    if done.after.mae > done.before.mae and done.after.f1 < done.before.f1:
        log.warning("it did worse on the held-back images; check the labels, or label more images")


def quantise(
    model: Annotated[str, typer.Argument(help="A model file, or the name of a shipped model.")],
    data: Annotated[Path, typer.Argument(help="Labelled images like those that it will count.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The model file to write.")],
    set_names: SetOption = None,
    classes: ClassOption = None,
    object_size: ObjectSizeOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Add an INT8 graph to a model, for CPUs with VNNI. `eval` shows what it costs."""
    from cac_edge.labels import label_files, pick_sets, read_sets  # Slow to import.
    from cac_edge.sizing import sized

    refuse_media_name(output)
    loaded, images = Model.load(model), pick_sets(read_sets(data, classes or ()), set_names or ())
    check_destinations([(output, MODEL)], [*label_files(data), Path(model)], overwrite)
    quantisation = import_extra("cac_edge.training.quantisation", "train")
    quantisation.quantise(loaded, sized(images, object_size)).save(output)
    print(f"{printable(output)}: {printable(loaded.spec.name)} with an INT8 graph")
