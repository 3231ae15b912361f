"""A run's losses: every step for TensorBoard, and their means in `log.jsonl`."""

import json
import logging
from pathlib import Path

from torch.utils.tensorboard import SummaryWriter

log = logging.getLogger(__name__)


class RunLog:
    """Without a folder it records nothing."""

    def __init__(self, folder: Path | None, step: int) -> None:
        self._folder = folder
        self._recent: list[dict[str, float]] = []
        # Steps that a killed run logged after its last checkpoint are about to be done again.
        self._board = SummaryWriter(folder / "tensorboard", purge_step=step + 1) if folder else None

    def add(self, step: int, losses: dict[str, float]) -> None:
        if self._board:
            self._recent.append(losses)
            for name, loss in losses.items():
                self._board.add_scalar(f"loss/{name}", loss, step)

    def summarise(self, step: int, seconds: float, progress: float) -> None:
        """Write the mean losses since the last summary."""
        assert self._folder
        assert self._board
        recent, self._recent = self._recent, []
        means = {name: round(sum(r[name] for r in recent) / len(recent), 4) for name in recent[0]}
        with (self._folder / "log.jsonl").open("a") as file:
            print(json.dumps({"step": step, "seconds": round(seconds), **means}), file=file)
        self._board.flush()
        log.info("%3.0f%%, step %d: loss %.4g", 100 * progress, step, sum(means.values()))

    def __enter__(self) -> "RunLog":
        return self

    def __exit__(self, *_: object) -> None:
        if self._board:
            self._board.close()
