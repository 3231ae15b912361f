"""Every shipped graph, through TensorRT-RTX's real builder and ONNX's exact FP16 arithmetic."""

from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from onnx.reference.ops import op_gemm
from scipy import special

from cac_edge import BackendError
from cac_edge.model_file import SHIPPED, Model
from cac_edge.runtime import parity
from cac_edge.runtime.backend import Channel
from cac_edge.runtime.onnx_cpu import Session
from cac_edge.runtime.tensorrt.backend import build_options
from cac_edge.runtime.tensorrt.builder import build_plan


@pytest.fixture(scope="module", params=sorted(SHIPPED.glob("*.model")), ids=lambda path: path.stem)
def shipped(request):
    return Model.load(request.param)


@pytest.fixture(scope="module")
def rtx():
    return pytest.importorskip("tensorrt_rtx", reason="TensorRT-RTX is for x86-64 only")


def options(model):
    return replace(build_options(model.spec), this_gpu_only=False)


def test_tensorrt_rtx_builds_it_at_the_first_try(rtx, shipped, caplog):
    assert len(build_plan(rtx, shipped.graph("count_fp16"), options(shipped))) > 100_000
    assert "failed" not in caplog.text


@pytest.mark.parametrize("graph", [b"hello", b"\xff" * 99])
def test_rubbish_is_an_error(rtx, model, graph):
    with pytest.raises(BackendError, match="cannot"):
        build_plan(rtx, graph, options(model))


def test_a_real_failure_gives_tensorrts_own_reason(rtx, model, capfd):
    with pytest.raises(BackendError, match="at least one output"):
        build_plan(rtx, b"", options(model))
    assert not capfd.readouterr().out


def test_convolutions_are_fp16_and_norms_and_sums_are_fp32(shipped):
    graph = onnx.shape_inference.infer_shapes(shipped.graph("count_fp16")).graph
    types = {v.name: v.type.tensor_type.elem_type for v in (*graph.value_info, *graph.input)}

    def types_of(*operators):
        return {types[node.output[0]] for node in graph.node if node.op_type in operators}

    assert types["frame"] == onnx.TensorProto.UINT8
    assert types_of("Conv") == {onnx.TensorProto.FLOAT16}
    assert types_of("ReduceSum", "Sqrt", "Sigmoid") == {onnx.TensorProto.FLOAT}
    # GMN's one product adds up nine biases, and a transformer attends and matches in FP16.
    if shipped.spec.architecture not in ("gmn", "edge-vit"):
        weights = {tensor.name for tensor in graph.initializer}
        products = [n for n in graph.node if n.op_type == "MatMul" and not weights & {*n.input}]
        assert {types[node.output[0]] for node in products} == {onnx.TensorProto.FLOAT}


class Gemm(op_gemm.Gemm_7):
    """NumPy sums FP16 products in FP32 too, but takes many times as long."""

    def _run(self, a, b, c=None, **attributes):
        (product,) = super()._run(a.astype(np.float32), b.astype(np.float32), c, **attributes)
        return (product.astype(a.dtype),)


class MatMul(OpRun):
    def _run(self, a, b):
        return (np.matmul(a.astype(np.float32), b.astype(np.float32)).astype(a.dtype),)


class Erf(OpRun):
    def _run(self, x):
        return (special.erf(x).astype(x.dtype),)


@pytest.mark.parametrize("picture", ["discs", "black", "white", "harsh noise"])
def test_fp16_has_headroom_and_agrees_with_fp32(shipped, picture):
    frame, slots = parity.probe(shipped, *(48, 48) if shipped.spec.name == "gmn" else (80, 80))
    frame = {
        "discs": frame,
        "black": np.zeros_like(frame),
        "white": np.full_like(frame, 255),
        "harsh noise": np.random.default_rng(0).integers(0, 2, frame.shape, np.uint8) * 255,
    }[picture]
    inputs = {"frame": frame, "slots": slots}
    evaluator = ReferenceEvaluator(shipped.graph("count_fp16"), new_ops=[Gemm, MatMul, Erf])
    values = evaluator.run(None, inputs, intermediate=True)
    nodes = onnx.load_from_string(shipped.graph("count_fp16")).graph.node
    computed = [values[name] for node in nodes for name in node.output]  # Weights cannot overflow.
    halves = [value for value in computed if value.dtype == np.float16]
    assert np.max([np.abs(half).max() for half in halves]) < 65504 / 16
    errors = abs(values["maps"] - Session(shipped.graph("count"))(**inputs))
    assert errors[Channel.HEAT : len(Channel)].max() < parity.TOLERANCE / 2
    assert errors[Channel.HEAT :].mean() < parity.TOLERANCE / 2  # With the keys, if it has any.
