"""The processes that `torchrun` starts, or this one alone."""

import os

import torch
from torch import Tensor, distributed


class Team:
    def __init__(self) -> None:
        self.rank = int(os.environ.get("RANK", "0"))
        self.size = int(os.environ.get("WORLD_SIZE", "1"))
        self.size_here = int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
        self.leads = self.rank == 0
        self.device = torch.device("cpu")
        if torch.cuda.is_available():
            self.device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
            torch.cuda.set_device(self.device)
        if self.size > 1 and not distributed.is_initialized():
            distributed.init_process_group("nccl" if self.device.type == "cuda" else "gloo")

    def share(self, steps: range) -> range:
        """The numbers of this process's batches."""
        return range(steps.start * self.size + self.rank, steps.stop * self.size, self.size)

    def average(self, tensors: list[Tensor]) -> None:
        """Replace each tensor with its mean over the processes, in one exchange."""
        if self.size > 1:
            joined = torch.cat([tensor.flatten() for tensor in tensors]) / self.size
            distributed.all_reduce(joined)
            for tensor, mean in zip(
                tensors, joined.split([t.numel() for t in tensors]), strict=True
            ):
                tensor.copy_(mean.view(tensor.shape))

    def agree(self, number: float) -> float:
        """The leader's number."""
        if self.size == 1:
            return number
        shared = torch.tensor(number, dtype=torch.float64, device=self.device)
        distributed.broadcast(shared, 0)
        return shared.item()

    def disband(self) -> None:
        if self.size > 1:
            distributed.barrier()
            distributed.destroy_process_group()
