"""The training loop: seeded, resumable and time-boxed."""

import copy
import json
import logging
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from cac_edge.errors import InputError, ModelError
from cac_edge.models.edge import OBJECT_SIZE, Edge
from cac_edge.training.batches import Batch, Batches
from cac_edge.training.checkpoint import Checkpoint, load_pretrained
from cac_edge.training.losses import edge_losses
from cac_edge.training.material import Material
from cac_edge.training.recipe import Recipe
from cac_edge.training.scenes import SceneMaker

log = logging.getLogger(__name__)

SAVE_EVERY_STEPS = 250
WARMUP_STEPS = 150


def _one_thread(_worker: int) -> None:
    cv2.setNumThreads(1)


class Trainer:
    """Trains in `folder`, carrying on from the checkpoint there if there is one."""

    def __init__(self, recipe: Recipe, data: Path, folder: Path) -> None:
        self.recipe = recipe
        self.checkpoint_path = folder / "checkpoint.safetensors"
        self.log_path = folder / "log.jsonl"
        maker = SceneMaker(Material.find(data), recipe.scene_side, OBJECT_SIZE, recipe.real_share)
        self.batches = Batches(maker, recipe.pairs, recipe.seed)
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.step, self.seconds = 0, 0.0

        torch.manual_seed(recipe.seed)
        self.network = Edge()
        if recipe.pretrained and not self.checkpoint_path.exists():
            load_pretrained(self.network.trunk, recipe.pretrained)
        self.network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        # Only the stem is frozen. Later layers with frozen batch norms drift out of FP16's range.
        self.network.trunk.to_stride4.eval().requires_grad_(False)
        self.average = copy.deepcopy(self.network).requires_grad_(False)
        self.optimiser = self._make_optimiser()
        if self.checkpoint_path.exists():
            self._resume(Checkpoint.load(self.checkpoint_path))

    @property
    def progress(self) -> float:
        return min(max(self.step / self.recipe.steps, self.seconds / 60 / self.recipe.minutes), 1)

    def run(
        self, workers: int | None = None, on_step: Callable[[float], None] = lambda _: None
    ) -> None:
        """Train to the end. `workers` processes make scenes; `on_step` hears the progress."""
        if workers is None:  # One process keeps up with a few cores; a GPU needs them all.
            cores = cv2.getNumberOfCPUs()
            workers = cores - 1 if self.device.type == "cuda" else cores // 2
            torch.set_num_threads(max(cores - workers, 1))
        torch.set_flush_denormal(True)
        steps = range(self.step, self.recipe.steps)
        loader = DataLoader(
            self.batches,
            batch_size=None,
            sampler=steps,
            num_workers=workers,
            worker_init_fn=_one_thread,
            multiprocessing_context="spawn" if workers else None,
        )
        recent: list[dict[str, float]] = []
        started = time.monotonic() - self.seconds
        for batch in loader:
            if self.progress >= 1:
                break
            recent.append(self._learn(Batch(*(tensor.to(self.device) for tensor in batch))))
            self.step, self.seconds = self.step + 1, time.monotonic() - started
            if self.step % SAVE_EVERY_STEPS == 0 or self.progress >= 1:
                self._save(recent)
                recent.clear()
            on_step(self.progress)

    def _make_optimiser(self) -> torch.optim.AdamW:
        groups: dict[tuple[float, float], list[Tensor]] = {}
        for name, parameter in self.network.named_parameters():
            rate = self.recipe.trunk_rate if name.startswith("trunk.") else self.recipe.head_rate
            decay = self.recipe.weight_decay if parameter.ndim > 1 else 0
            groups.setdefault((rate, decay), []).append(parameter)
        return torch.optim.AdamW(
            [{"params": p, "peak": rate, "weight_decay": d} for (rate, d), p in groups.items()],
            betas=(0.9, 0.99),
            fused=True,
        )

    def _learn(self, batch: Batch) -> dict[str, float]:
        schedule = min((self.step + 1) / WARMUP_STEPS, 1, 1.25 * (1 - self.progress) + 0.01)
        for group in self.optimiser.param_groups:
            group["lr"] = group["peak"] * schedule
        on_gpu = self.device.type == "cuda"
        with torch.autocast(self.device.type, torch.bfloat16, enabled=on_gpu):
            losses = edge_losses(self.network, batch)
        self.optimiser.zero_grad()
        torch.stack(list(losses.values())).sum().backward()
        if not torch.nn.utils.clip_grad_norm_(self.network.parameters(), 5).isfinite():
            raise ModelError(f"training diverged at step {self.step}; lower the recipe's rates")
        self.optimiser.step()

        share = max(10 / (self.step + 10), 0.002)
        current = self.network.state_dict()
        for name, mean in self.average.state_dict().items():
            if mean.is_floating_point():
                mean.lerp_(current[name], share)
        return {name: loss.item() for name, loss in losses.items()}

    def _save(self, recent: list[dict[str, float]]) -> None:
        moments = {
            f"{index}/{name}": tensor
            for index, state in self.optimiser.state_dict()["state"].items()
            for name, tensor in state.items()
        }
        weights = self.network.state_dict(), self.average.state_dict()
        Checkpoint(self.recipe, self.step, self.seconds, *weights, moments).save(
            self.checkpoint_path
        )
        means = {name: round(sum(r[name] for r in recent) / len(recent), 4) for name in recent[0]}
        with self.log_path.open("a") as file:
            print(
                json.dumps({"step": self.step, "seconds": round(self.seconds), **means}), file=file
            )

    def _resume(self, saved: Checkpoint) -> None:
        if saved.recipe != self.recipe:
            raise InputError(
                f"{self.checkpoint_path} is from another recipe; choose a new --run folder"
            )
        self.step, self.seconds = saved.step, saved.seconds
        self.network.load_state_dict(saved.network)
        self.average.load_state_dict(saved.average)
        state = self.optimiser.state_dict()
        for key, tensor in saved.optimiser.items():
            index, name = key.split("/")
            like = [p for group in self.optimiser.param_groups for p in group["params"]][int(index)]
            # The fused step needs moments laid out in memory as their parameters are.
            moment = torch.empty_like(like).copy_(tensor) if tensor.shape == like.shape else tensor
            state["state"].setdefault(int(index), {})[name] = moment
        self.optimiser.load_state_dict(state)
        log.info("resuming at step %d", self.step)
