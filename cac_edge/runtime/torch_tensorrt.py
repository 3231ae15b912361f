"""The PyTorch backend with its network compiled by Torch-TensorRT, anew at each start."""

from collections.abc import Callable

import torch
from torch import Tensor

from cac_edge.errors import BackendError, import_extra
from cac_edge.model_file import Model
from cac_edge.runtime import parity
from cac_edge.runtime.pytorch import TorchBackend
from cac_edge.runtime.tensorrt.backend import build_options


class TorchTensorRTBackend(TorchBackend):
    def __init__(self, model: Model, device: str = "cuda") -> None:
        super().__init__(model, device)
        try:
            self._compiler = import_extra("torch_tensorrt", "torch-tensorrt")
        except Exception as error:  # A bare one, if TensorRT's libraries will not load.
            raise BackendError(str(error)) from error
        self.description += f", compiled by Torch-TensorRT {self._compiler.__version__}"

    def _load(self) -> None:
        super()._load()
        difference = parity.difference_from_cpu(self.model, self._run)
        if difference > parity.TOLERANCE:
            raise BackendError(
                f"the compiled network differs from the CPU result by {difference:.3g}; "
                "try the torch or tensorrt backend"
            )

    def _compiled(self, network: torch.nn.Module) -> Callable[[Tensor, Tensor], Tensor]:
        """One target at a time, in frames of any size that a backend takes."""
        spec, options = self.spec, build_options(self.spec)
        dtype, multiple = next(network.parameters()).dtype, spec.side_multiple
        # Torch-TensorRT takes no uint8. The usual shape is the one that its kernels are tuned for.
        frame = torch.zeros(*options.usual, 3, dtype=dtype, device=self._device)
        slots = torch.zeros(spec.slots, spec.vector_size + 1, device=self._device)
        steps = (torch.export.Dim(name, min=2, max=self.max_side // multiple) for name in "hw")
        sides = {axis: multiple * step for axis, step in enumerate(steps)}
        try:
            program = torch.export.export(network, (frame, slots), dynamic_shapes=(sides, None))
            compiled = self._compiler.dynamo.compile(program, arg_inputs=[frame, slots])
        except Exception as error:  # Its errors have no narrower base.
            raise BackendError(f"Torch-TensorRT cannot compile the model: {error}") from error
        return lambda frame, slots: torch.cat(
            [compiled(frame.to(dtype), each) for each in slots.split(spec.slots)]
        )
