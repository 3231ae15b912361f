"""Turns a trained network into a model file."""

import copy
import logging
import warnings
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from cac_edge.errors import ModelError
from cac_edge.model_file import Model, Skeleton, Spec
from cac_edge.models import edge
from cac_edge.models.layers import fold_norms
from cac_edge.training.checkpoint import Checkpoint

OPSET = 18  # TensorRT 10.3 reads up to 20.


def edge_spec(name: str) -> Spec:
    return Spec(
        name=name,
        architecture="edge",
        object_size=edge.OBJECT_SIZE,
        crop_side=128,
        side_multiple=16,
        pad_value=115,
        halo=192,
        map_stride=edge.MAP_STRIDE,
        slots=8,
        spare_turns=[45, 135, 90],
        vector_size=edge.KEY_CHANNELS + edge.SHAPE_VALUES,
        threshold=0.33,
        merge_distance=0.3,
    )


def export(checkpoint: Checkpoint) -> Model:
    network = edge.Edge()
    network.load_state_dict(checkpoint.average)
    fold_norms(network)
    # Rounding first gives the FP32 and FP16 graphs the very same weights.
    half = network.eval().requires_grad_(False).half()
    single = copy.deepcopy(half).float()
    weights = {name: tensor.numpy() for name, tensor in half.state_dict().items()}
    if not all(np.isfinite(array).all() for array in weights.values()):
        raise ModelError("the checkpoint has weights that FP16 cannot hold; train at a lower rate")

    spec = edge_spec(checkpoint.recipe.name)
    crop = torch.zeros(spec.crop_side, spec.crop_side, 3, dtype=torch.uint8)
    embed_inputs = {"crop": crop, "box": torch.tensor([50.0, 50, 70, 70])}
    count_inputs = {"frame": crop[:96], "slots": torch.zeros(spec.slots, spec.vector_size + 1)}
    sides = {i: spec.side_multiple * torch.export.Dim(n, min=2) for i, n in enumerate("hw")}
    skeletons = {
        "embed": _skeleton(_Embedding(single), embed_inputs, "vector", None),
        "count": _skeleton(single, count_inputs, "maps", (sides, None)),
        "count_fp16": _skeleton(half, count_inputs, "maps", (sides, None)),
    }
    return Model(spec, weights, skeletons)


class _Embedding(nn.Module):
    def __init__(self, network: edge.Edge) -> None:
        super().__init__()
        self.network = network
        self.eval()

    def forward(self, crop: Tensor, box: Tensor) -> Tensor:
        return self.network.pool(self.network.keys(crop), box[None, None])[0, 0]


def _skeleton(module: nn.Module, inputs: dict[str, Tensor], output: str, dynamic: Any) -> Skeleton:
    """The module's ONNX graph, less the weights' data and the exporter's stack traces."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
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
    graph = model.graph
    del graph.value_info[:]
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del part.metadata_props[:]
    serialised = model.SerializeToString()
    content, offsets = np.frombuffer(serialised, np.uint8).copy(), {}
    weights = module.state_dict()
    for tensor in graph.initializer:
        if tensor.name in weights:
            packed = tensor.SerializeToString()
            start = serialised.index(packed) + packed.rindex(tensor.raw_data)
            content[start : start + len(tensor.raw_data)] = 0
            offsets[tensor.name.removeprefix("network.")] = start
    return Skeleton(content, next(iter(weights.values())).numpy().dtype.str, offsets)
