"""A model: its weights, stored once, the ONNX graphs that use them, and how to feed and read it."""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import onnx

from cac_edge.archive import Format
from cac_edge.errors import ModelError
from cac_edge.files import PathLike

FORMAT = Format("cac-edge model", 1, ModelError)
SHIPPED = Path(__file__).parent / "weights"
SUFFIX = ".model"
GRAPHS = ("embed", "count", "count_fp16")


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
    vector_size: int
    threshold_ratio: float  # The default threshold is this times the examples' own mean score,
    threshold_min: float  # kept between these two.
    threshold_max: float
    merge_distance: float  # Peaks nearer than this, in object sizes, are one object.


@dataclass(frozen=True, eq=False)
class Model:
    spec: Spec
    weights: dict[str, np.ndarray]
    skeletons: dict[str, bytes]  # Each graph with the data of its weights left out.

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
            skeletons = {name: arrays.pop(f"graphs/{name}").tobytes() for name in GRAPHS}
            return cls(Spec(**header["spec"]), arrays, skeletons)

    def save(self, path: PathLike) -> None:
        graphs = {f"graphs/{n}": np.frombuffer(g, np.uint8) for n, g in self.skeletons.items()}
        FORMAT.write(path, {"spec": asdict(self.spec)}, self.weights | graphs)

    def graph(self, name: str) -> bytes:
        """A complete ONNX model, with the weights in the precision that it declares."""
        model = onnx.load_model_from_string(self.skeletons[name])
        for tensor in model.graph.initializer:
            if tensor.name in self.weights:
                dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)
                tensor.raw_data = self.weights[tensor.name].astype(dtype).tobytes()
        return bytes(model.SerializeToString())
