"""Examples of one target, kept as image crops so that any model can embed them."""

import logging
import zlib
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cac_edge.archive import Format
from cac_edge.boxes import check_boxes, mean_size
from cac_edge.errors import InputError
from cac_edge.files import PathLike, replacing
from cac_edge.media.images import ImageLike, as_frame
from cac_edge.pixels import Pixels
from cac_edge.scaling import resize

log = logging.getLogger(__name__)

FORMAT = Format("cac-edge exemplars", 2, InputError)
DEFAULT_NAME = "object"
MAX_EXAMPLES = 256
MOST_SIZE_RATIO = 4  # One scale serves objects from half to twice the usual size.
# A crop reaches this many object sizes from the example's centre, and keeps this many pixels
# per object at most: room for models that look further or closer than today's.
CONTEXT_SIZES = 3.5
KEPT_OBJECT_PX = 64


class Example(NamedTuple):
    crop: np.ndarray
    box: np.ndarray  # In the crop's pixels.
    scale: float  # Crop pixels per pixel of the image that it was cut from.
    origin: int = 0  # That image's fingerprint. Format 1 lacks it.


@dataclass(frozen=True, eq=False)
class Exemplars:
    """What to count. Made by `Counter.embed`; `a + b` joins two sets of one target."""

    examples: tuple[Example, ...] = field(repr=False)
    name: str = DEFAULT_NAME

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip() or not self.name.isprintable():
            raise InputError(f"a target's name must be printable text, not {self.name!r}")
        _check_number(len(self))

    @classmethod
    def cut(cls, image: ImageLike, boxes: ArrayLike, name: str = DEFAULT_NAME) -> "Exemplars":
        frame = as_frame(image)
        checked = check_boxes(boxes, frame.shape[1], frame.shape[0])
        _check_number(len(checked))
        size, origin = mean_size(checked), fingerprint(frame)
        return cls(tuple(_cut(frame, box, size, origin) for box in checked), name)

    @property
    def size(self) -> float:
        """The mean sqrt(width x height) of the examples, in pixels of their images."""
        return mean_size(np.array([example.box / example.scale for example in self.examples]))

    @property
    def sizes_by_origin(self) -> dict[int, float]:
        """The same for each image apart, since they may have been taken from other heights."""
        boxes: dict[int, list[np.ndarray]] = {}
        for example in self.examples:
            boxes.setdefault(example.origin, []).append(example.box / example.scale)
        return {origin: mean_size(np.array(each)) for origin, each in boxes.items()}

    def warn_of_disagreement(self) -> None:
        usual = self.sizes_by_origin
        sizes = [mean_size(e.box[None] / e.scale) / usual[e.origin] for e in self.examples]
        if (ratio := max(sizes) / min(sizes)) > MOST_SIZE_RATIO:
            log.warning(
                "one example of %r is %.0f times as large as another, so objects may be missed; "
                "check the boxes, or make a target of each size",
                self.name,
                ratio,
            )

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
        return Exemplars(self.examples + other.examples, name)

    def save(self, path: PathLike) -> None:
        with replacing(path) as draft:
            draft.write_bytes(bytes(self))

    def __bytes__(self) -> bytes:
        places = [
            {"box": each.box.tolist(), "scale": each.scale, "origin": each.origin}
            for each in self.examples
        ]
        crops = {f"crops/{index}": example.crop for index, example in enumerate(self.examples)}
        return FORMAT.pack({"name": self.name, "examples": places}, crops)

    @classmethod
    def load(cls, path: PathLike, content: bytes | None = None) -> "Exemplars":
        """From a file, or from `content` that `bytes(exemplars)` gave and `path` only names."""
        with FORMAT.read(path, content) as (header, arrays):
            examples = []
            for index, place in enumerate(header["examples"]):
                crop, box = as_frame(arrays[f"crops/{index}"]), np.array(place["box"], float)
                left, top, right, bottom = box
                height, width = crop.shape[:2]
                inside = 0 <= left < right <= width + 1 and 0 <= top < bottom <= height + 1
                if not (inside and 1e-4 < place["scale"] <= 1):
                    raise ValueError(f"example {index} has an impossible box or scale")
                examples.append(Example(crop, box, place["scale"], int(place.get("origin", 0))))
            return cls(tuple(examples), header["name"])


def fingerprint(frame: Pixels) -> int:
    """Tells an image that examples were cut from, where their size needs no search."""
    return zlib.crc32(np.asarray(frame[:: len(frame) // 32 + 1]).tobytes(), len(frame))


def _check_number(count: int) -> None:
    if not 1 <= count <= MAX_EXAMPLES:
        raise InputError(f"a target takes 1 to {MAX_EXAMPLES} examples, not {count}; 3 is typical")


def _cut(frame: np.ndarray, box: np.ndarray, size: float, origin: int) -> Example:
    centre, reach = (box[:2] + box[2:]) / 2, CONTEXT_SIZES * size
    left, top = np.floor(np.minimum(centre - reach, box[:2]).clip(0)).astype(int)
    right, bottom = np.ceil(np.maximum(centre + reach, box[2:])).astype(int)
    scale = min(KEPT_OBJECT_PX / size, 1.0)
    crop, factors = resize(frame[top:bottom, left:right], scale)
    return Example(crop.copy(), (box - [left, top] * 2) * np.tile(factors, 2), scale, origin)
