"""Labels in a text file per image: YOLO's fractions and CARPK's pixels."""

from pathlib import Path

import numpy as np
import yaml

from cac_edge.errors import InputError
from cac_edge.labels.folder import Folder, read_bytes, read_lines
from cac_edge.labels.labelled import LabelledImage, check_rows
from cac_edge.media.images import image_size

NAME_LISTS = ("classes.txt", "obj.names")


def read_box_files(folder: Folder) -> list[LabelledImage]:
    files = [file for file in folder.with_suffix(".txt") if folder.named(file.stem)]
    tables = {file: _read_numbers(file) for file in files}
    rows = [row for table in tables.values() for row in table.values()]
    # The majority decides, so that one bad line is reported and not taken for another format.
    is_yolo = 2 * sum(max(row[1:5]) <= 1.5 for row in rows) >= len(rows)
    names = _class_names(folder) if files and is_yolo else {}
    labelled = []
    for file, table in tables.items():
        image = folder.image(file.stem, file, str(file))
        places = list(table)
        if is_yolo:
            boxes = np.array([_yolo_box(*item) for item in table.items()]).reshape(-1, 4)
            boxes = boxes * np.tile(image_size(image), 2)
            classes = [names.get(int(row[0]), str(int(row[0]))) for row in table.values()]
        else:
            boxes = np.array([row[:4] for row in table.values()]).reshape(-1, 4)
            # CARPK's corners name pixels, so a few boxes on its borders have no width.
            boxes[:, 2:] += boxes[:, 2:] == boxes[:, :2]
            classes = [f"{row[4]:g}" for row in table.values()]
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
                    f"{place}: expected `class x y width height` (YOLO) or `x1 y1 x2 y2 class` "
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


def _class_names(folder: Folder) -> dict[int, str]:
    for file in folder.files:
        if file.name in NAME_LISTS:
            return dict(enumerate(line.strip() for line in read_lines(file)))
    for file in folder.with_suffix(".yaml", ".yml"):
        try:
            settings = yaml.safe_load(read_bytes(file))
        except yaml.YAMLError as error:
            raise InputError(f"cannot read {file}: {error}") from error
        if isinstance(settings, dict) and isinstance(names := settings.get("names"), list | dict):
            pairs = names.items() if isinstance(names, dict) else enumerate(names)
            return {number: str(name) for number, name in pairs}
    return {}
