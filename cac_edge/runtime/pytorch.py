"""The PyTorch backend: FP16 on a CUDA device, FP32 on the CPU."""

import numpy as np
import torch

from cac_edge.errors import BackendError
from cac_edge.model_file import Model
from cac_edge.models import load_network
from cac_edge.runtime.backend import Backend, min_side, slots_shape


class TorchBackend(Backend):
    name = "torch"

    def __init__(self, model: Model, device: str | None = None, half: bool | None = None) -> None:
        """By default the GPU is used if there is one, and half precision with it."""
        super().__init__(model)
        self._device = device or ("cuda" if torch.cuda.is_available() else "cpu")
        on_gpu = self._device == "cuda"
        if on_gpu and not torch.cuda.is_available():
            raise BackendError(f"PyTorch {torch.__version__} finds no CUDA device")
        self._half = on_gpu if half is None else half
        where = torch.cuda.get_device_name() if on_gpu else "the CPU"
        self.description = f"PyTorch {torch.__version__}, FP{16 if self._half else 32} on {where}"

    def _load(self) -> None:
        dtype = torch.float16 if self._half else torch.float32
        network = load_network(self.model)
        frame = np.zeros((min_side(self.spec), min_side(self.spec), 3), np.uint8)
        try:
            self._network = network.to(self._device, dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
            self._run(frame, np.zeros(slots_shape(self.spec), np.float32))
        except RuntimeError as error:  # A full GPU, or a build without kernels for it.
            raise BackendError(f"PyTorch cannot run the model: {error}") from error

    def _run(self, frame: np.ndarray, slots: np.ndarray) -> np.ndarray:
        # The application's own autocast must not lower the FP32 norms.
        with torch.inference_mode(), torch.autocast(self._device, enabled=False):
            inputs = (torch.from_numpy(np.require(a, None, ["C", "W"])) for a in (frame, slots))
            maps = self._network(*(tensor.to(self._device) for tensor in inputs))
            return np.asarray(maps.contiguous().cpu().numpy())

    def _unload(self) -> None:
        del self._network
