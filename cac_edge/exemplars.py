"""Examples of one target, kept as image crops so that any model can embed them."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cac_edge.archive import Format
from cac_edge.boxes import centres, check_boxes, check_negatives, distances_in_sides, mean_size
from cac_edge.errors import InputError
from cac_edge.files import PathLike, replacing
from cac_edge.media.images import ImageLike, as_frame
from cac_edge.pixels import Pixels
from cac_edge.scaling import resize

FORMAT = Format("cac-edge exemplars", 3, InputError)
CROP_FOLDERS = {"examples": "crops", "negatives": "negatives"}  # In the file, by header entry.
DEFAULT_NAME = "object"
MAX_EXAMPLES = 256
# A crop reaches this many object sizes from the example's centre, and keeps this many pixels
# per object at most: room for models that look further or closer than today's.
CONTEXT_SIZES = 3.5
KEPT_OBJECT_PX = 64
REACH = 0.5  # The ellipse that fills a box, in its sides.


class Example(NamedTuple):
    crop: np.ndarray
    box: np.ndarray  # In the crop's pixels.
    scale: float  # Crop pixels per pixel of the image that it was cut from.
    origin: int = 0  # That image's fingerprint. Format 1 lacks it.
    # The box in that image's pixels. A correction's may cross the border. Formats 1 and 2 lack it.
    place: np.ndarray | None = None
    corrected: bool = False  # Whether `Counter.correct` made it.
    reach: float = REACH  # How far round its centre a correction or negative holds in its image.
    usual_size: float | None = None  # Of the target in that image, for a correction or negative.

    @property
    def centre(self) -> np.ndarray:
        """That of its place."""
        assert self.place is not None
        return centres(self.place)

    def distances(self, points: np.ndarray) -> np.ndarray:
        """From the centre of its place, in the sides of that."""
        assert self.place is not None
        return distances_in_sides(points, self.place)

    @property
    def size(self) -> float:
        """sqrt(width x height), in pixels of the image that it was cut from."""
        return mean_size(self.box[None] / self.scale)


@dataclass(frozen=True, eq=False)
class Exemplars:
    """What to count. Made by `Counter.embed`; `a + b` joins two sets of one target."""

    examples: tuple[Example, ...] = field(repr=False)
    name: str = DEFAULT_NAME
    negatives: tuple[Example, ...] = field(default=(), repr=False)
    """Things that must not be counted."""

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip() or not self.name.isprintable():
            raise InputError(f"a target's name must be printable text, not {self.name!r}")
        check_number(len(self.drawn), len(self.negatives), len(self) - len(self.drawn))

    @classmethod
    def cut(
        cls,
        image: ImageLike,
        boxes: ArrayLike | None,
        name: str = DEFAULT_NAME,
        negatives: ArrayLike | None = None,
    ) -> "Exemplars":
        frame = as_frame(image)
        wanted = check_boxes(boxes, frame.shape[1], frame.shape[0])
        check_number(len(wanted))
        cut = partial(cut_example, frame, size=mean_size(wanted), origin=fingerprint(frame))
        return cls(tuple(map(cut, wanted)), name).with_negatives(frame, negatives)

    def with_negatives(self, image: ImageLike, boxes: ArrayLike | None) -> "Exemplars":
        """With more boxes round things that must not be counted, in any image."""
        frame = as_frame(image)
        origin = fingerprint(frame)
        unwanted = check_negatives(boxes, places(self.examples, origin), *frame.shape[1::-1])
        if not len(unwanted):
            return self
        check_number(len(self.drawn), len(self.negatives) + len(unwanted))
        size = self.usual_sizes.get(origin) or mean_size(unwanted)
        cut = (cut_example(frame, box, size, origin)._replace(usual_size=size) for box in unwanted)
        return replace(self, negatives=(*self.negatives, *cut))

    @property
    def drawn(self) -> tuple[Example, ...]:
        """The examples that no correction added. They alone set the scale."""
        return tuple(example for example in self.examples if not example.corrected)

    @property
    def size(self) -> float:
        """The mean sqrt(width x height) of the drawn examples, in pixels of their images."""
        return _mean_size(self.drawn)

    @property
    def sizes_by_origin(self) -> dict[int, float]:
        """The same for each image apart, since they may have been taken from other heights."""
        return _sizes_by_origin(self.drawn)

    @property
    def usual_sizes(self) -> dict[int, float]:
        """`sizes_by_origin`, and the best guess for images with only corrections or negatives."""
        every = (*self.negatives, *self.examples)
        guesses = {each.origin: each.usual_size or each.size for each in every}
        return guesses | self.sizes_by_origin

    @property
    def size_ratio(self) -> float:
        """How many times as large as the smallest example the largest is, allowing for height."""
        usual = self.sizes_by_origin
        sizes = [example.size / usual[example.origin] for example in self.drawn]
        return max(sizes) / min(sizes)

    def __len__(self) -> int:
        return len(self.examples)

    def __add__(self, other: "Exemplars") -> "Exemplars":
        if not isinstance(other, Exemplars):
            return NotImplemented
        name = other.name if self.name == DEFAULT_NAME else self.name
        if other.name not in (name, DEFAULT_NAME):
            raise InputError(
                f"cannot join the targets {self.name!r} and {other.name!r}; give them one name, "
                "or pass them as a list to count each"
            )
        return Exemplars(self.examples + other.examples, name, self.negatives + other.negatives)

    def save(self, path: PathLike) -> None:
        with replacing(path) as draft:
            draft.write_bytes(bytes(self))

    def __bytes__(self) -> bytes:
        header: dict[str, Any] = {"name": self.name}
        crops: dict[str, np.ndarray] = {}
        for kind, folder in CROP_FOLDERS.items():
            header[kind] = [_entry(each) for each in getattr(self, kind)]
            crops |= {f"{folder}/{n}": each.crop for n, each in enumerate(getattr(self, kind))}
        return FORMAT.pack(header, crops)

    @classmethod
    def load(cls, path: PathLike, content: bytes | None = None) -> "Exemplars":
        """From a file, or from `content` that `bytes(exemplars)` gave and `path` only names."""
        with FORMAT.read(path, content) as (header, arrays):
            header = {"negatives": [], **header}
            examples, negatives = (
                tuple(_stored(each, arrays[f"{folder}/{n}"]) for n, each in enumerate(header[kind]))
                for kind, folder in CROP_FOLDERS.items()
            )
            return cls(examples, header["name"], negatives)


def fingerprint(frame: Pixels) -> int:
    """Tells an image that examples were cut from, where their size needs no search."""
    return zlib.crc32(np.asarray(frame[:: len(frame) // 32 + 1]).tobytes(), len(frame))


def places(examples: Sequence[Example], origin: int) -> np.ndarray:
    """The boxes of those that were cut from the image with this fingerprint."""
    boxes = [each.place for each in examples if each.origin == origin and each.place is not None]
    return np.reshape(boxes, (-1, 4))


def _mean_size(examples: Sequence[Example]) -> float:
    return mean_size(np.array([example.box / example.scale for example in examples]))


def _sizes_by_origin(examples: Sequence[Example]) -> dict[int, float]:
    groups: dict[int, list[Example]] = {}
    for example in examples:
        groups.setdefault(example.origin, []).append(example)
    return {origin: _mean_size(group) for origin, group in groups.items()}


def check_number(count: int, negatives: int = 0, added: int = 0) -> None:
    if not 1 <= count <= MAX_EXAMPLES:
        raise InputError(f"a target takes 1 to {MAX_EXAMPLES} examples, not {count}; 3 is typical")
    if count + added > MAX_EXAMPLES:
        raise InputError(f"a target takes {MAX_EXAMPLES} examples and added objects at most")
    if negatives > MAX_EXAMPLES:
        raise InputError(f"a target takes {MAX_EXAMPLES} negatives and removed objects at most")


def cut_example(frame: np.ndarray, box: np.ndarray, size: float, origin: int) -> Example:
    """The box with its surroundings, in a frame whose objects are usually `size` pixels across."""
    centre, reach = (box[:2] + box[2:]) / 2, CONTEXT_SIZES * size
    left, top = np.floor(np.minimum(centre - reach, box[:2]).clip(0)).astype(int)
    right, bottom = np.ceil(np.maximum(centre + reach, box[2:])).astype(int)
    scale = min(KEPT_OBJECT_PX / size, 1.0)
    crop, factors = resize(frame[top:bottom, left:right], scale)
    inner = (box - [left, top] * 2) * np.tile(factors, 2)
    return Example(crop.copy(), inner, scale, origin, box)


def _entry(example: Example) -> dict[str, Any]:
    """What a file's header says about an example."""
    return {
        "box": example.box.tolist(),
        "scale": example.scale,
        "origin": example.origin,
        "place": None if example.place is None else example.place.tolist(),
        "corrected": example.corrected,
        "reach": example.reach,
        "usual_size": example.usual_size,
    }


def _stored(entry: dict[str, Any], crop: np.ndarray) -> Example:
    crop, box = as_frame(crop), np.array(entry["box"], float)
    left, top, right, bottom = box
    height, width = crop.shape[:2]
    inside = 0 <= left < right <= width + 1 and 0 <= top < bottom <= height + 1
    if not (inside and 1e-4 < entry["scale"] <= 1):
        raise ValueError("an example has an impossible box or scale")
    place, corrected = entry.get("place"), bool(entry.get("corrected"))
    if place is not None or corrected:
        left, top, right, bottom = place = np.array(place, float)
        if not (-np.inf < left < right < np.inf and -np.inf < top < bottom < np.inf):
            raise ValueError("an example has an impossible place")
    reach, usual_size = entry.get("reach", REACH), entry.get("usual_size")
    if not (0 < reach <= REACH and (usual_size is None or 0 < usual_size < np.inf)):
        raise ValueError("an example has an impossible reach or usual size")
    origin = int(entry.get("origin", 0))
    return Example(crop, box, entry["scale"], origin, place, corrected, reach, usual_size)
