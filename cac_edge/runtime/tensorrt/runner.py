"""Running a built engine: buffers allocated once, and a CUDA graph for each shape in steady use."""

import logging
import math
from collections import deque
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from cac_edge.errors import BackendError
from cac_edge.model_file import Spec
from cac_edge.runtime.backend import maps_shape, slots_shape
from cac_edge.runtime.tensorrt.builder import is_rtx, start
from cac_edge.runtime.tensorrt.cache import UnusablePlanError
from cac_edge.runtime.tensorrt.cuda import Device, Queue
from cac_edge.runtime.tensorrt.messages import runtime_logger
from cac_edge.runtime.tensorrt.rtx import RuntimeCache

log = logging.getLogger(__name__)

MOST_GRAPHS = 8
# Capturing pays only for a stream: a photo's shape, even over its tiles, is soon gone.
RUNS_BEFORE_CAPTURE = 16


class _Shapes(NamedTuple):
    frame: tuple[int, ...]
    slots: tuple[int, ...]


class _Captured(NamedTuple):
    graph: object | None  # None where capture failed, so that it is not tried on every frame.
    context: Any  # A graph is valid only while its context lives and keeps its shape.


class Runner:
    """Not thread-safe, but any thread may take a turn."""

    def __init__(
        self, trt: ModuleType, device: Device, plan: bytes, spec: Spec, max_side: int, kernels: Path
    ) -> None:
        """TensorRT-RTX keeps the kernels that it compiles in the file `kernels`."""
        self._spec = spec
        self._graphs: dict[_Shapes, _Captured] = {}
        self._recent_shapes: deque[_Shapes] = deque(maxlen=RUNS_BEFORE_CAPTURE * MOST_GRAPHS)
        self._plain_shapes: _Shapes | None = None  # Those of the context that has no graph.
        self._resident_slots, self._slots_shape = b"", slots_shape(spec)
        self._runtime: Any = None
        self._engine: Any = None
        self._context: Any = None
        self._graph_setting: Any = None
        self._kernels: RuntimeCache | None = None
        self.queue = queue = Queue(device)
        try:
            with queue.current():
                self._runtime = start(trt.Runtime, runtime_logger(trt))
                self._engine = self._runtime.deserialize_cuda_engine(plan)
                if self._engine is None:
                    raise UnusablePlanError(f"TensorRT cannot load the engine on {device.name}")
                self.frame = queue.allocate(max_side * max_side * 3)
                self._slots = queue.allocate(math.prod(slots_shape(spec, spec.targets)) * 4)
                largest = maps_shape(spec, max_side, max_side, spec.targets)
                self.maps = queue.allocate(math.prod(largest) * 4)
                # Contexts never run at once, so they share one scratch area.
                self._scratch_size = max(self._engine.device_memory_size_v2, 256)
                self._scratch = queue.allocate(self._scratch_size)
                plain = self._graph_setting = trt.ExecutionContextAllocationStrategy.USER_MANAGED
                if is_rtx(trt):  # A photo must not wait for kernels; a graph needs the final ones.
                    self._kernels = RuntimeCache(trt, self._engine, kernels)
                    plain, self._graph_setting = map(self._kernels.config, ("LAZY", "EAGER"))
                self._context = self._new_context(plain)
                self._save_kernels()
        except BaseException:
            self.close()
            raise

    def run(self, frame: np.ndarray, slots: np.ndarray) -> np.ndarray:
        queue = self.queue
        with queue.current():
            try:
                with queue.stage("upload"):
                    queue.upload(self.frame, frame)
                    self.set_slots(slots)
                maps = np.empty(self.infer(*frame.shape[:2]), np.float32)
                with queue.stage("peaks"):
                    queue.download(maps, self.maps)
            finally:  # Even after an error, the buffers must be idle before anyone touches them.
                queue.wait()
        return maps

    def set_slots(self, slots: np.ndarray) -> None:
        if (wanted := slots.tobytes()) != self._resident_slots:
            self._resident_slots = b""
            self.queue.upload(self._slots, slots)
            self._resident_slots, self._slots_shape = wanted, slots.shape

    def infer(self, height: int, width: int) -> tuple[int, int, int]:
        """Queue a run from the address `frame` to the address `maps`, and give the maps' shape."""
        shapes = _Shapes((height, width, 3), self._slots_shape)
        graph = self._graph_for(shapes)
        if graph is None and shapes != self._plain_shapes:
            self.queue.wait()  # A context keeps its shape while it has work under way.
            self._plain_shapes = None
            self._set_shape(self._context, shapes)
            self._plain_shapes = shapes
        with self.queue.stage("network"):
            if graph is None:
                self._enqueue(self._context)
            else:
                self.queue.launch(graph)
        return maps_shape(self._spec, height, width, shapes.slots[0] // self._spec.slots)

    def close(self) -> None:
        with self.queue.current():
            for graph in [each.graph for each in self._graphs.values() if each.graph is not None]:
                self.queue.discard(graph)
            self._graphs.clear()
            # TensorRT frees an object when its last reference goes; dependants go first.
            self._context = self._graph_setting = None
            self._save_kernels()
            self._kernels = None
            self._engine = None
            self._runtime = None
        self.queue.close()

    def _graph_for(self, shapes: _Shapes) -> object | None:
        if shapes not in self._graphs:
            steady = self._recent_shapes.count(shapes) >= RUNS_BEFORE_CAPTURE
            if not steady or len(self._graphs) == MOST_GRAPHS:
                self._recent_shapes.append(shapes)
                return None
            self._graphs[shapes] = self._capture(shapes)
            self._save_kernels()  # A stream may run until the power goes.
        return self._graphs[shapes].graph

    def _capture(self, shapes: _Shapes) -> _Captured:
        context = self._new_context(self._graph_setting)
        self._set_shape(context, shapes)
        # A context's first run with a shape does set-up that cannot be captured.
        self._enqueue(context)
        self.queue.wait()
        try:
            graph = self.queue.capture(lambda: self._enqueue(context))
        except BackendError as error:
            log.warning("running without a CUDA graph, which is a little slower: %s", error)
            return _Captured(None, None)
        return _Captured(graph, context)

    def _save_kernels(self) -> None:
        if self._kernels:
            self._kernels.save()

    def _new_context(self, setting: object) -> Any:
        context = self._engine.create_execution_context(setting)
        if context is None:
            raise BackendError(
                "TensorRT cannot make an execution context; is the GPU's memory full?"
            )
        context.set_device_memory(self._scratch, self._scratch_size)
        for name, address in (("frame", self.frame), ("slots", self._slots), ("maps", self.maps)):
            if not context.set_tensor_address(name, address):
                raise BackendError(f"TensorRT refuses the buffer for {name}")
        return context

    def _set_shape(self, context: Any, shapes: _Shapes) -> None:
        for name, shape in (("frame", shapes.frame), ("slots", shapes.slots)):
            if not context.set_input_shape(name, shape):
                raise BackendError(f"TensorRT refuses the shape {shape} for {name}")

    def _enqueue(self, context: Any) -> None:
        if not context.execute_async_v3(self.queue.stream):
            raise BackendError("TensorRT failed to run the engine; see its log above")
