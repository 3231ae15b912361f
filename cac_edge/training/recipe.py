"""The settings of a training run, read from a TOML file."""

from dataclasses import MISSING, dataclass, fields
from pathlib import Path

import tomlkit

from cac_edge.errors import InputError


@dataclass(frozen=True)
class Recipe:
    name: str
    steps: int
    minutes: float  # The schedule is squeezed to end by then if the steps would take longer.
    data: str = "data"  # The material's folder, relative to the recipe.
    pretrained: str = ""  # A MobileNetV4-Conv-Small on the Hugging Face Hub; empty for none.
    seed: int = 0
    pairs: int = 4  # Pairs of scenes in a batch.
    scene_side: int = 192
    real_share: float = 0.2
    head_rate: float = 2e-3
    trunk_rate: float = 4e-4
    weight_decay: float = 0.03

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            allowed = (int, float) if field.type is float else (field.type,)
            if type(value) not in allowed or (not isinstance(value, str) and not value >= 0):
                wanted = "text" if field.type is str else "a number of at least 0"
                raise ValueError(f"{field.name} must be {wanted}, not {value!r}")
        if not self.name or Path(self.name).name != self.name:
            raise ValueError(f"name must be usable as a file's name, not {self.name!r}")
        if not (self.steps and self.minutes and self.pairs):
            raise ValueError("steps, minutes and pairs must be above 0")
        if self.scene_side < 64 or self.scene_side % 16:
            raise ValueError("scene_side must be a multiple of 16, and at least 64")

    @classmethod
    def load(cls, path: Path) -> "Recipe":
        try:
            settings = tomlkit.parse(path.read_text("utf-8-sig")).unwrap()
            keys = {field.name: field.default is MISSING for field in fields(cls)}
            if unknown := [key for key in settings if key not in keys]:
                raise ValueError(f"{unknown[0]} is not one of the keys {', '.join(keys)}")
            if missing := [key for key, needed in keys.items() if needed and key not in settings]:
                raise ValueError(f"it needs {', '.join(missing)}")
            return cls(**settings)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot use the recipe {path}: {error}") from error
