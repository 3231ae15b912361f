"""A batch's losses and their gradients, as one CUDA graph where the task allows it."""

from typing import Any

import torch
from torch import Tensor

from cac_edge.models.layers import Network
from cac_edge.training.tasks import AnyTask


class Gradients:
    """A small network's kernels take less time to run than Python takes to launch them."""

    def __init__(self, task: AnyTask, network: Network, device: torch.device) -> None:
        self._task, self._network, self._device = task, network, device.type
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, batch: Any) -> dict[str, Tensor]:
        """The losses. Their gradients are left in the network's parameters."""
        if self._device != "cuda" or not self._task.capturable:
            return self._compute(batch)
        graph = self._graph = self._graph or self._capture(batch)
        for captured, tensor in zip(self._batch, batch, strict=True):
            captured.copy_(tensor)
        graph.replay()
        return self._losses

    def _compute(self, batch: Any) -> dict[str, Tensor]:
        half = self._device == "cuda" or self._task.recipe.bfloat16
        self._network.zero_grad()
        with torch.autocast(self._device, torch.bfloat16, half, cache_enabled=False):
            losses = self._task.losses(self._network, batch)
        torch.stack(list(losses.values())).sum().backward()
        return {name: loss.detach() for name, loss in losses.items()}

    def _capture(self, batch: Any) -> torch.cuda.CUDAGraph:
        self._batch = type(batch)(*(tensor.clone() for tensor in batch))
        torch.backends.cudnn.benchmark = True
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):  # First runs choose kernels, which cannot be captured.
            for _ in range(3):
                self._compute(self._batch)
        # Thread-local, since the loader pins memory meanwhile.
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            self._losses = self._compute(self._batch)
        return graph
