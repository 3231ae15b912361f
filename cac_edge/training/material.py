"""The cut-outs, backgrounds and labelled photos that scenes are made from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple, TypeVar

import cv2
import numpy as np
from numpy.random import Generator

from cac_edge.errors import InputError
from cac_edge.labels import LabelledImage, read_sets
from cac_edge.media.images import list_images, read_image

T = TypeVar("T")


class Photo(NamedTuple):
    path: Path
    boxes: dict[str, np.ndarray]  # By class.
    family: str  # The photos of one family may show the same things.
    complete: bool  # Whether its smallest objects are labelled too.


@dataclass(frozen=True)
class Material:
    cutouts: list[list[Path]]  # By kind.
    backgrounds: list[Path]
    photos: list[list[Photo]]  # By set.

    @classmethod
    def find(
        cls,
        folder: Path,
        alike: Sequence[Sequence[str]] = (),
        incomplete: Sequence[str] = (),
        same: Sequence[Sequence[str]] = (),
    ) -> "Material":
        """`alike` names sets that form one family, and `incomplete` those with gaps.

        The sets of a group in `same` become one, so that examples from one are asked of another.
        """
        cutouts = [
            list_images(kind) for kind in sorted(folder.glob("cutouts/*/*/")) if kind.is_dir()
        ]
        cutouts = [files for files in cutouts if files]
        backgrounds = list_images(folder / "backgrounds", recursive=True)
        if not cutouts or not backgrounds:
            raise InputError(f"{folder} needs images in cutouts/SOURCE/KIND/ and in backgrounds/")
        sets = read_sets(folder / "real") if (folder / "real").is_dir() else {}
        for name, photos in sets.items():
            if any(photo.boxes is None or not len(photo.boxes) for photo in photos):
                raise InputError(f"the set {name} needs `boxes` for every image to be trained on")
        families = {name: group[0] for group in alike for name in group}
        joined = {name: group[0] for group in same for name in group}
        labelled: dict[str, list[Photo]] = {}
        for name, images in sets.items():
            labelled.setdefault(joined.get(name, name), []).extend(
                _photo(image, families.get(name, name), name not in incomplete) for image in images
            )
        return cls(cutouts, backgrounds, list(labelled.values()))


def _photo(image: LabelledImage, family: str, complete: bool) -> Photo:
    assert image.boxes is not None
    classes = {image.kind: image.boxes, **image.others}
    return Photo(image.path, {n: b for n, b in classes.items() if len(b)}, family, complete)


def pick(rng: Generator, options: Sequence[T]) -> T:
    return options[int(rng.integers(len(options)))]


cached_image = lru_cache(maxsize=2560)(read_image)


@cache
def cached_cutout(path: Path) -> np.ndarray:
    """Small uint8 BGRA."""
    image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if image is None or image.dtype != np.uint8:
        raise InputError(f"the cut-out {path} is not an 8-bit image")
    image = cv2.cvtColor(image, cv2.COLOR_BGR2BGRA) if image.shape[2:] != (4,) else image
    factor = min(96 / max(image.shape), 1)
    return cv2.resize(image, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
