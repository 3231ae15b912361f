"""A run's state as one safetensors file."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor

from cac_edge.errors import ModelError
from cac_edge.files import replacing
from cac_edge.training.recipe import Recipe

FORMAT_VERSION = 4  # Earlier ones lack some of a recipe's settings, and 1 lacks `decoding`.


@dataclass
class Checkpoint:
    recipe: Recipe
    step: int
    seconds: float
    network: dict[str, Tensor]
    average: dict[str, Tensor]  # The running average of the network, which is what ships.
    optimiser: dict[str, Tensor]
    decoding: dict[str, Any] = field(default_factory=dict)  # What validation chose for the spec.

    def save(self, path: Path) -> None:
        groups = {"network": self.network, "average": self.average, "optimiser": self.optimiser}
        tensors = {
            f"{group}/{name}": tensor.contiguous()
            for group, members in groups.items()
            for name, tensor in members.items()
        }
        state = {
            "recipe": asdict(self.recipe),
            "step": self.step,
            "seconds": self.seconds,
            "decoding": self.decoding,
        }
        with replacing(path) as draft:
            header = {"version": str(FORMAT_VERSION), "state": json.dumps(state)}
            safetensors.torch.save_file(tensors, draft, header)

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        groups: dict[str, dict[str, Tensor]] = {"network": {}, "average": {}, "optimiser": {}}
        try:
            with safetensors.safe_open(path, "pt") as file:
                header = file.metadata()
                if int(header["version"]) > FORMAT_VERSION:
                    raise ModelError(f"{path} has format {header['version']}; upgrade cac-edge")
                state = json.loads(header["state"])
                for key in file.keys():  # noqa: SIM118 (not a dict)
                    group, name = key.split("/", 1)
                    groups[group][name] = file.get_tensor(key)
            return cls(**state | groups | {"recipe": Recipe.of(state["recipe"])})
        except (OSError, safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
            raise ModelError(f"cannot read {path} as a training checkpoint: {error}") from error
