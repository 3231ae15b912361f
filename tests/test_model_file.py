import dataclasses

import numpy as np
import onnx
import pytest

from cac_edge import ModelError
from cac_edge.model_file import FORMAT, GRAPHS, SHIPPED, Model


@pytest.mark.parametrize("name", GRAPHS)
def test_graphs_are_valid_and_hold_no_weights_or_paths(model, name):
    onnx.checker.check_model(model.graph(name), full_check=True)
    assert np.count_nonzero(model.skeletons[name].content) < 50_000
    assert b".py" not in model.skeletons[name].content.tobytes()


def test_a_newer_version_is_named(tmp_path):
    dataclasses.replace(FORMAT, version=99).write(tmp_path / "m.model", {}, {})
    with pytest.raises(ModelError, match="version 99"):
        Model.load(tmp_path / "m.model")


def test_a_cut_file_is_called_damaged(tmp_path):
    (tmp_path / "m.model").write_bytes((SHIPPED / "edge.model").read_bytes()[:100_000])
    with pytest.raises(ModelError, match="damaged"):
        Model.load(tmp_path / "m.model")
