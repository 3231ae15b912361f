"""Finding the labels below a folder, whatever their format, and naming the sets that they form."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path

from cac_edge.errors import InputError
from cac_edge.labels.box_files import read_box_files
from cac_edge.labels.dot_files import read_dot_images, read_mat_files
from cac_edge.labels.folder import Folder, NotLabelsError
from cac_edge.labels.json_files import FSC_FILE, holds_labels, read_json
from cac_edge.labels.labelled import LabelledImage
from cac_edge.labels.splits import published_splits
from cac_edge.labels.tables import read_table

log = logging.getLogger(__name__)

Sets = dict[str, list[LabelledImage]]
TABLE_SUFFIXES = (".csv", ".tsv")


def read_sets(data: Path, classes: Sequence[str] = ()) -> Sets:
    """The sets in a folder or a label file, by name. `classes` says which labels to count."""
    if not data.exists():
        raise InputError(f"there is no folder or label file {data}")
    folder = Folder(data if data.is_dir() else data.parent)
    if not data.is_dir() and (not folder.images or data.parent.name.lower() == "annotations"):
        # COCO keeps its files in a folder of their own.
        folder = Folder(data.absolute().parent.parent)
    if not (sets := _read(data, folder)):
        raise InputError(
            f"found no labels in {data}; expected COCO, YOLO, FSC-147, CARPK, dot images, "
            "ShanghaiTech .mat or CSV, beside their images"
        )
    return _of_classes(published_splits(sets, folder) or sets, classes, data)


def pick_sets(sets: Sets, names: Sequence[str]) -> list[LabelledImage]:
    """The images of the named sets. With several to choose from, one might be the user's test."""
    if not {*names} <= {*sets} or (not names and len(sets) > 1):
        raise InputError(
            f"the data has the sets {', '.join(sets)}; choose with --set NAME or `sets`"
        )
    return [image for name in dict.fromkeys(names or sets) for image in sets[name]]


def label_files(data: Path) -> list[Path]:
    """The files that an output must not replace. A JSON file about something else is not one."""
    if not data.is_dir():
        return [data]
    folder = Folder(data)
    named = [file for file in folder.with_suffix(".json") if holds_labels(file)]
    return named + folder.with_suffix(".txt", ".mat", ".yaml", ".yml", *TABLE_SUFFIXES)


def _read(data: Path, folder: Folder) -> Sets:
    if not data.is_dir():
        suffix = data.suffix.lower()
        if suffix not in (".json", *TABLE_SUFFIXES):
            raise InputError(f"{data} is not a JSON or CSV file; give the folder that holds it")
        images = (read_json if suffix == ".json" else read_table)(data, folder)
        return {data.absolute().parent.name: images} if images else {}
    skipped: list[NotLabelsError] = []
    sets = _read_first_format(folder, skipped)
    if skipped and not sets:
        raise skipped[0]
    for error in skipped:
        log.warning("left out a file: %s", error)
    return sets


def _read_first_format(folder: Folder, skipped: list[NotLabelsError]) -> Sets:
    json_files = list(folder.root.glob(FSC_FILE)) or folder.with_suffix(".json")
    if sets := _by_file(json_files, read_json, folder, skipped):
        return sets
    for read in (read_box_files, read_mat_files, read_dot_images):
        if images := read(folder):
            return _by_folder(images, folder, warn=read is not read_dot_images)
    tables = folder.with_suffix(*TABLE_SUFFIXES)
    if own := [file for file in tables if folder.named(file.stem)]:
        return _by_folder([i for file in own for i in read_table(file, folder)], folder, warn=True)
    return _by_file(tables, read_table, folder, skipped)


def _by_file(
    files: list[Path],
    read: Callable[[Path, Folder], list[LabelledImage]],
    folder: Folder,
    skipped: list[NotLabelsError],
) -> Sets:
    found = {}
    for file in files:
        try:
            if images := read(file, folder):
                found[file] = images
        except NotLabelsError as error:
            skipped.append(error)
    names = [file.absolute().parent.name for file in found]
    if len({*names}) < len(names):
        names = [file.relative_to(folder.root).with_suffix("").as_posix() for file in found]
    return dict(zip(names, found.values(), strict=True))


def _by_folder(images: list[LabelledImage], folder: Folder, warn: bool) -> Sets:
    labelled = {image.path for image in images}
    if len(labelled) < len(images):
        paths = sorted(image.path for image in images)
        twice = next(a for a, b in pairwise(paths) if a == b)
        raise InputError(f"{twice} has two label files in {folder.root}; keep one")
    if warn and (bare := [path for path in folder.images if path not in labelled]):
        log.warning(
            "left out %d images that have no label file, such as %s; an empty file says that an "
            "image has no objects",
            len(bare),
            bare[0],
        )
    sets = defaultdict(list)
    for image in images:
        parts = image.path.parent.relative_to(folder.root).parts
        name = "/".join(part for part in parts if part.lower() != "images")
        sets[name or folder.root.resolve().name].append(image)
    return dict(sets)


def _of_classes(sets: Sets, wanted: Sequence[str], data: Path) -> Sets:
    present = sorted({name for each in sets.values() for image in each for name in image.classes})
    if not {*wanted} <= {*present} or (not wanted and len(present) > 1):
        raise InputError(
            f"{data} has the classes {', '.join(present[:30])}; say which to count with --class "
            "NAME, once for each"
            if present
            else f"the labels in {data} have no classes to choose from"
        )
    if not wanted:
        return sets
    return {name: [image.only(wanted) for image in each] for name, each in sets.items()}
