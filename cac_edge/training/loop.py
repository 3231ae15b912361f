"""The training loop of every architecture: seeded, resumable, time-boxed and data-parallel."""

import copy
import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from cac_edge.errors import InputError, ModelError
from cac_edge.training.checkpoint import Checkpoint
from cac_edge.training.optimiser import Optimiser
from cac_edge.training.recipe import Recipe
from cac_edge.training.run_log import RunLog
from cac_edge.training.setup import initialise, set_modes, trainable_network
from cac_edge.training.sources import Data
from cac_edge.training.tasks import task_for
from cac_edge.training.team import Team

log = logging.getLogger(__name__)

SAVE_EVERY_SECONDS = 60


class Batches(Dataset[Any]):
    """A batch depends on the seed and its number alone, so that a resumed run repeats itself."""

    def __init__(self, make: Callable[[Generator], Any], seed: int) -> None:
        self.make, self.seed = make, seed

    def __getitem__(self, number: int) -> Any:
        return self.make(np.random.default_rng([self.seed, number]))


def _one_thread(_worker: int) -> None:
    cv2.setNumThreads(1)


class Trainer:
    """Trains in `folder`, carrying on from the checkpoint there if there is one.

    Paths in the recipe are relative to `home`.
    """

    def __init__(self, recipe: Recipe, data: Data, folder: Path, home: Path = Path()) -> None:
        self.recipe, self.folder = recipe, folder
        self.checkpoint_path = folder / "checkpoint.safetensors"
        self.task = task_for(recipe)
        self.team = Team()
        self.batches = Batches(self.task.batches(data), recipe.seed)
        self.step, self.seconds = 0, 0.0

        saved = Checkpoint.load(self.checkpoint_path) if self.checkpoint_path.exists() else None
        torch.manual_seed(recipe.seed)
        self.network = trainable_network(self.task)
        if saved is None:
            initialise(self.network, self.task, self.batches.make, home)
        set_modes(self.network, recipe)
        self.network.to(self.team.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.average = copy.deepcopy(self.network).requires_grad_(False)
        self.optimiser = Optimiser(self.network, recipe)
        if saved is not None:
            self._resume(saved)

    @property
    def progress(self) -> float:
        return min(max(self.step / self.recipe.steps, self.seconds / 60 / self.recipe.minutes), 1)

    def run(
        self,
        workers: int | None = None,
        on_step: Callable[[float], None] = lambda _: None,
    ) -> None:
        """Train to the end. `workers` processes make batches; `on_step` hears the progress."""
        if self.progress >= 1:
            return
        team = self.team
        if workers is None:  # One process keeps up with a few cores; a GPU needs them all.
            cores = max(cv2.getNumberOfCPUs() // team.size_here, 1)
            workers = cores - 1 if team.device.type == "cuda" else cores // 2
            torch.set_num_threads(max(cores - workers, 1))
        torch.set_flush_denormal(True)
        loader = DataLoader(
            self.batches,
            batch_size=None,
            sampler=team.share(range(self.step, self.recipe.steps)),
            num_workers=workers,
            worker_init_fn=_one_thread,
            multiprocessing_context="spawn" if workers else None,
        )
        started, saved_at = time.monotonic() - self.seconds, self.seconds
        with RunLog(self.folder if team.leads else None, self.step) as run_log:
            for batch in loader:
                losses = self._learn(type(batch)(*(tensor.to(team.device) for tensor in batch)))
                # Every process must see one clock, or their rates and last steps would differ.
                self.step, self.seconds = self.step + 1, team.agree(time.monotonic() - started)
                run_log.add(self.step, losses)
                finished = self.progress >= 1
                if team.leads and (finished or self.seconds - saved_at >= SAVE_EVERY_SECONDS):
                    self.checkpoint().save(self.checkpoint_path)
                    run_log.summarise(self.step, self.seconds, self.progress)
                    saved_at = self.seconds
                on_step(self.progress)
                if finished:
                    break

    def checkpoint(self) -> Checkpoint:
        weights = self.network.state_dict(), self.average.state_dict()
        return Checkpoint(self.recipe, self.step, self.seconds, *weights, self.optimiser.moments())

    def _learn(self, batch: Any) -> dict[str, float]:
        device = self.team.device.type
        with torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
            losses = self.task.losses(self.network, batch)
        self.network.zero_grad()
        torch.stack(list(losses.values())).sum().backward()
        self.team.average([p.grad for p in self.network.parameters() if p.grad is not None])
        if not torch.nn.utils.clip_grad_norm_(self.network.parameters(), 5).isfinite():
            raise ModelError(f"training diverged at step {self.step}; lower the recipe's rates")
        self.optimiser.step(self.step, self.progress)

        share = max(10 / (self.step + 10), 0.002)
        current: dict[str, Tensor] = self.network.state_dict()
        for name, mean in self.average.state_dict().items():
            if mean.is_floating_point():
                mean.lerp_(current[name], share)
        return {name: loss.item() for name, loss in losses.items()}

    def _resume(self, saved: Checkpoint) -> None:
        if saved.recipe != self.recipe:
            raise InputError(
                f"{self.checkpoint_path} is from another recipe; choose a new --run folder"
            )
        self.step, self.seconds = saved.step, saved.seconds
        self.network.load_state_dict(saved.network)
        self.average.load_state_dict(saved.average)
        self.optimiser.restore(saved.optimiser)
        log.info("resuming at step %d", self.step)
