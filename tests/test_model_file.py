import dataclasses

import numpy as np
import onnx
import pytest

from cac_edge import ModelError
from cac_edge.model_file import FORMAT, GRAPHS, SHIPPED, Model


@pytest.mark.parametrize("name", GRAPHS)
@pytest.mark.parametrize("shipped", ["edge", "gmn", "gcnet"])
def test_graphs_are_valid_and_hold_no_weights_or_paths(shipped, name):
    model = Model.load(shipped)
    onnx.checker.check_model(model.graph(name), full_check=True)
    assert np.count_nonzero(model.skeletons[name].content) < 50_000
    assert b".py" not in model.skeletons[name].content.tobytes()


@pytest.mark.parametrize("shipped", ["edge", "gmn"])
def test_every_weight_has_a_place_in_the_graphs_that_adapting_reuses(shipped):
    model = Model.load(shipped)
    embed, single, half = ({*model.skeletons[name].offsets} for name in GRAPHS)
    assert (embed | single, single) == ({*model.weights}, half)


def test_a_model_of_format_1_opens_with_its_meaning(model, tmp_path):
    model.save(tmp_path / "m.model")
    with FORMAT.read(tmp_path / "m.model") as (header, arrays):
        for key in ("options", "method", "density_gain", "frame_sides"):
            del header["spec"][key]
    FORMAT.write(tmp_path / "m.model", header | {"version": 1}, arrays)
    spec = Model.load(tmp_path / "m.model").spec
    assert (spec.method, spec.density_gain, spec.finds_points) == ("peaks", 1, True)


def test_a_newer_version_is_named(tmp_path):
    dataclasses.replace(FORMAT, version=99).write(tmp_path / "m.model", {}, {})
    with pytest.raises(ModelError, match="version 99"):
        Model.load(tmp_path / "m.model")


def test_a_cut_file_is_called_damaged(tmp_path):
    (tmp_path / "m.model").write_bytes((SHIPPED / "edge.model").read_bytes()[:100_000])
    with pytest.raises(ModelError, match="damaged"):
        Model.load(tmp_path / "m.model")
