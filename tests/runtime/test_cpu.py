"""The CPU's backends: which one `auto` takes, and what they leave alone."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from cac_edge import BackendError, Counter, ModelError
from cac_edge.labels import pick_sets, read_sets
from cac_edge.model_file import GRAPHS, INT8, Model
from cac_edge.runtime import processor
from cac_edge.training.quantisation import quantise
from tests.material import assert_found, write_set


@pytest.fixture
def cpu(monkeypatch):
    monkeypatch.setattr("cac_edge.runtime.selection.nvidia_gpu_present", lambda: False)
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    return lambda flags: monkeypatch.setattr(processor, "fact", lambda _: flags)


@pytest.mark.parametrize(
    ("flags", "name", "installed", "chosen"),
    [
        ("avx512_vnni avx512_bf16", "edge", True, ("onnxruntime", "INT8")),
        ("avx512_vnni avx512_bf16", "gcnet", True, ("openvino", "bf16")),
        ("avx512_vnni avx512_bf16", "gcnet", False, ("onnxruntime", "FP32")),
        ("avx_vnni", "gcnet", True, ("onnxruntime", "FP32")),
        ("avx2", "edge", True, ("onnxruntime", "FP32")),
    ],
)
def test_auto_takes_the_fastest_there_is(cpu, monkeypatch, caplog, flags, name, installed, chosen):
    cpu(flags)
    if not installed:
        monkeypatch.setitem(sys.modules, "openvino", None)
    counter = Counter(name)
    assert (counter.backend, counter.precision) == chosen
    assert "WARNING" not in caplog.text


def test_int8_by_name_says_what_it_lacks(cpu):
    cpu("avx2")
    with pytest.raises(BackendError, match="VNNI"):
        Counter(backend="onnxruntime-int8")
    with pytest.raises(BackendError, match="cac-edge quantise"):
        Counter("gcnet", "onnxruntime-int8")


def test_openvino_loads_no_telemetry_and_leaves_arithmetic_alone():
    script = """
import sys, numpy as np, cac_edge
cac_edge.Counter(backend="openvino").count(np.zeros((64, 64, 3), "B"), boxes=[(9, 9, 33, 33)])
assert not [name for name in sys.modules if name.startswith("openvino_telemetry")]
assert sys.float_info.min / 4 > 0
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("backend", ["auto", "onnxruntime"])
def test_frames_side_by_side_give_what_they_give_alone(belt, washers, backend):
    counter, frames = Counter(backend=backend), [frame.image for frame in belt] * 3
    alone = [counter.count(frame, washers).points for frame in frames]
    with ThreadPoolExecutor(processor.cores() + 1) as pool:
        together = pool.map(lambda frame: counter.count(frame, washers).points, frames)
    assert all(map(np.array_equal, alone, together))


@pytest.mark.parametrize("start", ["edge", "tests/stored/edge-v1.model"])
def test_quantise_adds_a_graph_and_changes_nothing_else(run, tmp_path, belt, pytestconfig, start):
    start = start if start == "edge" else pytestconfig.rootpath / start
    write_set(tmp_path / "data", belt, 2)
    status, _, errors = run("quantise", start, "data", "-o", "int8.model")
    assert (status, errors) == (0, "")
    before, after = Model.load(start), Model.load(tmp_path / "int8.model")
    assert all(before.graph(name) == after.graph(name) for name in GRAPHS)
    assert b"QuantizeLinear" in after.graph(INT8)
    assert_found(Counter(after).count(belt[0].image, boxes=belt.examples()).points, belt[0].washers)


def test_a_model_without_points_is_not_quantised(tmp_path, belt, model):
    write_set(tmp_path, belt)
    whole = replace(model, spec=replace(model.spec, frame_sides=[384, 384, 1024]))
    with pytest.raises(ModelError, match="no points"):
        quantise(whole, pick_sets(read_sets(tmp_path), []))
