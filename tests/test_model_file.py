import dataclasses
from pathlib import Path

import numpy as np
import onnx
import pytest

from cac_edge import Counter, ModelError
from cac_edge.model_file import FORMAT, GRAPHS, SHIPPED, Model
from tests.material import assert_found


@pytest.mark.parametrize("name", GRAPHS)
@pytest.mark.parametrize("shipped", ["edge", "edge-large", "gmn", "gcnet"])
def test_graphs_are_valid_and_hold_no_weights_or_paths(shipped, name):
    model = Model.load(shipped)
    onnx.checker.check_model(model.graph(name), full_check=True)
    assert np.count_nonzero(model.skeletons[name].content) < 50_000
    assert b".py" not in model.skeletons[name].content.tobytes()


@pytest.mark.parametrize("shipped", ["edge", "edge-large", "gmn"])
def test_every_weight_has_a_place_in_the_graphs_that_adapting_reuses(shipped):
    model = Model.load(shipped)
    embed, single, half = ({*model.skeletons[name].offsets} for name in GRAPHS)
    assert (embed | single, single) == ({*model.weights}, half)


@pytest.mark.parametrize("backend", ["onnxruntime", "torch-cpu"])
def test_a_model_stored_in_version_1_still_counts(belt, washers, blocks, backend):
    counter = Counter(Path(__file__).parent / "stored/edge-v1.model", backend)
    result = counter.count(belt[0].image, [washers, blocks])
    assert_found(result.points[result.labels == 0], belt[0].washers)
    assert_found(result.points[result.labels == 1], belt[0].blocks)


def test_a_newer_version_is_named(tmp_path):
    dataclasses.replace(FORMAT, version=99).write(tmp_path / "m.model", {}, {})
    with pytest.raises(ModelError, match="version 99"):
        Model.load(tmp_path / "m.model")


def test_a_cut_file_is_called_damaged(tmp_path):
    (tmp_path / "m.model").write_bytes((SHIPPED / "edge.model").read_bytes()[:100_000])
    with pytest.raises(ModelError, match="damaged"):
        Model.load(tmp_path / "m.model")
