"""The PyTorch networks. Importing this package imports torch."""

from collections.abc import Callable

import torch

from cac_edge.errors import ModelError
from cac_edge.model_file import SCALES, Model
from cac_edge.models.crowd import GmnCrowd
from cac_edge.models.edge import Edge
from cac_edge.models.edge_vit import EdgeVit
from cac_edge.models.gcnet import Gcnet
from cac_edge.models.gmn import Gmn
from cac_edge.models.layers import Network, fold_norms

ARCHITECTURES: dict[str, Callable[..., Network]] = {
    "edge": Edge,
    "edge-vit": EdgeVit,
    "gmn": Gmn,
    "gmn-crowd": GmnCrowd,
    "gcnet": Gcnet,
}


def load_network(model: Model) -> Network:
    """The network of a model file, in FP32 and ready for inference."""
    if model.spec.architecture not in ARCHITECTURES:
        raise ModelError(f"unknown architecture {model.spec.architecture!r}; upgrade cac-edge")
    network = ARCHITECTURES[model.spec.architecture](**model.spec.options)
    fold_norms(network)
    names = [name for name in model.weights if not name.endswith(SCALES)]
    network.load_state_dict({name: torch.tensor(model.values(name)) for name in names})
    return network.eval().requires_grad_(False)
