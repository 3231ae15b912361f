"""A run's state as one safetensors file, and the pretrained trunk that a run starts from."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from cac_edge.errors import ModelError
from cac_edge.files import replacing
from cac_edge.models.edge import Trunk
from cac_edge.models.layers import Conv
from cac_edge.training.recipe import Recipe

FORMAT_VERSION = 1


@dataclass
class Checkpoint:
    recipe: Recipe
    step: int
    seconds: float
    network: dict[str, Tensor]
    average: dict[str, Tensor]  # The running average of the network, which is what ships.
    optimiser: dict[str, Tensor]

    def save(self, path: Path) -> None:
        groups = {"network": self.network, "average": self.average, "optimiser": self.optimiser}
        tensors = {
            f"{group}/{name}": tensor.contiguous()
            for group, members in groups.items()
            for name, tensor in members.items()
        }
        state = {"recipe": asdict(self.recipe), "step": self.step, "seconds": self.seconds}
        with replacing(path) as draft:
            header = {"version": str(FORMAT_VERSION), "state": json.dumps(state)}
            safetensors.torch.save_file(tensors, draft, header)

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        groups: dict[str, dict[str, Tensor]] = {"network": {}, "average": {}, "optimiser": {}}
        try:
            with safetensors.safe_open(path, "pt") as file:
                header = file.metadata()
                if header["version"] != str(FORMAT_VERSION):
                    raise ModelError(f"{path} has format {header['version']}; upgrade cac-edge")
                state = json.loads(header["state"])
                for key in file.keys():  # noqa: SIM118 (not a dict)
                    group, name = key.split("/", 1)
                    groups[group][name] = file.get_tensor(key)
            return cls(Recipe(**state["recipe"]), state["step"], state["seconds"], **groups)
        except (OSError, safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
            raise ModelError(f"cannot read {path} as a training checkpoint: {error}") from error


def load_pretrained(trunk: Trunk, repository: str) -> None:
    """Fill the trunk from a timm checkpoint, whose layers come in the same order."""
    from huggingface_hub import hf_hub_download

    try:
        published = safetensors.torch.load_file(hf_hub_download(repository, "model.safetensors"))
    except Exception as error:  # The Hub client raises its HTTP library's errors too.
        raise ModelError(f"cannot download {repository}: {error}") from error
    names = [("conv_stem", "bn1")]
    names += [(f"blocks.{s}.{b}.conv", f"blocks.{s}.{b}.bn1") for s in (0, 1) for b in (0, 1)]
    for block in range(5):
        parts = (f"blocks.2.{block}.{part}" for part in ("dw_start", "pw_exp", "dw_mid", "pw_proj"))
        names += [(f"{p}.conv", f"{p}.bn") for p in parts if f"{p}.conv.weight" in published]
    layers = [module for module in trunk.modules() if isinstance(module, Conv)]
    try:
        for layer, prefixes in zip(layers, names, strict=True):
            sources = dict(zip(("conv", "norm"), prefixes, strict=True))
            keys = (key.split(".") for key in layer.state_dict())
            layer.load_state_dict({f"{a}.{b}": published[f"{sources[a]}.{b}"] for a, b in keys})
    except (KeyError, ValueError, RuntimeError) as error:
        raise ModelError(f"{repository} is not a MobileNetV4-Conv-Small") from error
    with torch.no_grad():  # It was trained on RGB.
        layers[0].conv.weight.copy_(layers[0].conv.weight.flip(1))
