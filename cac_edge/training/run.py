"""A whole run of a recipe: its data, the loop, export and calibration."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from cac_edge.errors import InputError
from cac_edge.labels import LabelledImage, pick_sets, read_sets
from cac_edge.model_file import Model
from cac_edge.sizing import need_points, sized
from cac_edge.training import calibration
from cac_edge.training.export import export
from cac_edge.training.loop import Trainer
from cac_edge.training.recipe import GmnRecipe, Recipe
from cac_edge.training.sources import Data, check_held_back, hold_back, open_pairs
from cac_edge.training.tasks import task_for

VALIDATION_SCENE_SIZES = 10  # Generated validation scenes are this many objects across.


def run_recipe(
    recipe: Recipe,
    home: Path,
    data: Path,
    folder: Path,
    workers: int | None = None,
    on_step: Callable[[float], None] = lambda _: None,
) -> Model | None:
    """The trained model, or None in all but the first of `torchrun`'s processes."""
    training, validation = _open_data(recipe, home, data)
    trainer = Trainer(recipe, training, folder, home)
    trainer.run(workers, on_step)
    trainer.team.disband()
    if not trainer.team.leads:
        return None
    checkpoint = trainer.checkpoint()
    model = export(checkpoint)
    if validation:
        fitted = None if isinstance(training, Path) else calibration.labelled_cases(training)
        cases = calibration.labelled_cases(validation)
        checkpoint.decoding = calibration.calibrate(model, cases, fitted)
    elif isinstance(recipe, GmnRecipe):
        side = VALIDATION_SCENE_SIZES * recipe.object_size
        source = open_pairs(recipe, training, side, recipe.object_size)
        generated = calibration.generated_cases(source, recipe.validation_scenes, recipe.seed)
        checkpoint.decoding = calibration.calibrate(model, generated)
    checkpoint.save(trainer.checkpoint_path)
    return replace(model, spec=replace(model.spec, **checkpoint.decoding))


def _open_data(recipe: Recipe, home: Path, data: Path) -> tuple[Data, list[LabelledImage]]:
    """What to train on, and the labelled images that choose the threshold."""
    sets = read_sets(data, recipe.classes) if recipe.source == "labels" else {}
    if not task_for(recipe).spec().finds_points:
        if recipe.validation:
            raise InputError(
                f"{recipe.architecture} has no threshold to choose; remove `validation`"
            )
        if not sets:
            return data, []
        images = pick_sets(sets, recipe.sets)
        if recipe.architecture != "gcnet":
            need_points(images)
        return images, []

    validation = sets.pop(recipe.validation, []) if len(sets) > 1 else []
    if recipe.validation and not validation:
        validation = pick_sets(read_sets(home / recipe.validation, recipe.classes), [])
    training = pick_sets(sets, recipe.sets)
    if validation:
        check_held_back(training, validation)
    if not sets:
        return data, sized(validation, recipe.label_size)
    both = sized([*training, *validation], recipe.label_size)
    return (both[: len(training)], both[len(training) :]) if validation else hold_back(both)
