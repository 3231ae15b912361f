"""Turns a trained network into a model file."""

import copy
import logging
import warnings
from collections.abc import Callable, Container
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from cac_edge.candidates import Fact
from cac_edge.errors import ModelError
from cac_edge.graph_repair import cast_frame_first
from cac_edge.model_file import INT8, SCALES, Model, Skeleton, Spec
from cac_edge.models.edge_vit import DETAIL_CHANNELS, OWN_VIEWS, EdgeVit
from cac_edge.models.gcnet import Gcnet
from cac_edge.models.layers import Network, fold_norms
from cac_edge.models.vit import WINDOW
from cac_edge.runtime.backend import slots_shape
from cac_edge.training.checkpoint import Checkpoint
from cac_edge.training.graph_edits import flatten_stem, restore_matrices
from cac_edge.training.setup import trainable_network
from cac_edge.training.tasks import task_for

OPSET = 18  # TensorRT 10.3 reads up to 20.


def export(checkpoint: Checkpoint, like: Model | None = None) -> Model:
    """`like` is the model that the run started from, whose graphs may then serve."""
    task = task_for(checkpoint.recipe)
    network = trainable_network(task)
    network.load_state_dict(checkpoint.average)
    if isinstance(network, Gcnet):
        network.guide = None
    fold_norms(network)
    # Rounding first gives the FP32 and FP16 graphs the very same weights.
    half = network.eval().requires_grad_(False).half()
    weights = {name: tensor.numpy() for name, tensor in half.state_dict().items()}
    if not all(np.isfinite(array).all() for array in weights.values()):
        raise ModelError("the checkpoint has weights that FP16 cannot hold; train at a lower rate")
    spec = replace(task.spec(), **checkpoint.decoding)
    if spec.key_channels:  # A transformer's matrices would make the file twice as large.
        for name in [name for name, array in weights.items() if _is_block_matrix(name, array)]:
            weights |= _as_integers(name, weights[name], like)
    if like and (graphs := _reusable_skeletons(like, weights)):
        spec = replace(spec, targets=like.spec.targets, measures=like.spec.measures)
        return Model(spec, weights, graphs)
    return Model(spec, weights, skeletons(half, spec))


def _reusable_skeletons(like: Model, weights: dict[str, np.ndarray]) -> dict[str, Skeleton]:
    """Its graphs, or none if they have no place for one of the weights that changed."""
    changed = {
        name.removesuffix(SCALES)
        for name, array in weights.items()
        if name not in like.weights or not np.array_equal(array, like.weights[name])
    }
    graphs = {name: skeleton for name, skeleton in like.skeletons.items() if name != INT8}
    if changed - {name for skeleton in graphs.values() for name in skeleton.offsets}:
        return {}
    # A transformer's INT8 graph holds only its matrices' scales. Any other holds all its weights.
    integers = like.skeletons[INT8].integers if INT8 in like.skeletons else ()
    return like.skeletons if integers and changed.isdisjoint(integers) else graphs


def skeletons(half: Network, spec: Spec) -> dict[str, Skeleton]:
    single = copy.deepcopy(half).float()
    crop = torch.zeros(spec.crop_side, spec.crop_side, 3, dtype=torch.uint8)
    frame = torch.zeros(6 * spec.side_multiple, 8 * spec.side_multiple, 3, dtype=torch.uint8)
    embed_inputs = {"crop": crop, "box": torch.tensor([20.0, 20, 40, 40])}
    count_inputs = {"frame": frame, "slots": torch.zeros(slots_shape(spec, spec.targets))}
    sides = {i: spec.side_multiple * torch.export.Dim(n, min=2) for i, n in enumerate("hw")}
    targets = {0: spec.slots * torch.export.Dim("targets", min=2)} if spec.targets > 1 else None
    graphs = {
        "embed": _skeleton(_Step(single, type(single).embed), embed_inputs, "vector", None),
        "count": _skeleton(single, count_inputs, "maps", (sides, targets)),
        "count_fp16": _skeleton(half, count_inputs, "maps", (sides, targets)),
    }
    return graphs | _key_skeletons(single, spec) if isinstance(single, EdgeVit) else graphs


def _key_skeletons(network: EdgeVit, spec: Spec) -> dict[str, Skeleton]:
    keys, slots = torch.zeros(1, spec.key_channels, 32, 48), torch.zeros(slots_shape(spec))
    counts = [torch.export.Dim(name, min=2) for name in "hw"]
    sides = {axis: WINDOW * count for axis, count in enumerate(counts, start=2)}
    rows = {1: torch.export.Dim("rows", min=2)}
    vectors, facts = torch.zeros(1, 5, OWN_VIEWS * spec.key_channels), torch.ones(1, 5, len(Fact))
    side, boxes = spec.side_multiple, torch.ones(1, 5, 4)
    frame = torch.zeros(2 * side, 3 * side, 3, dtype=torch.uint8)
    parts = {"frame": frame, "features": keys[:, DETAIL_CHANNELS:].clone(), "slots": slots}
    pixels = {axis: side * count for axis, count in enumerate(counts)}
    steps: dict[str, tuple[Callable[..., Tensor], dict[str, Tensor], Any]] = {
        "window": (EdgeVit.features, {"frame": frame[:side, :side].clone()}, None),
        "finish": (EdgeVit.finish, parts, (pixels, sides, None)),
        "match": (EdgeVit.maps, {"keys": keys, "slots": slots}, (sides, None)),
        "pool": (EdgeVit.pool, {"keys": keys, "boxes": boxes}, (sides, rows)),
        "describe": (EdgeVit.describe, {"keys": keys, "boxes": boxes}, (sides, rows)),
        "verify": (EdgeVit.verify, {"vectors": vectors, "facts": facts}, (rows, rows)),
    }
    return {
        name: _skeleton(_Step(network, method), inputs, "result", dynamic and (dynamic,))
        for name, (method, inputs, dynamic) in steps.items()
    }


def _is_block_matrix(name: str, array: np.ndarray) -> bool:
    return name.startswith("trunk.blocks.") and array.ndim == 2


def _as_integers(name: str, matrix: np.ndarray, like: Model | None) -> dict[str, np.ndarray]:
    """A matrix that did not train stays as `like` stores it, since rounding it again moves it."""
    if like and np.array_equal(like.values(name).astype(matrix.dtype), matrix):
        return {each: like.weights[each] for each in (name, name + SCALES)}
    scales = np.abs(matrix).max(axis=1).astype(np.float32).clip(1e-12) / 127
    return {name: np.round(matrix / scales[:, None]).astype(np.int8), name + SCALES: scales}


class _Step(nn.Module):
    """One method of a network."""

    def __init__(self, network: Network, method: Callable[..., Tensor]) -> None:
        super().__init__()
        self.network, self._method = network, method
        self.eval()

    def forward(self, *inputs: Tensor) -> Tensor:
        return self._method(self.network, *inputs)


def _skeleton(module: nn.Module, inputs: dict[str, Tensor], output: str, dynamic: Any) -> Skeleton:
    """The module's ONNX graph, less the weights' data and the exporter's stack traces."""
    for name in ("torch.onnx", "onnx_ir"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            module,
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=[output],
            dynamic_shapes=dynamic,
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    graph, weights = model.graph, {name: each.numpy() for name, each in module.state_dict().items()}
    restore_matrices(graph, weights)
    precision = next(iter(weights.values())).dtype
    if precision == np.float32:  # Those graphs are the CPU's.
        flatten_stem(graph)
    del graph.value_info[:]
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del part.metadata_props[:]
    return without_weights(model, {*map(weight_name, weights)}, precision.str)


def weight_name(initialiser: str) -> str:
    """The model file's name for an initialiser of a graph, which a `_Step` may have made."""
    return initialiser.removeprefix("network.")


def without_weights(model: onnx.ModelProto, weights: Container[str], dtype: str) -> Skeleton:
    """The serialised model, with the data of the named initialisers cut out."""
    serialised = cast_frame_first(model.SerializeToString())
    content, offsets, done = bytearray(), {}, 0
    for tensor in model.graph.initializer:
        if weight_name(tensor.name) in weights:
            packed = tensor.SerializeToString()
            start = serialised.index(packed, done) + packed.rindex(tensor.raw_data)
            content += serialised[done:start]
            offsets[weight_name(tensor.name)] = len(content)
            done = start + len(tensor.raw_data)
    return Skeleton(np.frombuffer(content + serialised[done:], np.uint8), dtype, offsets)
