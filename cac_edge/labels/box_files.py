"""Labels in a text file per image: YOLO's fractions and CARPK's pixels."""

import logging
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml

from cac_edge.errors import InputError
from cac_edge.labels.folder import Folder, read_bytes, read_lines
from cac_edge.labels.labelled import LabelledImage, check_rows
from cac_edge.media.images import image_size

log = logging.getLogger(__name__)

NAME_LISTS = ("classes.txt", "obj.names")


def read_box_files(folder: Folder) -> list[LabelledImage]:
    files = [file for file in folder.with_suffix(".txt") if folder.named(file.stem)]
    tables = {file: _read_numbers(file) for file in files}
    rows = [row for table in tables.values() for row in table.values()]
    # The majority decides, so that one bad line is reported and not taken for another format.
    is_yolo = 2 * sum(max(row[1:5]) <= 1.5 for row in rows) >= len(rows)
    project_of = cache(partial(_nearest_project, top=folder.root.resolve().parent))
    homes = {file.parent for file in files}
    for file in folder.with_suffix(".txt"):
        stray = file.parent in homes and file not in tables and file.name not in NAME_LISTS
        if stray and file.parent != folder.root:
            log.warning("left out %s, which has no image", file)
    labelled = []
    for file, table in tables.items():
        image = folder.image(file.stem, file, str(file))
        places = list(table)
        if is_yolo:
            names, poses = project_of(folder.root.resolve() / file.parent.relative_to(folder.root))
            fractions = [_yolo_box(at, row[:5] if poses else row) for at, row in table.items()]
            boxes = np.reshape(fractions, (-1, 4)) * np.tile(image_size(image), 2)
            classes = [names.get(int(row[0]), str(int(row[0]))) for row in table.values()]
        else:
            if odd := [place for place, row in table.items() if row[4:] != [1]]:
                raise InputError(f"{odd[0]}: expected fractions (YOLO), or `x1 y1 x2 y2 1` (CARPK)")
            boxes = np.array([row[:4] for row in table.values()]).reshape(-1, 4)
            # CARPK's corners name pixels, so a few boxes on its borders have no width.
            boxes[:, 2:] += boxes[:, 2:] == boxes[:, :2]
            classes = []
        check_rows(boxes, image, places)
        labelled.append(LabelledImage.of(image, boxes, classes))
    return labelled


def _read_numbers(file: Path) -> dict[str, list[float]]:
    """Each row, by its place in the file."""
    table = {}
    for number, line in enumerate(read_lines(file), start=1):
        if words := line.partition("#")[0].split():
            place = f"{file}, line {number}"
            try:
                table[place] = row = [float(word) for word in words]
            except ValueError:
                row = []
            if len(row) < 5 or not np.isfinite(row).all():
                raise InputError(
                    f"{place}: expected `class x y width height` (YOLO) or `x1 y1 x2 y2 1` "
                    f"(CARPK), not {line[:60]!r}"
                )
    return table


def _yolo_box(place: str, row: list[float]) -> np.ndarray:
    """From a box, which a confidence may follow, or from a polygon."""
    values = np.array(row[1:])
    if row[0] % 1 or row[0] < 0 or (abs(values - 0.5) > 1).any():
        raise InputError(f"{place}: YOLO has a whole class number, then fractions of the image")
    if len(values) <= 5:
        return np.hstack([values[:2] - values[2:4] / 2, values[:2] + values[2:4] / 2])
    if len(values) % 2:
        raise InputError(f"{place}: a polygon needs pairs of x and y")
    corners = values.reshape(-1, 2)
    return np.hstack([corners.min(axis=0), corners.max(axis=0)])


class _Project(NamedTuple):
    names: dict[int, str]
    poses: bool = False  # Keypoints follow each box, and would pass for a polygon.


def _nearest_project(here: Path, top: Path) -> _Project:
    """What the class list or Ultralytics' YAML file in or above a folder of labels says."""
    for place in (here, *here.parents):
        for file in sorted([*place.glob("*.yaml"), *place.glob("*.yml")]):
            try:
                settings = yaml.safe_load(read_bytes(file))
            except yaml.YAMLError as error:
                if b"names:" in read_bytes(file):
                    raise InputError(f"cannot read {file}: {error}") from error
                continue
            if isinstance(settings, dict) and isinstance(
                names := settings.get("names"), list | dict
            ):
                pairs = names.items() if isinstance(names, dict) else enumerate(names)
                return _Project({n: str(name) for n, name in pairs}, "kpt_shape" in settings)
        for file in (place / name for name in NAME_LISTS):
            if file.is_file():
                return _Project(dict(enumerate(line.strip() for line in read_lines(file))))
        if place == top:
            break
    return _Project({})
