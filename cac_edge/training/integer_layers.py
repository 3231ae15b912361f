"""The INT8 graph of a model whose transformer weights are stored as 8-bit integers already."""

from collections.abc import Iterable

import numpy as np
import onnx
from onnx import helper, numpy_helper

from cac_edge.model_file import SCALES, Model, Skeleton
from cac_edge.runtime.onnx_cpu import import_onnxruntime
from cac_edge.training.export import weight_name, without_weights
from cac_edge.training.graph_edits import insert, make_node, prune

# A layer stays FP32 if its largest input is this many times the inputs' standard deviation.
# DINOv2 has one, which writes to the registers, and 8 bits would leave the patches nothing.
MOST_PEAK_RATIO = 150


def integer_skeleton(model: Model, windows: Iterable[np.ndarray]) -> Skeleton:
    """The `window` graph, with each layer's inputs rounded to 8 bits over their own range."""
    source = onnx.load_from_string(model.graph("window"))
    graph = source.graph
    layers = [node for node in graph.node if node.op_type == "Gemm"]
    ratios = _peak_ratios(source, [layer.input[0] for layer in layers], windows)
    layers = [layer for layer, ratio in zip(layers, ratios, strict=True) if ratio < MOST_PEAK_RATIO]
    for layer in layers:
        (tokens, weight, bias), result = layer.input, layer.output[0]
        stored = next(each for each in graph.initializer if each.name == weight)
        stored.CopyFrom(numpy_helper.from_array(model.weights[weight_name(weight)], weight))
        inputs = tokens, f"{result}.weight", model.weights[weight_name(weight) + SCALES], "", bias
        insert(
            graph,
            layer,
            make_node(graph, "Transpose", weight, to=inputs[1]),
            make_node(graph, "DynamicQuantizeMatMul", *inputs, to=result, domain="com.microsoft"),
        )
        graph.node.remove(layer)
    prune(graph)
    source.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    integers = tuple(weight_name(layer.input[1]) for layer in layers)
    return without_weights(source, model.weights, "<f4")._replace(integers=integers)


def _peak_ratios(
    source: onnx.ModelProto, names: list[str], windows: Iterable[np.ndarray]
) -> np.ndarray:
    probed = onnx.ModelProto()
    probed.CopyFrom(source)
    probed.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in names)
    session = import_onnxruntime().InferenceSession(probed.SerializeToString())
    runs = (session.run(names, {"frame": window}) for window in windows)
    return np.asarray(np.mean([[abs(each).max() / each.std() for each in run] for run in runs], 0))
