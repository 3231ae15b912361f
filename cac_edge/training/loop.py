"""The training loop of every architecture: seeded, resumable, time-boxed and data-parallel."""

import copy
import logging
import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch.optim.swa_utils import get_ema_multi_avg_fn
from torch.utils.data import DataLoader, Dataset

from cac_edge.errors import InputError, ModelError
from cac_edge.training.checkpoint import Checkpoint
from cac_edge.training.gradients import Gradients
from cac_edge.training.optimiser import Optimiser
from cac_edge.training.recipe import Recipe
from cac_edge.training.run_log import RunLog
from cac_edge.training.setup import initialise, set_modes, trainable_network
from cac_edge.training.sources import Data
from cac_edge.training.tasks import task_for
from cac_edge.training.team import Team

log = logging.getLogger(__name__)

SAVE_EVERY_SECONDS = 60
REPLAYED_BATCHES = 400  # The newest stay on the device.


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
        self._gradients = Gradients(self.task, self.network, self.team.device)
        self._averaged = [
            [tensor for tensor in each.state_dict().values() if tensor.is_floating_point()]
            for each in (self.average, self.network)
        ]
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
        started, saved_at = time.monotonic() - self.seconds, self.seconds
        with RunLog(self.folder if team.leads else None, self.step) as run_log:
            for batch in self._feed(workers):
                losses = self._learn(batch)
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

    def _feed(self, workers: int) -> Iterator[Any]:
        """Each new batch on the device, followed by the recipe's replays of earlier ones."""
        device, replays = self.team.device, self.recipe.replays
        loader = DataLoader(
            self.batches,
            batch_size=None,
            sampler=self.team.share(range(self.step // replays, self.recipe.steps)),
            num_workers=workers,
            pin_memory=device.type == "cuda",
            worker_init_fn=_one_thread,
            multiprocessing_context="spawn" if workers else None,
        )
        recent: deque[Any] = deque(maxlen=REPLAYED_BATCHES if replays > 1 else 1)
        rng = np.random.default_rng(self.recipe.seed)
        for batch in loader:
            recent.append(type(batch)(*(each.to(device, non_blocking=True) for each in batch)))
            yield recent[-1]
            yield from (recent[i] for i in rng.integers(len(recent), size=replays - 1))

    def _learn(self, batch: Any) -> dict[str, float]:
        # Dropout and noise on the CPU depend on the step alone too, so a resumed run repeats them.
        seed = np.random.SeedSequence([self.recipe.seed, self.step]).generate_state(1)
        torch.default_generator.manual_seed(seed.item())
        losses = self._gradients(batch)
        parameters = self.optimiser.parameters
        self.team.average([p.grad for p in parameters if p.grad is not None])
        norm = torch.nn.utils.clip_grad_norm_(parameters, 5)
        self.optimiser.step(self.step, self.progress)
        get_ema_multi_avg_fn(1 - max(10 / (self.step + 10), 0.002))(*self._averaged, None)
        # Only now wait for the device, which has had work all along.
        length, *values = torch.stack([norm, *losses.values()]).tolist()
        if not math.isfinite(length):
            raise ModelError(f"training diverged at step {self.step}; lower the recipe's rates")
        return dict(zip(losses, values, strict=True))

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
