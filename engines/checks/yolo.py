"""YOLO26n through the same TensorRT, as a yardstick. Ultralytics is AGPL, and is only timed."""

import math
import os
from contextlib import closing
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from cac_edge import BackendError
from cac_edge.runtime.tensorrt import builder, cuda
from cac_edge.runtime.tensorrt.messages import runtime_logger
from checks.measures import Outcome, milliseconds, percentiles, verdict

SIDES = (384, 640)  # What Ultralytics scales 1080p to.


def export(folder: Path) -> bytes:
    """In FP16, with the head that needs no NMS. Random weights take as long as trained ones."""
    # Keeps Ultralytics from reporting usage, installing packages and writing to the home folder.
    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=str(folder))
    os.environ.update(YOLO_VERBOSE="false")
    model = import_module("ultralytics").YOLO("yolo26n.yaml")
    model.model.pt_path = str(folder / "yolo26n.pt")  # It exports beside that file.
    options = {"imgsz": SIDES, "opset": 18, "simplify": False, "nms": False, "quantize": 16}
    return Path(model.export(format="onnx", device="cpu", **options)).read_bytes()


def time_yolo(folder: Path, frames: int) -> Outcome:
    if not find_spec("ultralytics"):
        return {"status": "unavailable", "reason": "Ultralytics is not installed"}
    trt, device = builder.import_tensorrt(), cuda.Device(cuda.import_driver())
    with closing(cuda.Queue(device)) as queue, queue.current():
        options = builder.BuildOptions(SIDES, SIDES, SIDES)
        times = _time_engine(trt, queue, builder.build_plan(trt, export(folder), options), frames)
    return verdict(True) | {
        "runs": f"YOLO26n with random weights, FP16, {SIDES[1]}x{SIDES[0]}, as a CUDA graph",
        "network_ms": percentiles(times, 50, 95),
    }


def _time_engine(trt: ModuleType, queue: cuda.Queue, plan: bytes, frames: int) -> list[float]:
    """From the launch to the end of the wait, with the input already on the GPU."""
    runtime = builder.start(trt.Runtime, runtime_logger(trt))
    engine = runtime.deserialize_cuda_engine(plan)
    if engine is None or (context := engine.create_execution_context()) is None:
        raise BackendError("TensorRT cannot load YOLO's engine")
    for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
        size = engine.get_tensor_dtype(name).itemsize * math.prod(engine.get_tensor_shape(name))
        queue.clear(address := queue.allocate(size), size)
        context.set_tensor_address(name, address)

    def enqueue() -> None:
        if not context.execute_async_v3(queue.stream):
            raise BackendError("TensorRT failed to run YOLO's engine")

    def run() -> None:
        queue.launch(graph)
        queue.wait()

    enqueue()
    queue.wait()
    graph = queue.capture(enqueue)
    queue.owned.callback(queue.discard, graph)
    return [milliseconds(run) for _ in range(frames)]
