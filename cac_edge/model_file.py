"""A model: its weights, stored once, the ONNX graphs that use them, and how to feed and read it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from cac_edge.archive import Format
from cac_edge.errors import ModelError
from cac_edge.files import PathLike
from cac_edge.graph_repair import cast_frame_first

FORMAT = Format("cac-edge model", 5, ModelError)
SHIPPED = Path(__file__).parent / "weights"
PHOTO_MODEL, VIDEO_MODEL = "edge-large", "edge"
SUFFIX = ".model"
GRAPHS = ("embed", "count", "count_fp16")
INT8 = "count_int8"  # Optional, since format 4.
# Only a model that has keys has these. The first two are `count` in parts, and its INT8 graph
# takes the place of `window`.
KEY_GRAPHS = ("window", "finish", "match", "pool", "describe", "verify")
KEY_STRIDE = 8
SCALES = ".scales"  # Ends the name of the factors for the rows of a weight that is stored as int8.

Method = Literal["peaks", "integral"]


def default_model(photos: bool) -> str:
    """A person who counts photos can wait a second for the better count. Video cannot."""
    return PHOTO_MODEL if photos else VIDEO_MODEL


@dataclass(frozen=True)
class Spec:
    """Lengths are in pixels of the scaled frame that the network sees."""

    name: str
    architecture: str
    object_size: int  # Frames are scaled until the examples' mean size is this.
    crop_side: int  # The square that each example is embedded in.
    side_multiple: int  # Frames are padded to a multiple of this,
    pad_value: int  # with this grey.
    halo: int  # No output depends on pixels further away.
    map_stride: int
    slots: int
    spare_turns: list[float]  # Slots left over hold the examples turned by these degrees.
    vector_size: int
    threshold: float  # The score that an object must pass by default.
    merge_distance: float  # Peaks nearer than this, in object sizes, are one object.
    # Format 1 lacks the rest, and means these defaults.
    options: dict[str, Any] = field(default_factory=dict)  # Arguments of the architecture.
    method: Method = "peaks"  # How it counts by default.
    density_gain: float = 1.0  # Corrects the integral of the density map.
    # Only a model that takes no examples and finds no points has these: the least and the most
    # for a frame's shorter side, and the most for its longer one.
    frame_sides: list[int] | None = None
    # Format 2 lacks the rest too.
    targets: int = 1  # How many one pass can match, with their slots one after another.
    proposes: bool = False  # Whether slots of zeros ask for whatever repeats.
    measures: bool = False  # Whether its boxes have the sizes of objects unlike the examples'.
    # Format 3 lacks this too. A light model can afford larger tiles, which waste less on halos.
    cpu_tile_side: int = 2048
    # Format 4 lacks this too. A model with a verifier gives its keys after its maps.
    key_channels: int = 0

    @property
    def finds_points(self) -> bool:
        return self.frame_sides is None


class Skeleton(NamedTuple):
    """A serialised ONNX model with its weights cut out, so that filling it needs no `onnx`."""

    content: np.ndarray
    dtype: str
    offsets: dict[str, int]  # Where each weight's bytes belong.
    integers: Sequence[str] = ()  # The weights that it takes as they are stored.


@dataclass(frozen=True, eq=False)
class Model:
    spec: Spec
    weights: dict[str, np.ndarray]
    skeletons: dict[str, Skeleton]

    @classmethod
    def load(cls, name_or_path: PathLike) -> "Model":
        shipped = {path.stem: path for path in SHIPPED.glob(f"*{SUFFIX}")}
        path = shipped.get(str(name_or_path), Path(str(name_or_path)))
        if not path.is_file():
            names = ", ".join(sorted(shipped))
            raise ModelError(
                f"unknown model '{name_or_path}'; give a model file or one of: {names}"
            )
        with FORMAT.read(path) as (header, arrays):
            needed = {*GRAPHS, *(KEY_GRAPHS if header["spec"].get("key_channels") else ())}
            skeletons = {
                name: Skeleton(arrays.pop(f"graphs/{name}"), **header["graphs"][name])
                for name in sorted(needed | {INT8} & {*header["graphs"]})
            }
            if missing := {name for s in skeletons.values() for name in s.offsets} - set(arrays):
                raise ValueError(f"it lacks {min(missing)}")
            header["spec"].pop("likeness", None)  # Formats 3 and 4 set a check that is gone.
            if header["version"] < 5:
                skeletons = {name: _without_zeros(s, arrays) for name, s in skeletons.items()}
            return cls(Spec(**header["spec"]), arrays, skeletons)

    def save(self, path: PathLike) -> None:
        contents = {f"graphs/{name}": s.content for name, s in self.skeletons.items()}
        places = {
            name: {"dtype": s.dtype, "offsets": s.offsets, "integers": s.integers}
            for name, s in self.skeletons.items()
        }
        FORMAT.write(path, {"spec": asdict(self.spec), "graphs": places}, self.weights | contents)

    def graph(self, name: str) -> bytes:
        """A complete ONNX model, with the weights in the precision that it declares."""
        skeleton = self.skeletons[name]
        parts, done = [], 0
        for weight, offset in sorted(skeleton.offsets.items(), key=lambda each: each[1]):
            whole = weight in skeleton.integers
            values = self.weights[weight] if whole else self.values(weight).astype(skeleton.dtype)
            parts += [skeleton.content[done:offset].tobytes(), values.tobytes()]
            done = offset
        content = b"".join([*parts, skeleton.content[done:].tobytes()])
        return cast_frame_first(content) if name == "count_fp16" else content

    def values(self, weight: str) -> np.ndarray:
        """A weight as floating-point numbers, however it is stored."""
        stored, scales = self.weights[weight], self.weights.get(weight + SCALES)
        return stored if scales is None else stored * scales[:, None]


def _without_zeros(skeleton: Skeleton, weights: dict[str, np.ndarray]) -> Skeleton:
    """Before format 5, zeros stood in for the weights."""
    kept, offsets, cut = np.ones(len(skeleton.content), bool), {}, 0
    for weight, start in sorted(skeleton.offsets.items(), key=lambda each: each[1]):
        size = weights[weight].size * np.dtype(skeleton.dtype).itemsize
        kept[start : start + size], offsets[weight] = False, start - cut
        cut += size
    return Skeleton(skeleton.content[kept], skeleton.dtype, offsets)
