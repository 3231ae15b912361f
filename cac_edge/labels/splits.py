"""The lists that divide FSC-147 and CARPK into their published sets."""

import logging
from pathlib import Path

from cac_edge.errors import InputError
from cac_edge.labels.folder import Folder, read_lines
from cac_edge.labels.json_files import load_json
from cac_edge.labels.labelled import LabelledImage

log = logging.getLogger(__name__)

FSC_SPLITS = "Train_Test_Val_FSC_147.json"
CARPK_SPLITS = "ImageSets"


def published_splits(
    sets: dict[str, list[LabelledImage]], folder: Folder
) -> dict[str, list[LabelledImage]]:
    """The images regrouped by the lists in the folder, or nothing if there are none."""
    images = [image for each in sets.values() for image in each]
    kits, splits = _read_lists(folder), {}
    for kit, lists in kits.items():
        own = [image for image in images if image.path.is_relative_to(kit)]
        named = {name: image for image in own for name in (image.path.name, image.path.stem)}
        for split, names in lists.items():
            if members := [named[key] for name in names if (key := str(name).strip()) in named]:
                splits[
                    f"{kit.relative_to(folder.root)}/{split}" if kits.keys() - {kit} else split
                ] = members
    if splits and (unlisted := {*images}.difference(*splits.values())):
        log.warning("left out %d labelled images that no split lists", len(unlisted))
    return splits


def _read_lists(folder: Folder) -> dict[Path, dict[str, list[str]]]:
    """By the folder that they divide: CARPK's download holds two."""
    kits: dict[Path, dict[str, list[str]]] = {}
    for file in folder.files:
        if file.parent.name == CARPK_SPLITS and file.suffix == ".txt":
            kits.setdefault(file.parent.parent, {})[file.stem] = read_lines(file)
        elif file.name == FSC_SPLITS:
            kits[file.parent] = lists = load_json(file)
            if not isinstance(lists, dict) or not all(isinstance(v, list) for v in lists.values()):
                raise InputError(f"{file} must map each split's name to a list of images")
    return kits
