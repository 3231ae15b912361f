"""The ONNX Runtime backend, on the CPU in FP32."""

import os

import cv2
import numpy as np

from cac_edge.errors import ModelError
from cac_edge.model_file import Model
from cac_edge.runtime.backend import Backend

# ONNX Runtime reports to Microsoft unless it finds this set when it starts.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime

onnxruntime.disable_telemetry_events()  # For an application that started it before us.


class Session:
    """A graph with one output, called with its inputs by name."""

    def __init__(self, graph: bytes, threads: int | None = None) -> None:
        options = onnxruntime.SessionOptions()
        # OpenCV's count respects containers' limits and CPU affinity; ONNX Runtime's does not.
        options.intra_op_num_threads = threads or cv2.getNumberOfCPUs()
        # Threads that spin on between runs would take cores from decoding and scaling.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.log_severity_level = 3
        try:
            self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        except Exception as error:  # Its errors have no narrower base.
            raise ModelError(f"ONNX Runtime cannot load the model: {error}") from error

    def __call__(self, **inputs: np.ndarray) -> np.ndarray:
        return np.asarray(self._session.run(None, inputs)[0])


class OnnxRuntimeBackend(Backend):
    name = "onnxruntime"

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.description = f"ONNX Runtime {onnxruntime.__version__}, FP32 on the CPU"

    def _load(self) -> None:
        self._session = Session(self.model.graph("count"))

    def _run(self, frame: np.ndarray, slots: np.ndarray) -> np.ndarray:
        return self._session(frame=frame, slots=slots)

    def _unload(self) -> None:
        del self._session
