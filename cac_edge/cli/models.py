"""The commands that make and score models: train, export and eval."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from cac_edge import Counter
from cac_edge.cli.options import BackendOption, ModelOption, ThresholdOption
from cac_edge.cli.terminal import printable, progress_bars
from cac_edge.errors import import_extra
from cac_edge.files import check_outputs, replacing
from cac_edge.labels import LABEL_FILE, read_sets
from cac_edge.media.sources import refuse_media_name
from cac_edge.model_file import GRAPHS, SUFFIX


def train(
    recipe: Annotated[Path, typer.Argument(help="A TOML recipe, such as training/edge.toml.")],
    data: Annotated[
        Path | None,
        typer.Option(help="A folder with cutouts/, backgrounds/ and real/. Default: the recipe's."),
    ] = None,
    run: Annotated[
        Path | None,
        typer.Option(help="The folder for the checkpoint, log and model. Default: runs/NAME."),
    ] = None,
    workers: Annotated[
        int | None, typer.Option(min=0, help="Processes that make scenes. Default: by core count.")
    ] = None,
) -> None:
    """Train a model. The same command carries on after an interruption."""
    loop = import_extra("cac_edge.training.loop", "train")
    settings = loop.Recipe.load(recipe)
    folder = run or Path("runs") / settings.name
    output = folder / f"{settings.name}{SUFFIX}"
    check_outputs([output])
    import_extra("onnxscript", "train")  # Export needs it; find out before the hours of training.
    trainer = loop.Trainer(settings, data or recipe.parent / settings.data, folder)
    with progress_bars() as bars:
        bar = bars.add_task(f"training {printable(settings.name)}", total=1)
        trainer.run(workers, lambda progress: bars.update(bar, completed=progress))
    export(trainer.checkpoint_path, output)


def export(
    checkpoint: Annotated[Path, typer.Argument(help="A run's checkpoint.safetensors.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The model file. Default: NAME.model.")
    ] = None,
    onnx: Annotated[
        Path | None, typer.Option(help="Also write the graphs to this folder as ONNX files.")
    ] = None,
) -> None:
    """Turn a training checkpoint into a model file that every backend runs."""
    import_extra("onnxscript", "train")
    exporter = import_extra("cac_edge.training.export", "train")
    saved = exporter.Checkpoint.load(checkpoint)
    output = output or Path(f"{saved.recipe.name}{SUFFIX}")
    graphs = {name: onnx / f"{name}.onnx" for name in GRAPHS} if onnx else {}
    check_outputs([output, *graphs.values()], [checkpoint])
    model = exporter.export(saved)
    model.save(output)
    for name, path in graphs.items():
        with replacing(path) as draft:
            draft.write_bytes(model.graph(name))
    print(f"{printable(output)}: {saved.recipe.name} after {saved.step} steps")


def evaluate(
    data: Annotated[Path, typer.Argument(help="A labelled set, or a folder of such sets.")],
    report: Annotated[
        Path | None, typer.Option("--json", help="Also write the figures of every image here.")
    ] = None,
    threshold: ThresholdOption = None,
    model: ModelOption = "edge",
    backend: BackendOption = "auto",
) -> None:
    """Score a model on labelled images: mean and normalised absolute error, and point F1."""
    from cac_edge.evaluation import SetScore, score_image  # SciPy's graphs are slow to import.

    sets = read_sets(data)
    if report:
        refuse_media_name(report)
        check_outputs([report], [*data.glob(f"**/{LABEL_FILE}"), Path(model)])
    with Counter(model, backend) as counter, progress_bars() as bars:
        images = {
            name: [
                score_image(counter, image, threshold)
                for image in bars.track(labelled, description=printable(name))
            ]
            for name, labelled in sets.items()
        }
    scores = {name: SetScore.of(each) for name, each in images.items()}
    mean = SetScore.mean(list(scores.values()))
    width = max(len(name) for name in [*sets, "mean"])
    print(f"{'set':{width}}  images     MAE    NAE     F1")
    for name, s in [*scores.items(), ("mean", mean)]:
        print(f"{printable(name):{width}}  {s.images:6}  {s.mae:6.1f}  {s.nae:.3f}  {s.f1:.3f}")
    if report:
        details = {n: asdict(scores[n]) | {"counts": [*map(asdict, images[n])]} for n in sets}
        with replacing(report) as draft:
            draft.write_text(json.dumps({"mean": asdict(mean), "sets": details}, indent=1))
