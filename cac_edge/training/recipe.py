"""The settings of a training run, read from a TOML file. docs/training.md explains each."""

from dataclasses import MISSING, dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import tomlkit

from cac_edge.errors import InputError, ModelError
from cac_edge.model_file import Model
from cac_edge.models.edge import EdgeTrunk
from cac_edge.models.gcnet import TrunkName, Variant
from cac_edge.models.gmn import Pooling


@dataclass(frozen=True)
class Recipe:
    """The settings that every architecture has."""

    name: str
    steps: int
    minutes: float  # The schedule is squeezed to end by then if the steps would take longer.
    architecture: str = "edge"
    source: Literal["scenes", "labels", "tracks"] = "scenes"
    data: str = "data"  # Paths are relative to the recipe.
    sets: list[str] = field(default_factory=list)  # Of labels, where the data has several.
    classes: list[str] = field(default_factory=list)
    validation: str = ""  # The labelled set, or folder, that chooses the threshold.
    pretrained: str = ""  # The trunk's weights: a safetensors file or a Hugging Face repository.
    start: str = ""  # A model to adapt.
    seed: int = 0
    pairs: int = 4  # Pairs of scenes in a batch.
    replays: int = 1  # Steps per new batch, for a GPU that outruns the cores that make them.
    bfloat16: bool = False  # On a CPU too, which is faster only with AVX512-BF16 or AMX.
    scene_side: int = 192
    real_share: float = 0.2
    alike: list[list[str]] = field(default_factory=list)  # Groups of sets with the same things.
    same: list[list[str]] = field(default_factory=list)  # Groups of sets of one and the same kind.
    incomplete: list[str] = field(default_factory=list)  # Sets whose small objects lack labels.
    variety: float = 0  # Up to 1: how often labelled photos get new light, scale and ground.
    empty_weight: float = 4  # Of a false peak far from any object, in the loss of `edge`.
    count_weight: float = 0  # Of a loss on the error of each density map's sum.
    label_size: float = 0  # Pixels across an object, for labels that have no boxes.
    optimiser: Literal["adamw", "adam"] = "adamw"
    schedule: Literal["linear", "stepped"] = "linear"
    drops: list[int] = field(default_factory=list)  # Steps at which "stepped" rates fall tenfold.
    head_rate: float = 2e-3
    trunk_rate: float = 4e-4
    weight_decay: float = 0.03
    batch_statistics: bool = True  # Else batch norms keep stored ones, which suits small batches.
    frozen: list[str] = field(default_factory=lambda: ["trunk.to_stride4"])

    def __post_init__(self) -> None:
        for each in fields(self):
            if not _fits(value := getattr(self, each.name), each.type):
                raise ValueError(f"{each.name} must be {_describe(each.type)}, not {value!r}")
        if not self.name or Path(self.name).name != self.name:
            raise ValueError(f"name must be usable as a file's name, not {self.name!r}")
        if not (self.steps and self.minutes and self.pairs and self.replays):
            raise ValueError("steps, minutes, pairs and replays must be above 0")
        if self.scene_side < 64 or self.scene_side % 16:
            raise ValueError("scene_side must be a multiple of 16, and at least 64")

    @staticmethod
    def of(settings: dict[str, Any]) -> "Recipe":
        # Older recipes and checkpoints set a check that is gone.
        settings = {key: value for key, value in settings.items() if key != "likeness"}
        architecture = settings.get("architecture", "edge")
        if not isinstance(architecture, str) or architecture not in RECIPES:
            raise ValueError(f"architecture must be one of {', '.join(RECIPES)}")
        kind = RECIPES[architecture]
        keys = {each.name: each.default is each.default_factory is MISSING for each in fields(kind)}
        if unknown := [key for key in settings if key not in keys]:
            raise ValueError(f"{unknown[0]} is not one of the keys {', '.join(keys)}")
        if missing := [key for key, needed in keys.items() if needed and key not in settings]:
            raise ValueError(f"it needs {', '.join(missing)}")
        return kind(**settings)

    @staticmethod
    def load(path: Path) -> "Recipe":
        try:
            settings = tomlkit.parse(path.read_text("utf-8-sig")).unwrap()
            if isinstance(teacher := settings.get("teacher"), str):
                settings["teacher"] = str(file_or_name(teacher, path.parent))
            return Recipe.of(_inherited(Recipe.of(settings), path.parent) | settings)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot use the recipe {path}: {error}") from error


@dataclass(frozen=True)
class PointRecipe(Recipe):
    """The settings that `edge` and `edge-vit` share."""

    channels: int = 48  # Of the head.
    threshold: float = 0.3  # It is stored in the model: see `Spec`.

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 8 <= self.channels <= 512:
            raise ValueError("channels must be 8 to 512")
        if not 0 < self.threshold < 1:
            raise ValueError("threshold must be above 0 and below 1")


@dataclass(frozen=True)
class EdgeRecipe(PointRecipe):
    trunk: EdgeTrunk = "mobilenet"
    context: bool = False  # Whether the head also looks round at half resolution.
    teacher: str = ""  # A model such as edge-large, which labels further pictures.

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.teacher and self.scene_side % 128:
            raise ValueError("with a teacher, scene_side must be a multiple of 128")


@dataclass(frozen=True)
class EdgeVitRecipe(PointRecipe):
    architecture: str = "edge-vit"
    scene_side: int = 384
    frozen: list[str] = field(default_factory=list)
    depth: int = 12  # Transformer blocks.
    channels: int = 96  # Of the guide.
    inner: str = "edge"  # The model that a new network's copy of `edge` starts as.
    threshold: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.depth not in (4, 8, 12):
            raise ValueError("depth must be 4, 8 or 12")
        if self.scene_side % 128:
            raise ValueError("scene_side must be a multiple of 128")


@dataclass(frozen=True)
class GmnRecipe(Recipe):
    architecture: str = "gmn"
    scene_side: int = 256
    frozen: list[str] = field(default_factory=list)
    object_size: int = 63  # Less leaves room round the object in its 63-pixel patch.
    pooling: Pooling = "max"
    margin: int = 0  # Cells at each edge of the patch's 8x8 map that are not pooled.
    most_examples: int = 1  # Averaged for one question.
    sigma: float = 2.0  # Of the targets, in map cells.
    centre_weight: float = 10.0  # Added to the loss's weight in the central 16x16 cells.
    sampled_share: float = 0.212  # Of cells, drawn anew each step, that have a weight of 1.
    evening: float = 0  # Each question's loss is divided by its count plus 8, to this power.
    match_weight: float = 0  # Of a loss that makes half the relation's channels a distance.
    validation_scenes: int = 48  # Generated to choose the threshold, if nothing is labelled.

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (8 <= self.object_size <= 63 and self.most_examples and self.validation_scenes):
            raise ValueError(
                "object_size must be 8 to 63; most_examples and validation_scenes above 0"
            )
        if self.margin > 3 or self.sigma < 0.5:
            raise ValueError("margin must be at most 3, and sigma at least 0.5")


@dataclass(frozen=True)
class CrowdRecipe(Recipe):
    architecture: str = "gmn-crowd"
    source: Literal["labels"] = "labels"
    frozen: list[str] = field(default_factory=list)
    softness: float = 0  # Spreads a patch's target over this many neighbouring classes.

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.scene_side % 64:
            raise ValueError("scene_side must be a multiple of the patches' 64 pixels")


@dataclass(frozen=True)
class GcnetRecipe(Recipe):
    architecture: str = "gcnet"
    source: Literal["scenes", "labels"] = "scenes"
    scene_side: int = 384
    frozen: list[str] = field(default_factory=list)
    trunk: TrunkName = "resnet50"
    variant: Variant = "B4"
    exemplars: bool = False  # GCNet+Exemplar.
    loss: Literal["l2", "l1"] = "l2"
    evening: float = 0  # Each error is divided by its count plus 8, to this power.
    steadiness: float = 0  # Weighs a loss on how the count changes with slightly stale tokens.
    simulator_side: int = 512
    frame_sides: list[int] = field(default_factory=lambda: [384, 1584, 1584])

    def __post_init__(self) -> None:
        super().__post_init__()
        sides = self.frame_sides
        if len(sides) != 3 or not 32 <= sides[0] <= sides[1] <= sides[2] <= 2048:
            raise ValueError("frame_sides must be three rising lengths from 32 to 2048")
        if self.simulator_side < 128 or self.simulator_side % 16:
            raise ValueError("simulator_side must be a multiple of 16, and at least 128")


RECIPES = {
    kind.architecture: kind
    for kind in (EdgeRecipe, EdgeVitRecipe, GmnRecipe, CrowdRecipe, GcnetRecipe)
}


def file_or_name(text: str, home: Path) -> Path | str:
    return home / text if (home / text).is_file() else text


def _inherited(recipe: Recipe, home: Path) -> dict[str, Any]:
    """What a recipe leaves out stays as its `start` model was trained."""
    try:
        spec = Model.load(file_or_name(recipe.start, home)).spec
    except ModelError:  # There is none, or the run will say what is wrong with it.
        return {}
    sizes: dict[str, dict[str, Any]] = {
        "gmn": {"object_size": spec.object_size},
        "gcnet": {"simulator_side": spec.crop_side, "frame_sides": spec.frame_sides},
    }
    same = spec.architecture == recipe.architecture
    return spec.options | sizes.get(spec.architecture, {}) if same else {}


def _fits(value: Any, kind: Any) -> bool:
    if get_origin(kind) is Literal:
        return value in get_args(kind)
    if get_origin(kind) is list:
        return isinstance(value, list) and all(_fits(each, *get_args(kind)) for each in value)
    if kind in (int, float):
        return type(value) in (int, kind) and value >= 0
    return type(value) is kind


def _describe(kind: Any) -> str:
    if get_origin(kind) is Literal:
        return f"one of {', '.join(get_args(kind))}"
    if get_origin(kind) is list:
        return f"a list, each item {_describe(*get_args(kind))}"
    return {
        str: "text",
        bool: "true or false",
        int: "a whole number of at least 0",
        float: "a number of at least 0",
    }[kind]
