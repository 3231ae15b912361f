"""Making an ONNX graph fit for TensorRT, in protobuf's wire format so that it needs no `onnx`."""

from collections.abc import Iterable
from typing import NamedTuple

from cac_edge.errors import ModelError

# Field numbers in onnx.proto: of a model, of a graph, and of a node.
GRAPH = 7
NODE = 1
INPUT, OUTPUT, OPERATOR = 1, 2, 4
# Protobuf's wire types.
VARINT, SIZED = 0, 2
FIXED_SIZES = {1: 8, 5: 4}


class _Field(NamedTuple):
    number: int
    value: bytes
    encoded: bytes  # With its key and length.


def cast_frame_first(model: bytes) -> bytes:
    """Take the frame's shape from its cast, since TensorRT can do nothing with uint8 but cast it.

    PyTorch's exporter reads the sides from the input itself. A graph that does not is unchanged.
    """
    try:
        return _joined(
            _sized(GRAPH, _repaired(field.value)) if field.number == GRAPH else field
            for field in _fields(model)
        )
    except (IndexError, KeyError) as error:
        raise ModelError("the model's FP16 graph is damaged") from error


def _repaired(graph: bytes) -> bytes:
    fields = _fields(graph)
    casts, shapes = (_frame_users(fields, operator) for operator in (b"Cast", b"Shape"))
    if not (casts and shapes):
        return graph
    pixels = _values(fields[casts[0]], OUTPUT)[0]
    for place in shapes:
        parts = _fields(fields[place].value)
        node = _joined(_sized(INPUT, pixels) if part.number == INPUT else part for part in parts)
        fields[place] = _sized(NODE, node)
    fields.insert(0, fields.pop(casts[0]))  # A node must come before those that use it.
    return _joined(fields)


def _frame_users(fields: list[_Field], operator: bytes) -> list[int]:
    return [
        place
        for place, field in enumerate(fields)
        if field.number == NODE
        and _values(field, OPERATOR) == [operator]
        and _values(field, INPUT) == [b"frame"]
    ]


def _values(message: _Field, number: int) -> list[bytes]:
    return [field.value for field in _fields(message.value) if field.number == number]


def _fields(message: bytes) -> list[_Field]:
    fields, end = [], 0
    while (start := end) < len(message):
        key, first = _read_varint(message, start)
        if key & 7 == VARINT:
            _, end = _read_varint(message, first)
        elif key & 7 == SIZED:
            size, first = _read_varint(message, first)
            end = first + size
        else:
            end = first + FIXED_SIZES[key & 7]
        fields.append(_Field(key >> 3, message[first:end], message[start:end]))
    if end > len(message):
        raise IndexError(end)
    return fields


def _read_varint(message: bytes, start: int) -> tuple[int, int]:
    """The number, and where it ends."""
    number = 0
    for place in range(10):
        number |= (message[start + place] & 127) << 7 * place
        if message[start + place] < 128:
            return number, start + place + 1
    raise IndexError(start)


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _sized(number: int, value: bytes) -> _Field:
    return _Field(number, value, _varint(number << 3 | SIZED) + _varint(len(value)) + value)


def _joined(fields: Iterable[_Field]) -> bytes:
    return b"".join(field.encoded for field in fields)
