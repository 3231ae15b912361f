"""Labelled image sets in FSC-147's layout: `images/` beside `annotations.json`."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cac_edge.errors import InputError

LABEL_FILE = "annotations.json"


@dataclass(frozen=True)
class LabelledImage:
    path: Path
    points: np.ndarray
    examples: np.ndarray
    boxes: np.ndarray | None  # One per point, where the set has them.


def read_sets(folder: Path) -> dict[str, list[LabelledImage]]:
    """The set in `folder`, or each set one level below it, by name."""
    files = list(folder.glob(LABEL_FILE)) or sorted(folder.glob(f"*/{LABEL_FILE}"))
    if not files:
        raise InputError(f"found no {LABEL_FILE} in {folder} or in the folders directly inside it")
    return {file.parent.absolute().name: _read_set(file) for file in files}


def _read_set(file: Path) -> list[LabelledImage]:
    try:
        entries = json.loads(file.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {file}: {error}") from error
    if not isinstance(entries, dict) or not entries:
        raise InputError(f"{file} must map each image's name to its labels")
    images = []
    for name, entry in entries.items():
        try:
            images.append(_read_entry(file.parent / "images" / name, entry))
        except KeyError as error:
            raise InputError(f"{file}, key {name!r}: {error} is missing") from error
        except (TypeError, ValueError) as error:
            raise InputError(f"{file}, key {name!r}: {error}") from error
    return images


def _read_entry(path: Path, entry: dict[str, Any]) -> LabelledImage:
    corners = _rows(entry, "box_examples_coordinates", (4, 2))
    examples = np.hstack([corners.min(axis=1), corners.max(axis=1)])
    boxes = _rows(entry, "boxes", (4,)) if "boxes" in entry else None
    return LabelledImage(path, _rows(entry, "points", (2,)), examples, boxes)


def _rows(entry: dict[str, Any], key: str, shape: tuple[int, ...]) -> np.ndarray:
    array = np.array(entry[key], dtype=np.float64)
    if (array.shape != (0,) and array.shape[1:] != shape) or not np.isfinite(array).all():
        raise ValueError(f"{key} must hold finite numbers in shape {('N', *shape)}")
    return array.reshape(-1, *shape)
