"""Filling a trunk with published weights."""

from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from cac_edge.errors import ModelError
from cac_edge.models.edge_vit import EdgeVit
from cac_edge.models.layers import convs
from cac_edge.models.trunks import Trunk


def load_pretrained(network: nn.Module, origin: str | Path) -> None:
    """Fill each trunk of the network from a file, or from a repository on the Hugging Face Hub."""
    published = {name.removeprefix("module."): tensor for name, tensor in _read(origin).items()}
    if isinstance(network, EdgeVit):
        try:
            network.trunk.load_published(published)
        except (KeyError, RuntimeError) as error:
            raise ModelError(f"{origin} does not hold DINOv2's ViT-S with registers") from error
        return
    for trunk in [module for module in network.modules() if isinstance(module, Trunk)]:
        layers = convs(trunk)
        try:
            for layer, (conv, norm) in zip(layers, trunk.published_names(), strict=True):
                state = layer.state_dict()
                state["conv.weight"] = published[f"{conv}.weight"]
                for part in ("weight", "bias", "running_mean", "running_var"):
                    state[f"norm.{part}"] = published[f"{norm}.{part}"]
                layer.load_state_dict(state)
        except (KeyError, RuntimeError) as error:
            raise ModelError(f"{origin} does not hold a {type(trunk).__name__}") from error
        with torch.no_grad():  # It was trained on RGB.
            layers[0].conv.weight.copy_(layers[0].conv.weight.flip(1))


def _read(origin: str | Path) -> dict[str, Tensor]:
    if isinstance(origin, str):
        from huggingface_hub import hf_hub_download

        try:
            origin = Path(hf_hub_download(origin, "model.safetensors"))
        except Exception as error:  # The Hub client raises its HTTP library's errors too.
            raise ModelError(
                f"{origin} is not a file, and cannot be downloaded: {error}"
            ) from error
    try:
        return safetensors.torch.load_file(origin)
    except (OSError, safetensors.SafetensorError) as error:
        raise ModelError(
            f"cannot read {origin} as safetensors ({error}). A .pth file is a pickle, which can "
            "run code; docs/training.md shows how to convert one that you trust"
        ) from error
