"""The OpenVINO backend, on the CPU in bf16 where it has that, and otherwise in FP32."""

import sys
from types import ModuleType

import numpy as np

from cac_edge.errors import BackendError, import_extra
from cac_edge.model_file import Model
from cac_edge.runtime import processor
from cac_edge.runtime.backend import Backend
from cac_edge.stages import stage

TELEMETRY = "openvino_telemetry"


def import_openvino() -> ModuleType:
    """Importing OpenVINO reports to Google Analytics, unless its telemetry package is missing."""
    hidden = sys.modules.setdefault(TELEMETRY, None) is None  # type: ignore[arg-type]
    try:
        return import_extra("openvino", "openvino")
    finally:
        if hidden and "openvino" in sys.modules:
            sys.modules.pop(TELEMETRY, None)


class OpenVinoSession:
    """A graph with one output, called with its inputs by name, by one thread at a time."""

    def __init__(self, graph: bytes) -> None:
        core = import_openvino().Core()
        settings = {
            "INFERENCE_PRECISION_HINT": "bf16" if processor.has_bf16() else "f32",
            "INFERENCE_NUM_THREADS": processor.cores(),
            "ENABLE_CPU_PINNING": False,  # Decoding and the application share the cores.
            "CPU_DENORMALS_OPTIMIZATION": False,  # It would outlast our calls, on this thread.
            "CPU_RUNTIME_CACHE_CAPACITY": 1000,  # Kernels for a dozen shapes or so.
        }
        try:
            compiled = core.compile_model(core.read_model(graph), "CPU", settings)
        except RuntimeError as error:
            raise BackendError(f"OpenVINO cannot load the model: {error}") from error
        self._request = compiled.create_infer_request()

    def __call__(self, **inputs: np.ndarray) -> np.ndarray:
        packed = {name: np.require(array, None, ["C", "W"]) for name, array in inputs.items()}
        return np.asarray(self._request.infer(packed, share_inputs=True)[0])


class OpenVinoBackend(Backend):
    name = "openvino"

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.max_side = model.spec.cpu_tile_side
        version = import_openvino().__version__.partition("-")[0]
        self.precision = "bf16" if processor.has_bf16() else "FP32"
        self.description = f"OpenVINO {version}, {self.precision} on the CPU"

    def _load(self) -> None:
        self._session = OpenVinoSession(self.model.graph("count"))

    def _run(self, frame: np.ndarray, slots: np.ndarray) -> np.ndarray:
        with stage("network"):
            return self._session(frame=frame, slots=slots)

    def _unload(self) -> None:
        del self._session
