"""The files in results/, which runs fill in part by part."""

import json
import shlex
import sys
import zlib
from pathlib import Path

from cac_edge import Counter, machine
from cac_edge.files import replacing
from cac_edge.model_file import Model

RESULTS = Path(__file__).parent / "results"
HARDWARE = ("system", "processor", "extensions", "threads")


def weights_crc32(model: Model) -> str:
    weights = b"".join(array.tobytes() for _, array in sorted(model.weights.items()))
    return f"{zlib.crc32(weights):08x}"


class ResultFile:
    """One model's figures by group and measure. Each part records how it was measured."""

    def __init__(self, kind: str, model: str, counter: Counter, path: Path | None) -> None:
        loaded, facts = Model.load(model), machine.describe()
        self._path = path or RESULTS / f"{kind}-{Path(model).stem}.json"
        self._header = {"model": loaded.spec.name, "weights_crc32": weights_crc32(loaded)}
        # Paths say nothing to a reader on another machine.
        words = (Path(word).name if Path(word).is_absolute() else word for word in sys.argv)
        self._run = {
            "command": shlex.join(["python", *words]),
            "version": facts["cac-edge"],
            "hardware": {name: facts[name] for name in HARDWARE if name in facts},
            "backend": counter.description,
        }

    def add(self, group: str, measure: str, figures: dict) -> dict:
        """Store a part, and give all that the file has of its group. Other weights' parts go."""
        content = json.loads(self._path.read_text()) if self._path.exists() else {}
        if not self._header.items() <= content.items():
            content = dict(self._header)
        content.setdefault(group, {})[measure] = figures | {"run": self._run}
        rounded = json.loads(json.dumps(content), parse_float=lambda text: round(float(text), 4))
        self._path.parent.mkdir(exist_ok=True)
        with replacing(self._path) as draft:
            draft.write_text(json.dumps(rounded, indent=1) + "\n")
        return content[group]
