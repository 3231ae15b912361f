"""What every file of a job is counted with, on a cluster or in one process."""

import hashlib
import json
from dataclasses import asdict, dataclass, field

import numpy as np

import cac_edge
from cac_edge.counter import Counter
from cac_edge.decoding import Settings
from cac_edge.exemplars import Exemplars
from cac_edge.media.sources import SourceLike
from cac_edge.model_file import Model
from cac_edge.stream import Stream
from cac_edge.tracking.regions import Line, Zone
from cac_edge.tracking.tally import Tally


@dataclass(frozen=True)
class Job:
    model: Model
    backend: str
    targets: list[Exemplars] | None
    settings: Settings
    fps: float
    lines: list[Line]
    zones: list[Zone]
    size: tuple[int, int] | None = None  # Of the frame that those were drawn on.
    network_fps: float | None = None
    teach: bool = True
    release: str = field(default_factory=lambda: cac_edge.__version__)

    def stream(self, counter: Counter, source: SourceLike, tally: Tally | None = None) -> Stream:
        tally = tally or (self.tally() if self.lines or self.zones else None)
        return counter.stream(
            source,
            self.targets,
            fps=self.fps,
            tally=tally,
            network_fps=self.network_fps,
            teach=self.teach,
            threshold=self.settings.threshold,
            method=self.settings.method,
            heatmap=self.settings.heatmap,
            ignore=self.settings.ignored.zones,
        )

    def tally(self, survey: bool = False) -> Tally:
        return Tally(self.lines, self.zones, survey=survey, size=self.size)

    def prepare(self, counter: Counter, tally: Tally | None = None) -> None:
        """Start the backend. Settings that the model refuses are one error, not one a file."""
        self.stream(counter, [], tally).close()
        counter.warmup()

    def key(self) -> str:
        """Changes with anything that could change a count."""
        parts = asdict(self)
        del parts["settings"]["heatmap"]  # It is only drawn.
        return hashlib.sha256(json.dumps(parts, default=_digest).encode()).hexdigest()[:24]


def _digest(value: np.ndarray | np.generic) -> object:
    return value.shape, hashlib.sha256(value.tobytes()).hexdigest()
