"""A model's INT8 graph, calibrated on the frames that counting would give it."""

import logging
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

from cac_edge.embedding import Embedder
from cac_edge.errors import InputError, ModelError
from cac_edge.evaluation import examples_of
from cac_edge.labels import LabelledImage
from cac_edge.looking import window
from cac_edge.media.images import read_image
from cac_edge.model_file import INT8, Model, Skeleton
from cac_edge.runtime.onnx_cpu import int8_pixels
from cac_edge.runtime.tiling import padded
from cac_edge.scaling import resize, stretch
from cac_edge.training.graph_edits import double_by_copying, widen_stem
from cac_edge.training.integer_layers import integer_skeleton

# isort: split
from onnxruntime import quantization  # After cac_edge has switched its telemetry off.

MOST_IMAGES, MOST_WINDOWS = 300, 16
WINDOW_SIZES = 32


def quantise(model: Model, images: Sequence[LabelledImage]) -> Model:
    """Convolutions, or a transformer's layers, get 8-bit weights and inputs. The rest is FP32."""
    if not model.spec.finds_points:
        raise ModelError(f"{model.spec.name} finds no points; only edge and gmn models have INT8")
    usable = [image for image in images if len(image.examples)]
    if not usable:
        raise InputError("calibrating needs images with labelled objects")
    if model.spec.key_channels:
        side, some = model.spec.side_multiple, usable[:: len(usable) // MOST_WINDOWS + 1]
        skeleton = integer_skeleton(model, (stretch(read_image(i.path), side, side) for i in some))
        return replace(model, skeletons=model.skeletons | {INT8: skeleton})
    source = onnx.load_from_string(model.graph("count"))
    widen_stem(source.graph)
    # The library's advice to prepare the graph would not apply, and would set up the root logger.
    with tempfile.TemporaryDirectory() as folder, _silence():
        path = Path(folder) / "int8.onnx"
        quantization.quantize_static(
            source,
            path,
            _Feeds(_feeds(model, usable[:: len(usable) // MOST_IMAGES + 1])),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            nodes_to_quantize=_integer_nodes(source.graph),
            # The mean of each image's extremes: rare outliers would cost every value precision.
            extra_options={"CalibMovingAverage": True},
        )
        graph = onnx.load(path)
    double_by_copying(graph.graph)
    del graph.graph.value_info[:]
    content = np.frombuffer(graph.SerializeToString(), np.uint8)
    return replace(model, skeletons=model.skeletons | {INT8: Skeleton(content, "|i1", {})})


@contextmanager
def _silence() -> Iterator[None]:
    logging.root.addHandler(handler := logging.NullHandler())
    try:
        yield
    finally:
        logging.root.removeHandler(handler)


class _Feeds(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, feeds: Iterator[dict[str, np.ndarray]]) -> None:
        self._feeds = feeds

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._feeds, None)


def _feeds(model: Model, images: Sequence[LabelledImage]) -> Iterator[dict[str, np.ndarray]]:
    spec, embedder = model.spec, Embedder(model)
    for image in images:
        frame = read_image(image.path)
        target = embedder(examples_of(image, frame))
        part, _ = window(frame, WINDOW_SIZES * target.size, image.examples[0, :2])
        scaled = padded(resize(part, spec.object_size / target.size)[0], spec)
        yield {"frame": int8_pixels(scaled), "slots": target.slots}


def _integer_nodes(graph: onnx.GraphProto) -> list[str]:
    """Every convolution but the last, and the steps that take nothing but their maps."""
    last = [node for node in graph.node if node.op_type == "Conv"][-1]
    names, maps = [], set[str]()
    for node in graph.node:
        inputs = node.input if node.op_type == "Add" else node.input[:1]
        follows = node.op_type in ("Relu", "Add", "Resize", "MaxPool") and maps >= {*inputs}
        if follows or (node.op_type == "Conv" and node != last):
            names.append(node.name)
            maps |= {*node.output}
    return names
