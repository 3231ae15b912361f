"""The INT8 graph of a model whose transformer weights are stored as 8-bit integers already."""

from collections.abc import Iterable

import numpy as np
import onnx
from onnx import helper, numpy_helper

from cac_edge.model_file import SCALES, Model, Skeleton
from cac_edge.runtime.onnx_cpu import import_onnxruntime
from cac_edge.training.export import without_weights
from cac_edge.training.graph_edits import insert, make_node, prune

# The few largest inputs are clipped, since they would cost all the others their precision.
KEPT_SHARE = 0.99995


def integer_skeleton(model: Model, feeds: Iterable[dict[str, np.ndarray]]) -> Skeleton:
    """Each such layer gets 8-bit inputs too, on a fixed scale, so that tiles still agree."""
    source = onnx.load_from_string(model.graph("count"))
    graph = source.graph
    layers = [n for n in graph.node if n.op_type == "Gemm" and n.input[1] + SCALES in model.weights]
    ranges = _input_ranges(source, [layer.input[0] for layer in layers], feeds)
    for layer, (low, high) in zip(layers, ranges, strict=True):
        (tokens, weight, bias), result = layer.input, layer.output[0]
        stored = next(each for each in graph.initializer if each.name == weight)
        stored.CopyFrom(numpy_helper.from_array(model.weights[weight], weight))
        step = np.float32((high - low) / 255)
        zero, rounded, turned = np.uint8(round(-low / step)), f"{result}.in", f"{result}.weight"
        inputs = rounded, turned, step, model.weights[weight + SCALES], zero, np.int8(0), bias
        insert(
            graph,
            layer,
            make_node(graph, "QuantizeLinear", tokens, step, zero, to=rounded),
            make_node(graph, "Transpose", weight, to=turned),
            make_node(graph, "MatMulIntegerToFloat", *inputs, to=result, domain="com.microsoft"),
        )
        graph.node.remove(layer)
    prune(graph)
    source.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    integers = tuple(name.removesuffix(SCALES) for name in model.weights if name.endswith(SCALES))
    return without_weights(source, model.weights, "<f4")._replace(integers=integers)


def _input_ranges(
    source: onnx.ModelProto, names: list[str], feeds: Iterable[dict[str, np.ndarray]]
) -> np.ndarray:
    probed = onnx.ModelProto()
    probed.CopyFrom(source)
    probed.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in names)
    session = import_onnxruntime().InferenceSession(probed.SerializeToString())
    shares = [1 - KEPT_SHARE, KEPT_SHARE]
    seen = [[np.quantile(each[::7], shares) for each in session.run(names, feed)] for feed in feeds]
    return np.asarray(np.mean(seen, axis=0))
