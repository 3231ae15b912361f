"""Specialising a model to one user's objects, from a few labelled images."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from cac_edge.counter import Counter
from cac_edge.errors import InputError
from cac_edge.evaluation import SetScore, score_images
from cac_edge.labels import LabelledImage
from cac_edge.model_file import Model, Spec
from cac_edge.training.calibration import calibrate, labelled_cases
from cac_edge.training.export import export
from cac_edge.training.loop import Trainer
from cac_edge.training.photos import object_size_of
from cac_edge.training.recipe import Recipe
from cac_edge.training.sources import check_held_back, hold_back

# With fewer images than this, those held back are too precious to leave out of the final model.
FEW_IMAGES = 10
MOST_ENLARGEMENT = 2.4  # Beyond it GMN only spends time on interpolated pixels.
STEPS_PER_IMAGE = 135


@dataclass(frozen=True)
class Adaptation:
    model: Model
    before: SetScore
    after: SetScore
    held_back: list[LabelledImage]
    retrained: bool  # Whether `model` also learnt from the held-back images, after they scored it.


def adapt(
    start: str,
    name: str,
    images: Sequence[LabelledImage],
    validation: Sequence[LabelledImage] = (),
    minutes: float = 3,
    on_step: Callable[[float], None] = lambda _: None,
) -> Adaptation:
    """`start` is a model's name or path. Without `validation`, some images are held back."""
    base = Model.load(start)
    check_adaptable(base.spec)
    training, held_back = (list(images), list(validation)) if validation else hold_back(images)
    check_held_back(training, held_back)
    retrain = not validation and len(images) < FEW_IMAGES
    runs = 1 + retrain
    recipe = adaptation_recipe(base.spec, start, name, images, minutes / runs)
    before = _score(base, held_back)

    model = _train(base, recipe, training, lambda progress: on_step(progress / runs))
    decoding = calibrate(model, labelled_cases(held_back), labelled_cases(training))
    model = replace(model, spec=replace(model.spec, **decoding))
    after = _score(model, held_back)
    if retrain:
        model = _train(base, recipe, list(images), lambda progress: on_step((1 + progress) / 2))
        decoding["density_gain"] = calibrate(model, labelled_cases(images))["density_gain"]
        model = replace(model, spec=replace(model.spec, **decoding))
    return Adaptation(model, before, after, held_back, retrain)


def check_adaptable(spec: Spec) -> None:
    if spec.architecture not in ("edge", "edge-vit", "gmn"):
        raise InputError(
            f"adapt takes an edge, edge-vit or gmn model, and {spec.name} is {spec.architecture}; "
            "`cac-edge train` with a recipe's `start` can carry on from any model"
        )


def adaptation_recipe(
    spec: Spec, start: str, name: str, images: Sequence[LabelledImage], minutes: float
) -> Recipe:
    shared = Recipe(
        name=name,
        steps=STEPS_PER_IMAGE * len(images),
        minutes=minutes,
        source="labels",
        start=start,
        weight_decay=0,
        batch_statistics=False,
        variety=min(3 / len(images), 1),
        empty_weight=30,
        count_weight=0.5 if len(images) >= FEW_IMAGES else 0,  # Few sums are soon memorised.
        head_rate=1e-3,
        trunk_rate=4e-4 if len(images) >= FEW_IMAGES else 2e-4,
    )
    if spec.architecture == "edge":
        return Recipe.of(vars(shared) | spec.options)
    if spec.architecture == "edge-vit":
        # Scenes of one window each, as the transformer takes most of a step even when it is frozen.
        frozen = ["trunk", "edge.trunk.to_stride4"]
        own = {"architecture": "edge-vit", "pairs": 2, "scene_side": 128, "frozen": frozen}
        return Recipe.of(vars(shared) | own | spec.options)
    settings = {
        "architecture": "gmn",
        "object_size": max(
            min(round(MOST_ENLARGEMENT * object_size_of(images)), spec.object_size), 8
        ),
        "pairs": 2,
        "scene_side": 128,
        "most_examples": 3,
        "centre_weight": 0,
        "sampled_share": 1,
        "head_rate": 2e-3,
        "trunk_rate": 6e-4,
        "frozen": [],
    }
    return Recipe.of(vars(shared) | settings | spec.options)


def _train(
    base: Model, recipe: Recipe, images: list[LabelledImage], on_step: Callable[[float], None]
) -> Model:
    with TemporaryDirectory() as folder:
        trainer = Trainer(recipe, images, Path(folder))
        trainer.run(0, on_step)  # Crops are cheap, so every core can go to the network.
        return export(trainer.checkpoint(), like=base)


def _score(model: Model, images: Sequence[LabelledImage]) -> SetScore:
    with Counter(model) as counter:
        return SetScore.of(list(score_images(counter, images)))
