"""Boxes are rows of (x1, y1, x2, y2) in pixels, with (0, 0) at the image's top left corner."""

import re
from collections.abc import Sized

import numpy as np
from numpy.typing import ArrayLike

from cac_edge.errors import InputError

# Drawing tools and label files overshoot the border. Less than this share shows too little.
LEAST_SHARE_INSIDE = 0.5
SAME_OBJECT_IOU = 0.6


def check_boxes(boxes: ArrayLike | None, width: int, height: int) -> np.ndarray:
    """The boxes clipped to the image, as (N, 4) floats, or an error that names a bad one."""
    try:
        array = np.array([] if boxes is None else boxes, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"boxes must be rows of four numbers (x1, y1, x2, y2): {error}") from error
    if not array.size:
        raise InputError("no example boxes; give at least one (x1, y1, x2, y2)")
    if array.ndim > 2 or array.shape[-1:] != (4,):
        raise InputError(f"boxes must have shape (N, 4), as (x1, y1, x2, y2), not {array.shape}")
    array = array.reshape(-1, 4)
    inside = array.clip(0, [width, height] * 2)
    with np.errstate(all="ignore"):
        sides, kept = array[:, 2:] - array[:, :2], inside[:, 2:] - inside[:, :2]
        share = (kept / sides).prod(axis=1, keepdims=True)
        faults = {
            "is not finite": ~np.isfinite(array),
            "is inverted; the order is x1, y1, x2, y2, not x, y, width, height": sides < 0,
            "is empty": sides == 0,
            f"lies mostly outside the {width}x{height} image; at least half of it must be inside": (
                share < LEAST_SHARE_INSIDE
            ),
            "covers under a pixel; give pixels, not fractions": kept < 1,
        }
    _refuse_faulty("box", array, faults)
    return inside


def check_negatives(
    negatives: ArrayLike | None, examples: np.ndarray, width: int, height: int
) -> np.ndarray:
    """As `check_boxes`, but there may be none, and none may lie on an example."""
    if is_empty(negatives):
        return np.zeros((0, 4))
    checked = check_boxes(negatives, width, height)
    for box in checked:
        if (overlaps(box, examples) > SAME_OBJECT_IOU).any():
            raise InputError(f"the box {written(box)} is both an example and a negative")
    return checked


def is_empty(rows: ArrayLike | None) -> bool:
    return rows is None or (isinstance(rows, Sized) and not len(rows))


def check_points(points: ArrayLike | None, width: int, height: int) -> np.ndarray:
    """The points as (N, 2) floats, or an error that names a bad one. There may be none."""
    try:
        array = np.array([] if points is None else points, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"points must be rows of two numbers (x, y): {error}") from error
    if array.shape != (0,) and (array.ndim > 2 or array.shape[-1:] != (2,)):
        raise InputError(f"points must have shape (N, 2), as (x, y), not {array.shape}")
    array = array.reshape(-1, 2)
    faults = {
        "is not finite": ~np.isfinite(array),
        f"lies outside the {width}x{height} image": (array < 0) | (array > [width, height]),
    }
    _refuse_faulty("point", array, faults)
    return array


def _refuse_faulty(what: str, rows: np.ndarray, faults: dict[str, np.ndarray]) -> None:
    for fault, found in faults.items():
        if found.any():
            raise InputError(f"the {what} {written(rows[found.any(axis=1)][0])} {fault}")


def overlaps(box: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """The intersection over union of one box with each of several."""
    shared = (np.minimum(box[2:], boxes[:, 2:]) - np.maximum(box[:2], boxes[:, :2])).clip(0)
    both = (box[2:] - box[:2]).prod() + (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    return np.asarray(shared.prod(axis=1) / (both - shared.prod(axis=1)))


def written(numbers: np.ndarray) -> str:
    """A box or a point, for a message."""
    return f"({', '.join(f'{value:g}' for value in numbers)})"


def mean_size(boxes: np.ndarray) -> float:
    """The mean of sqrt(width x height): the one number that stands for an object's size."""
    return float(np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(axis=1)).mean())


def centres(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def sides_of(boxes: np.ndarray) -> np.ndarray:
    return np.asarray(boxes[..., 2:] - boxes[..., :2])


def boxes_round(points: np.ndarray, sides: np.ndarray) -> np.ndarray:
    return np.concatenate([points - sides / 2, points + sides / 2], axis=-1)


def distances_in_sides(points: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """From a box's centre: 0.5 on the ellipse that fills the box. Either may be one or many."""
    return np.asarray(np.linalg.norm((points - centres(boxes)) / sides_of(boxes), axis=-1))


def parse_box(text: str) -> list[float]:
    """Four numbers as people type or paste them: 1,2,3,4 or (1, 2, 3, 4) or 1;2;3;4."""
    if len(numbers := typed_numbers(text)) != 4:
        raise InputError(f"a box is four numbers, x1,y1,x2,y2, not {text!r}")
    return numbers


def parse_point(text: str) -> list[float]:
    if len(numbers := typed_numbers(text)) != 2:
        raise InputError(f"a point is two numbers, x,y, not {text!r}")
    return numbers


def typed_numbers(text: str) -> list[float]:
    """None at all, if anything else is among them."""
    bare = re.sub(r"[()\[\]]", " ", text).strip()
    try:
        return [float(part) for part in re.split(r"\s*[,;]\s*|\s+", bare)]
    except ValueError:
        return []
