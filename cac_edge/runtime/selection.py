"""Choosing a backend by name, or the fastest that works."""

import logging
import shutil
from collections.abc import Callable
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np

from cac_edge.errors import BackendError, import_extra
from cac_edge.model_file import Model
from cac_edge.runtime import processor
from cac_edge.runtime.backend import Backend, Cells, Search
from cac_edge.runtime.onnx_cpu import Int8Backend, OnnxRuntimeBackend
from cac_edge.runtime.openvino_cpu import OpenVinoBackend
from cac_edge.runtime.tensorrt.backend import TensorRTBackend

log = logging.getLogger(__name__)

BackendFactory = Callable[[Model], Backend]


def _torch(model: Model, device: str | None = None) -> Backend:
    backend: Backend = import_extra("cac_edge.runtime.pytorch", "torch").TorchBackend(model, device)
    return backend


def _torch_tensorrt(model: Model) -> Backend:
    module = import_extra("cac_edge.runtime.torch_tensorrt", "torch-tensorrt")
    backend: Backend = module.TorchTensorRTBackend(model)
    return backend


# Each way to run a model, fastest first.
GPU_BACKENDS: dict[str, BackendFactory] = {
    "tensorrt": TensorRTBackend,
    "torch-tensorrt": _torch_tensorrt,
    "torch-cuda": partial(_torch, device="cuda"),
}
CPU_BACKENDS: dict[str, BackendFactory] = {
    "onnxruntime-int8": Int8Backend,
    "openvino": OpenVinoBackend,
    "onnxruntime": OnnxRuntimeBackend,
    "torch-cpu": partial(_torch, device="cpu"),
}
AUTO_GPU = ("tensorrt", "torch-cuda")  # Torch-TensorRT compiles for minutes at each start.
AUTO_CPU = ("onnxruntime-int8", "openvino", "onnxruntime")


def nvidia_gpu_present() -> bool:
    """Looks for the driver without loading it, so that CPU machines start quickly."""
    nodes = ("/dev/nvidiactl", "/dev/nvmap")  # Desktop and Jetson.
    return any(Path(node).exists() for node in nodes) or shutil.which("nvidia-smi") is not None


class AutoBackend(Backend):
    """The first candidate that starts. An engine that fails to build passes the turn on."""

    def __init__(self, model: Model, gpu: bool = True) -> None:
        super().__init__(model)
        self._untried = [*AUTO_GPU] if gpu and nvidia_gpu_present() else []
        faster = (processor.has_vnni(), processor.has_bf16(), True)  # As far as is known.
        self._untried += compress(AUTO_CPU, faster)
        self._gpu_reasons: list[str] = []
        self._choose()

    def find(self, search: Search) -> Cells | None:
        if not self._prepared:
            self.prepare()
        return self._chosen.find(search)

    def _choose(self) -> None:
        while True:
            self.choice = name = self._untried.pop(0)
            try:
                self._chosen = (GPU_BACKENDS | CPU_BACKENDS)[name](self.model)
                break
            except BackendError as error:
                if not self._untried:
                    raise
                self._gpu_reasons += [f"{name}: {error}"] * (name in GPU_BACKENDS)
        if self._gpu_reasons and name in CPU_BACKENDS:
            log.warning("an NVIDIA GPU is present but unused (%s)", "; ".join(self._gpu_reasons))
            self._gpu_reasons.clear()
        chosen = self._chosen
        self.name, self.precision = chosen.name, chosen.precision
        self.description, self.max_side = chosen.description, chosen.max_side
        log.info("counting with %s", self.description)

    def _load(self) -> None:
        while self._untried:
            try:
                return self._chosen.prepare()
            except BackendError as error:
                log.warning("%s failed to start: %s", self.choice, error)
                if self.choice in GPU_BACKENDS:
                    self._gpu_reasons.append(f"{self.choice} failed to start")
                self._choose()
        return self._chosen.prepare()

    def _take_turn(self, frame: np.ndarray, slots: np.ndarray) -> np.ndarray:
        if not self._prepared:
            self.prepare()
        return self._run(frame, slots)  # The chosen one has its own way of sharing.

    def _run(self, frame: np.ndarray, slots: np.ndarray) -> np.ndarray:
        return self._chosen._take_turn(frame, slots)

    def _unload(self) -> None:
        self._chosen.close()


def open_alike(choice: str | BackendFactory, opened: Backend, model: Model) -> Backend:
    """For another model, the kind of backend that `choice` has given as `opened`."""
    return open_backend(opened.choice if isinstance(opened, AutoBackend) else choice, model)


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
