"""Choosing a backend by name, or the fastest that works."""

import logging
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from cac_edge.errors import BackendError, import_extra
from cac_edge.model_file import Model
from cac_edge.runtime.backend import Backend
from cac_edge.runtime.onnx_cpu import OnnxRuntimeBackend
from cac_edge.runtime.tensorrt.backend import TensorRTBackend

log = logging.getLogger(__name__)

BackendFactory = Callable[[Model], Backend]


def _torch(model: Model, device: str | None = None) -> Backend:
    backend: Backend = import_extra("cac_edge.runtime.pytorch", "torch").TorchBackend(model, device)
    return backend


# Each way to run a model, fastest first.
GPU_BACKENDS: dict[str, BackendFactory] = {
    "tensorrt": TensorRTBackend,
    "torch-cuda": partial(_torch, device="cuda"),
}
CPU_BACKENDS: dict[str, BackendFactory] = {
    "onnxruntime": OnnxRuntimeBackend,
    "torch-cpu": partial(_torch, device="cpu"),
}


def nvidia_gpu_present() -> bool:
    """Looks for the driver without loading it, so that CPU machines start quickly."""
    nodes = ("/dev/nvidiactl", "/dev/nvmap")  # Desktop and Jetson.
    return any(Path(node).exists() for node in nodes) or shutil.which("nvidia-smi") is not None


class AutoBackend(Backend):
    """The first candidate that starts. An engine that fails to build passes the turn on."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._untried = dict(GPU_BACKENDS) if nvidia_gpu_present() else {}
        self._reasons: list[str] = []
        self._choose()

    def _choose(self) -> None:
        for name in list(self._untried):
            try:
                self._chosen = self._untried.pop(name)(self.model)
                break
            except BackendError as error:
                self._reasons.append(f"{name}: {error}")
        else:
            self._chosen = OnnxRuntimeBackend(self.model)
            if self._reasons:
                log.warning("an NVIDIA GPU is present but unused (%s)", "; ".join(self._reasons))
        self.name, self.description = self._chosen.name, self._chosen.description
        log.info("counting with %s", self.description)

    def _load(self) -> None:
        while not isinstance(self._chosen, OnnxRuntimeBackend):
            try:
                return self._chosen.prepare()
            except BackendError as error:
                log.warning("%s failed to start: %s", self.name, error)
                self._reasons.append(f"{self.name} failed to start")
                self._choose()
        return self._chosen.prepare()

    def _run(self, frame: np.ndarray, slots: np.ndarray) -> np.ndarray:
        return self._chosen.run(frame, slots)

    def _unload(self) -> None:
        self._chosen.close()


def open_backend(choice: str | BackendFactory, model: Model) -> Backend:
    named: dict[str, BackendFactory] = {"auto": AutoBackend, "torch": _torch}
    named |= GPU_BACKENDS | CPU_BACKENDS
    if callable(choice):
        return choice(model)
    if not isinstance(choice, str) or choice not in named:
        raise BackendError(f"unknown backend {choice!r}; choose one of: {', '.join(named)}")
    try:
        return named[choice](model)
    except BackendError as error:
        raise BackendError(f"the {choice} backend cannot run: {error}") from error
