"""Rewrites of an exported graph that change no result. Most make it faster on a CPU."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike
from onnx import GraphProto, NodeProto, helper, numpy_helper

from cac_edge.errors import ModelError
from cac_edge.models.layers import PIXEL_MEAN, PIXEL_SPREAD

STEM = "stem"  # The name of the first convolution, once it has been rewritten.


def flatten_stem(graph: GraphProto) -> None:
    """Read each row of BGR pixels as a grey one three times as long, which needs no transposing."""
    conv = _first_conv(graph)
    if conv is None or not _takes_pixels(graph, conv):
        return
    kernel = constant(graph, conv.input[1])
    for attribute in conv.attribute:
        if attribute.name in ("kernel_shape", "strides", "pads"):
            attribute.ints[1::2] = [3 * each for each in attribute.ints[1::2]]
    shape = [len(kernel), 1, kernel.shape[2], -1]
    _feed_stem(
        graph,
        conv,
        make_node(graph, "Reshape", graph.input[0].name, [0, -1], to="stem.rows"),
        make_node(graph, "Unsqueeze", "stem.rows", [0, 1], to="stem.bytes"),
        # The kernel is rearranged by nodes, so that the weights stay as a model file stores them.
        make_node(graph, "Transpose", conv.input[1], to="stem.turned", perm=[0, 2, 3, 1]),
        make_node(graph, "Reshape", "stem.turned", shape, to="stem.kernel"),
    )


def widen_stem(graph: GraphProto) -> None:
    """Take BGRA pixels, as the quick integer kernels need channels in fours. Undoes a flat stem."""
    conv = _first_conv(graph)
    if conv is None or not (conv.name == STEM or _takes_pixels(graph, conv)):
        raise ModelError("the model does not start with a convolution, as edge and gmn do")
    name = conv.input[1]
    if conv.name == STEM:
        name = next(node for node in graph.node if node.name == "stem.turned").input[0]
        for attribute in conv.attribute:
            if attribute.name in ("kernel_shape", "strides", "pads"):
                attribute.ints[1::2] = [each // 3 for each in attribute.ints[1::2]]
    kernel = np.pad(constant(graph, name), [(0, 0), (0, 1), (0, 0), (0, 0)])
    graph.input[0].type.tensor_type.shape.dim[2].dim_value = 4
    conv.input[0] = conv.input[1] = ""
    prune(graph)
    graph.initializer.append(numpy_helper.from_array(kernel, "stem.kernel"))
    _feed_stem(
        graph,
        conv,
        make_node(graph, "Unsqueeze", "frame", [0], to="stem.batch"),
        make_node(graph, "Transpose", "stem.batch", to="stem.bytes", perm=[0, 3, 1, 2]),
    )


def restore_matrices(graph: GraphProto, weights: Mapping[str, np.ndarray]) -> None:
    """Give the graph the weights that the exporter replaced with nameless, transposed copies."""
    named = {each.name for each in graph.initializer}
    lacking = {
        (matrix.T.shape, matrix.T.tobytes()): name
        for name, matrix in weights.items()
        if matrix.ndim == 2 and name not in named
    }
    for stored in graph.initializer:
        copy = numpy_helper.to_array(stored)
        if name := lacking.pop((copy.shape, copy.tobytes()), None):
            graph.node.insert(0, make_node(graph, "Transpose", name, to=stored.name, perm=[1, 0]))
            stored.CopyFrom(numpy_helper.from_array(weights[name], name))


def double_by_copying(graph: GraphProto) -> None:
    """Upsample quantised maps by joining copies, which is several times faster than Resize."""
    makers = {name: node for node in graph.node for name in node.output}
    for resize in [node for node in graph.node if node.op_type == "Resize"]:
        before = makers[resize.input[0]]
        users = [node for node in graph.node if resize.output[0] in node.input]
        mode = helper.get_node_attr_value(resize, "mode")
        if mode != b"nearest" or [node.op_type for node in users] != ["QuantizeLinear"]:
            continue
        if constant(graph, resize.input[2]).tolist() != [1, 1, 2, 2]:
            continue
        last, wide, both, sides, shape, large = (f"{resize.name}.{step}" for step in range(6))
        insert(
            graph,
            users[0],
            make_node(graph, "Transpose", before.input[0], to=last, perm=[0, 2, 3, 1]),
            make_node(graph, "Concat", last, last, to=wide, axis=3),
            make_node(graph, "Concat", wide, wide, to=both, axis=2),
            make_node(graph, "Shape", last, to=sides),
            make_node(graph, "Mul", sides, [1, 2, 2, 1], to=shape),
            make_node(graph, "Reshape", both, shape, to=large),
            make_node(graph, "Transpose", large, to=users[0].output[0], perm=[0, 3, 1, 2]),
        )
        graph.node.remove(users[0])
    prune(graph)


def constant(graph: GraphProto, name: str) -> np.ndarray:
    return numpy_helper.to_array(next(each for each in graph.initializer if each.name == name))


def _first_conv(graph: GraphProto) -> NodeProto | None:
    return next((node for node in graph.node if node.op_type == "Conv"), None)


def _takes_pixels(graph: GraphProto, conv: NodeProto) -> bool:
    """Whether its input is what `Network.pixels` gives, which ends in a subtraction."""
    stored = any(each.name == conv.input[1] for each in graph.initializer)
    return stored and any(n.op_type == "Sub" and conv.input[0] in n.output for n in graph.node)


def _feed_stem(graph: GraphProto, conv: NodeProto, *nodes: NodeProto) -> None:
    scaling = np.float32(1 / PIXEL_SPREAD), np.uint8(PIXEL_MEAN)
    pixels = make_node(graph, "DequantizeLinear", "stem.bytes", *scaling, to="stem.pixels")
    conv.name, conv.input[0], conv.input[1] = STEM, "stem.pixels", "stem.kernel"
    insert(graph, conv, *nodes, pixels)
    prune(graph)


def make_node(
    graph: GraphProto, operator: str, *inputs: ArrayLike, to: str, **attributes: object
) -> NodeProto:
    """Inputs other than names become constants."""
    names = [each if isinstance(each, str) else f"{to}.{i}" for i, each in enumerate(inputs)]
    for name, each in zip(names, inputs, strict=True):
        if not isinstance(each, str):
            graph.initializer.append(numpy_helper.from_array(np.asarray(each), name))
    return helper.make_node(operator, names, [to], to, **attributes)  # type: ignore[arg-type]


def insert(graph: GraphProto, before: NodeProto, *nodes: NodeProto) -> None:
    place = list(graph.node).index(before)
    for node in reversed(nodes):
        graph.node.insert(place, node)


def prune(graph: GraphProto) -> None:
    needed = {output.name for output in graph.output}
    for node in reversed(list(graph.node)):
        if needed & {*node.output}:
            needed |= {*node.input}
        else:
            graph.node.remove(node)
    for unused in [each for each in graph.initializer if each.name not in needed]:
        graph.initializer.remove(unused)
