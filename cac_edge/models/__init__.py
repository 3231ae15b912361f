"""The PyTorch networks. Importing this package imports torch."""

import torch

from cac_edge.errors import ModelError
from cac_edge.model_file import Model
from cac_edge.models.edge import Edge
from cac_edge.models.layers import fold_norms

ARCHITECTURES = {"edge": Edge}


def load_network(model: Model) -> Edge:
    """The network of a model file, in FP32 and ready for inference."""
    if model.spec.architecture not in ARCHITECTURES:
        raise ModelError(f"unknown architecture {model.spec.architecture!r}; upgrade cac-edge")
    network = ARCHITECTURES[model.spec.architecture]()
    fold_norms(network)
    network.load_state_dict({name: torch.tensor(array) for name, array in model.weights.items()})
    return network.eval().requires_grad_(False)
