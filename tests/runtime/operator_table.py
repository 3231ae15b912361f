"""The operators and input types that TensorRT 10.3's ONNX parser takes, as far as we need them.

They follow docs/operators.md of onnx-tensorrt for 9.2, which 10.3 only adds to. TensorRT-RTX takes
more, so its parser is no test of this. Look an operator up there before adding it.
"""

import onnx
from onnx import TensorProto as Type

OPSETS = range(9, 21)
FLOATS = {Type.FLOAT, Type.FLOAT16}
NUMBERS = FLOATS | {Type.INT32, Type.INT64}
ANY = NUMBERS | {Type.BOOL}
ROWS = [
    ({Type.BOOL}, "And Not Or"),
    (FLOATS, "AveragePool BatchNormalization Ceil Clip Conv ConvTranspose Cos Einsum Erf Exp"),
    (FLOATS, "Floor Gemm GlobalAveragePool HardSigmoid HardSwish InstanceNormalization"),
    (FLOATS, "LayerNormalization LeakyRelu Log MatMul MaxPool Pow Reciprocal Resize Sigmoid Sin"),
    (FLOATS, "Softmax Softplus Sqrt Tanh"),
    (NUMBERS, "Abs Add DepthToSpace Div Equal Greater GreaterOrEqual Less LessOrEqual Max Min Mod"),
    (NUMBERS, "Mul Neg Pad Range ReduceL2 ReduceMax ReduceMean ReduceMin ReduceSum Relu"),
    (NUMBERS, "ArgMax ArgMin SpaceToDepth Sub"),
    (ANY, "Concat Constant Expand Flatten Gather Identity Reshape Shape Slice Split Squeeze Tile"),
    (ANY, "GatherElements GatherND Transpose Unsqueeze Where"),
    (ANY | {Type.UINT8}, "Cast"),
]
TYPES = {operator: types for types, operators in ROWS for operator in operators.split()}
CONSTANT_INPUTS = {"Slice": 3, "Squeeze": 1, "Unsqueeze": 1}  # Their axes.
RESIZE = {
    "mode": {b"nearest", b"linear"},
    "coordinate_transformation_mode": {
        *(b"half_pixel", b"pytorch_half_pixel", b"asymmetric", b"align_corners")
    },
    "antialias": {0},
}


def refusals(serialised):
    """Why that parser would refuse the graph."""
    model = onnx.shape_inference.infer_shapes(serialised, strict_mode=True)
    graph = model.graph
    constants = {tensor.name: tensor.data_type for tensor in graph.initializer}
    values = (*graph.input, *graph.value_info, *graph.output)
    types = {value.name: value.type.tensor_type.elem_type for value in values} | constants
    found = [f"opset {o.version}" for o in model.opset_import if o.version not in OPSETS]
    for node in graph.node:
        found += [f"{node.op_type} {reason}" for reason in _reasons(node, types, constants)]
    return found


def _reasons(node, types, constants):
    if node.domain or node.op_type not in TYPES:
        yield "is not in the table"
        return
    # The further inputs of Resize are its scales or sizes.
    inputs = {types[name] for name in node.input[: 1 if node.op_type == "Resize" else None] if name}
    yield from (f"takes {Type.DataType.Name(each)}" for each in inputs - TYPES[node.op_type])
    if node.op_type == "Cast" and Type.UINT8 in inputs and types[node.output[0]] not in FLOATS:
        yield "turns UINT8 into no float"
    if types[node.output[0]] == Type.UINT8:
        yield "gives UINT8"
    if (place := CONSTANT_INPUTS.get(node.op_type)) and any(
        name and name not in constants for name in node.input[place : place + 1]
    ):
        yield "has computed axes"
    for attribute in node.attribute if node.op_type == "Resize" else ():
        value = onnx.helper.get_attribute_value(attribute)
        if attribute.name in RESIZE and value not in RESIZE[attribute.name]:
            yield f"has {attribute.name} {value}"
