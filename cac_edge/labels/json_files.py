"""Labels in one JSON file: FSC-147's layout and COCO's."""

import json
import logging
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from cac_edge.errors import InputError
from cac_edge.labels.folder import Folder, NotLabelsError, read_bytes
from cac_edge.labels.labelled import LabelledImage, check_rows
from cac_edge.media.images import image_size

log = logging.getLogger(__name__)

FSC_FILE = "annotations.json"


def load_json(file: Path) -> Any:
    content = read_bytes(file)
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        telling = file.name == FSC_FILE or re.search(rb'"(bbox|points|images)"', content)
        kind = InputError if telling else NotLabelsError
        raise kind(f"cannot read {file}: {error}") from error


def holds_labels(file: Path) -> bool:
    try:
        return _format(file, load_json(file)) is not None
    except InputError:
        return True  # It may be labels that someone has yet to mend.


def read_json(file: Path, folder: Folder) -> list[LabelledImage]:
    """Nothing, for a file that is about something else."""
    content = load_json(file)
    kind = _format(file, content)
    if kind == "fsc":
        return [_read_fsc_entry(file, name, entry, folder) for name, entry in content.items()]
    return _read_coco(file, content, folder) if kind else []


def _format(file: Path, content: Any) -> Literal["coco", "fsc"] | None:
    if isinstance(content, dict):
        if "annotations" in content or "images" in content:
            first = content.get("annotations")
            first = first[0] if isinstance(first, list) and first else None
            return None if isinstance(first, dict) and "caption" in first else "coco"
        described = any(isinstance(v, dict) and "points" in v for v in content.values())
        if described or (content and file.name == FSC_FILE):
            return "fsc"
    if file.name == FSC_FILE:
        raise InputError(f"{file} must map each image's name to its labels, or be a COCO file")
    return None


def _read_fsc_entry(file: Path, name: str, entry: Any, folder: Folder) -> LabelledImage:
    place = f"{file}, key {name!r}"
    with _blaming(place):
        corners = _rows(entry, "box_examples_coordinates", (4, 2))
        points = _rows(entry, "points", (2,))
        boxes = _rows(entry, "boxes", (4,)) if "boxes" in entry else None
        others = {kind: _rows(entry["others"], kind, (4,)) for kind in entry.get("others", {})}
    path = file.parent / "images" / name
    path = path if path.is_file() else folder.image(name, file, place)
    image = LabelledImage(
        path, points, np.hstack([corners.min(axis=1), corners.max(axis=1)]), boxes
    )
    if not len(corners) and boxes is not None:
        image = LabelledImage.of(path, boxes)
    return replace(image, kind=str(entry.get("kind", "")), others=others)


def _read_coco(file: Path, content: dict[str, Any], folder: Folder) -> list[LabelledImage]:
    with _blaming(str(file)):
        names = {each["id"]: str(each["name"]) for each in content.get("categories", [])}
        images, annotations = list(content["images"]), list(content["annotations"])
    paths: dict[Any, Path] = {}
    for index, image in enumerate(images):
        with _blaming(place := f"{file}, images[{index}]"):
            if image["id"] in paths:
                raise ValueError(f"the id {image['id']!r} is used twice")
            paths[image["id"]] = path = folder.image(image["file_name"], file, place)
            declared, size = (image.get("width"), image.get("height")), image_size(path)
            if all(declared) and tuple(map(float, declared)) != size:
                raise ValueError(
                    f"the labels are for {declared[0]}x{declared[1]} pixels, but {path.name} shows "
                    f"as {size[0]}x{size[1]}; it was resized, or its rotation was ignored"
                )

    objects = defaultdict(list)
    crowded = set()
    for index, each in enumerate(annotations):
        with _blaming(place := f"{file}, annotations[{index}]"):
            if each["image_id"] not in paths:
                raise ValueError(f"no image has the id {each['image_id']!r}")
            if len(each["bbox"]) != 4:
                raise ValueError("bbox must be [x, y, width, height]")
            x, y, width, height = map(float, each["bbox"])
            name = names.get(each.get("category_id"), str(each.get("category_id")))
            objects[each["image_id"]].append(((x, y, x + width, y + height), name, place))
            if each.get("iscrowd"):
                crowded.add(each["image_id"])
    if crowded:
        log.warning(
            "%s: left out %d images whose `iscrowd` regions hide the count", file, len(crowded)
        )

    labelled = []
    for key, path in paths.items():
        if key not in crowded:
            boxes, classes, places = zip(*objects[key], strict=True) if key in objects else [()] * 3
            rows = np.array(boxes).reshape(-1, 4)
            check_rows(rows, path, places)
            labelled.append(LabelledImage.of(path, rows, classes))
    return labelled


def _rows(entry: dict[str, Any], key: str, shape: tuple[int, ...]) -> np.ndarray:
    array = np.array(entry[key], dtype=np.float64)
    if (array.shape != (0,) and array.shape[1:] != shape) or not np.isfinite(array).all():
        raise ValueError(f"{key} must hold finite numbers in shape {('N', *shape)}")
    return array.reshape(-1, *shape)


@contextmanager
def _blaming(place: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"{place}: {error} is missing") from error
    except (AttributeError, OverflowError, TypeError, ValueError) as error:
        raise InputError(f"{place}: {error}") from error
