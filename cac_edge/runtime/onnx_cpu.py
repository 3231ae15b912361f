"""The ONNX Runtime backends, on the CPU in FP32 and INT8."""

import os
import threading
from collections.abc import Callable
from functools import cache, partial
from time import monotonic
from types import ModuleType

import cv2
import numpy as np

from cac_edge.errors import BackendError, ModelError
from cac_edge.model_file import INT8, Model
from cac_edge.runtime import processor
from cac_edge.runtime.backend import Backend
from cac_edge.runtime.offline_cores import protect_onnxruntime
from cac_edge.runtime.windowed import Graph, WindowedSession
from cac_edge.stages import stage

# ONNX Runtime reports to Microsoft unless it finds this set when it starts.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
protect_onnxruntime()

MOST_SIDE_BY_SIDE_PIXELS = 1_000_000  # Larger frames keep all cores busy, and need much memory.
CROWDED_SECONDS = 0.1  # Callers that have just left are likely to be back.


@cache
def import_onnxruntime() -> ModuleType:
    """At first use, so that where it cannot start, `cac-edge doctor` can still say why."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # For an application that started it before us.
    return onnxruntime


def int8_pixels(frame: np.ndarray) -> np.ndarray:
    """The frame as an INT8 graph takes it. Integer convolutions need channels in fours."""
    return cv2.cvtColor(frame, cv2.COLOR_BGR2BGRA)


class Session:
    """A graph with one output, called with its inputs by name."""

    def __init__(self, graph: bytes, threads: int | None = None) -> None:
        onnxruntime = import_onnxruntime()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or processor.cores()
        # Threads that spin on between runs would take cores from decoding and scaling.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        # A plan for each shape would double the memory, and saves no time.
        options.enable_mem_pattern = False
        options.log_severity_level = 3
        try:
            self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        except Exception as error:  # Its errors have no narrower base.
            raise ModelError(f"ONNX Runtime cannot load the model: {error}") from error

    def __call__(self, **inputs: np.ndarray) -> np.ndarray:
        return np.asarray(self._session.run(None, inputs)[0])


class OnnxRuntimeBackend(Backend):
    """A frame gets every core, unless there is a frame for each: one core apiece wastes less."""

    name = "onnxruntime"
    precision, graph = "FP32", "count"

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        version = import_onnxruntime().__version__
        self.description = f"ONNX Runtime {version}, {self.precision} on the CPU"
        self.max_side = model.spec.cpu_tile_side
        self._callers: set[int] = set()
        self._crowded_until = 0.0
        self._cores = processor.cores()
        self._free_cores = threading.Semaphore(self._cores)

    def _load(self) -> None:
        self._session: Graph
        self._one_core: Callable[[], Graph]
        if self.spec.key_channels:
            window = Session(self.model.graph(INT8 if self.graph == INT8 else "window"), 1)
            finish = Session(self.model.graph("finish"))
            self._session = WindowedSession(window, finish, self.spec.side_multiple, self._cores)
            self._one_core = partial(WindowedSession, window, finish, self.spec.side_multiple, 1)
        else:
            graph = self.model.graph(self.graph)
            self._session, self._one_core = Session(graph), cache(partial(Session, graph, 1))

    def _take_turn(self, frame: np.ndarray, slots: np.ndarray) -> np.ndarray:
        if frame.shape[0] * frame.shape[1] > MOST_SIDE_BY_SIDE_PIXELS:
            return super()._take_turn(frame, slots)
        self._callers.add(threading.get_ident())
        try:
            if 1 < self._cores <= len(self._callers):
                self._crowded_until = monotonic() + CROWDED_SECONDS
            if monotonic() > self._crowded_until:
                return super()._take_turn(frame, slots)
            with self._lock:
                self.prepare()
                session = self._one_core()
            with self._free_cores:
                return self._infer(session, frame, slots)
        finally:
            self._callers.discard(threading.get_ident())

    def _run(self, frame: np.ndarray, slots: np.ndarray) -> np.ndarray:
        return self._infer(self._session, frame, slots)

    def _infer(self, session: Graph, frame: np.ndarray, slots: np.ndarray) -> np.ndarray:
        with stage("network"):
            pixels = (
                int8_pixels(frame) if self.graph == INT8 and not self.spec.key_channels else frame
            )
            return session(frame=pixels, slots=slots)

    def _unload(self) -> None:
        del self._session, self._one_core


class Int8Backend(OnnxRuntimeBackend):
    precision, graph = "INT8", INT8

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        if INT8 not in model.skeletons:
            raise BackendError(f"{model.spec.name} has no INT8 graph; `cac-edge quantise` adds one")
        if not (processor.has_vnni() or processor.is_arm()):
            raise BackendError("this CPU shows no VNNI, without which sums of INT8 overflow")

    def _load(self) -> None:
        try:
            super()._load()
        except ModelError as error:  # The model's other graphs may still run.
            raise BackendError(str(error)) from error
