"""Opening the data that a recipe names."""

from collections.abc import Sequence
from pathlib import Path

from cac_edge.errors import InputError
from cac_edge.labels import LabelledImage
from cac_edge.training.material import Material
from cac_edge.training.photos import PhotoPairs
from cac_edge.training.recipe import Recipe
from cac_edge.training.scenes import BUSY, PairSource, SceneMaker, Style
from cac_edge.training.track_files import read_videos
from cac_edge.training.tracks import TrackPairs

Data = Path | list[LabelledImage]  # Labelled images, or the folder of another source.


def open_pairs(
    recipe: Recipe, data: Data, side: int, object_size: float, style: Style = BUSY
) -> PairSource:
    if not isinstance(data, Path):
        return PhotoPairs(data, side, object_size, recipe.variety)
    if recipe.source == "tracks":
        return TrackPairs(read_videos(data), side, object_size)
    material = Material.find(data, recipe.alike, recipe.incomplete, recipe.same)
    return SceneMaker(material, side, object_size, recipe.real_share, style)


def hold_back(images: Sequence[LabelledImage]) -> tuple[list[LabelledImage], list[LabelledImage]]:
    """Images to train on, and every fifth that has objects, to validate on."""
    with_objects = [image for image in images if image.count]
    if len(with_objects) < 2:
        raise InputError("label objects in at least two images, so that one can be held back")
    held = with_objects[min(len(with_objects) // 2, 2) :: 5]
    paths = {image.path for image in held}
    return [image for image in images if image.path not in paths], held


def check_held_back(training: Sequence[LabelledImage], held: Sequence[LabelledImage]) -> None:
    if shared := {i.path.resolve() for i in training} & {i.path.resolve() for i in held}:
        raise InputError(f"{min(shared)} is among both the training and the held-back images")
    if not any(image.count for image in held):
        raise InputError("none of the held-back images has a labelled object")
