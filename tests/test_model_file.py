import dataclasses
from pathlib import Path

import onnx
import pytest

from cac_edge import Counter, ModelError
from cac_edge.graph_repair import cast_frame_first
from cac_edge.model_file import FORMAT, INT8, SCALES, SHIPPED, Model
from tests.material import assert_found

STORED = Path(__file__).parent / "stored"
EARLIER = {version: STORED / f"edge-v{version}.model" for version in (1, 3, 4)}
EARLIER[2] = SHIPPED / "gmn.model"


@pytest.mark.parametrize("shipped", ["edge", "edge-large", "gmn", "gcnet"])
def test_graphs_are_valid_and_hold_no_weights_or_paths(shipped):
    model = Model.load(shipped)
    for name in model.skeletons.keys() - {INT8}:
        onnx.checker.check_model(model.graph(name), full_check=True)
        assert len(model.skeletons[name].content) < 100_000
        assert b".py" not in model.skeletons[name].content.tobytes()


@pytest.mark.parametrize("shipped", ["edge", "edge-large", "gmn"])
def test_every_weight_has_a_place_in_the_graphs_that_adapting_reuses(shipped):
    model = Model.load(shipped)
    places = {name: {*skeleton.offsets} for name, skeleton in model.skeletons.items()}
    assert set().union(*places.values()) == {name.removesuffix(SCALES) for name in model.weights}
    assert places["count"] == places["count_fp16"]


@pytest.mark.parametrize("backend", ["onnxruntime", "torch-cpu"])
@pytest.mark.parametrize("version", [1, 3, 4])
def test_an_earlier_edge_still_counts(belt, washers, blocks, version, backend):
    with Counter(EARLIER[version], backend) as counter:
        result = counter.count(belt[0].image, [washers, blocks])
    assert_found(result.points[result.labels == 0], belt[0].washers)
    assert_found(result.points[result.labels == 1], belt[0].blocks)


@pytest.mark.parametrize("version", sorted(EARLIER))
def test_an_earlier_model_gives_the_graphs_that_its_release_ran(version, tmp_path):
    Model.load(EARLIER[version]).save(tmp_path / "saved-again.model")
    model = Model.load(tmp_path / "saved-again.model")
    with FORMAT.read(EARLIER[version]) as (header, arrays):
        assert header["version"] == version
    for name, places in header["graphs"].items():
        graph = bytearray(arrays[f"graphs/{name}"])
        for weight, start in places["offsets"].items():
            values = arrays[weight].astype(places["dtype"]).tobytes()
            graph[start : start + len(values)] = values
        expected = cast_frame_first(bytes(graph)) if name == "count_fp16" else graph
        assert model.graph(name) == expected


def test_a_newer_version_is_named(tmp_path):
    dataclasses.replace(FORMAT, version=99).write(tmp_path / "m.model", {}, {})
    with pytest.raises(ModelError, match="version 99"):
        Model.load(tmp_path / "m.model")


def test_a_cut_file_is_called_damaged(tmp_path):
    (tmp_path / "m.model").write_bytes((SHIPPED / "edge.model").read_bytes()[:100_000])
    with pytest.raises(ModelError, match="damaged"):
        Model.load(tmp_path / "m.model")
