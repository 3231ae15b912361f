"""Shipped and stored FP16 graphs are within what standard TensorRT takes."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cac_edge.errors import ModelError
from cac_edge.graph_repair import cast_frame_first
from cac_edge.model_file import FORMAT, SHIPPED, Model
from cac_edge.runtime import parity
from cac_edge.runtime.onnx_cpu import Session
from tests.runtime.operator_table import refusals

STORED = Path(__file__).parents[1] / "stored"
MODELS = sorted([*SHIPPED.glob("*.model"), *STORED.glob("*.model")])


@pytest.fixture(scope="module")
def old():
    return Model.load(STORED / "edge-v1.model")


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_tensorrt_10_3_has_every_operator_and_type(path):
    graph = Model.load(path).graph("count_fp16")
    onnx.checker.check_model(graph)
    assert refusals(graph) == []


def test_the_table_refuses_a_graph_that_is_not_repaired():
    with FORMAT.read(STORED / "edge-v1.model") as (_, arrays):
        assert set(refusals(arrays["graphs/count_fp16"].tobytes())) == {"Shape takes UINT8"}


def test_a_repaired_graph_gives_the_same_maps(old):
    frame, slots = parity.probe(old, 80, 112)
    half, single = (
        Session(old.graph(n))(frame=frame, slots=slots) for n in ("count_fp16", "count")
    )
    np.testing.assert_allclose(half[1:], single[1:], atol=parity.TOLERANCE)


def test_a_good_graph_is_unchanged(old):
    graph = old.graph("count_fp16")
    assert cast_frame_first(graph) == graph


def test_a_truncated_graph_is_an_error(old):
    with pytest.raises(ModelError, match="damaged"):
        cast_frame_first(old.graph("count_fp16")[:5000])


@given(st.text(min_size=1, max_size=300), st.integers(1, 4))
def test_any_name_and_any_number_of_shapes_are_repaired(name, count):
    make, pixels = onnx.helper.make_node, f"cast {name}"
    shapes = [make("Shape", ["frame"], [f"sides {i}"], start=i) for i in range(count)]
    cast = make("Cast", ["frame"], [pixels], to=onnx.TensorProto.FLOAT16)
    model = onnx.helper.make_model(onnx.helper.make_graph([*shapes, cast], name, [], []))
    repaired = onnx.load_from_string(cast_frame_first(model.SerializeToString()))
    for shape in shapes:
        shape.input[0] = pixels
    assert list(repaired.graph.node) == [cast, *shapes]
