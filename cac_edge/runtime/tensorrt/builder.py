"""One builder for TensorRT 10.3 to 11 and TensorRT-RTX. Precision comes from the graph's types."""

import importlib
from dataclasses import dataclass
from functools import cache
from types import ModuleType
from typing import Any

from cac_edge.errors import BackendError

OLDEST_VERSION = (10, 3)


@dataclass(frozen=True)
class BuildOptions:
    """The smallest, most usual and largest (height, width) of a frame."""

    smallest: tuple[int, int]
    usual: tuple[int, int]
    largest: tuple[int, int]
    slots: tuple[tuple[int, int], ...] = ()  # The same three for that input, if it can vary.
    this_gpu_only: bool = True  # TensorRT-RTX can also build without a GPU, for its usual ones.
    workspace_bytes: int = 512 * 2**20  # Unbounded, a build can exhaust a Jetson's shared memory.


def import_tensorrt() -> ModuleType:
    """Standard TensorRT if it is usable, else TensorRT-RTX."""
    reasons = []
    for name in ("tensorrt", "tensorrt_rtx"):
        try:
            trt = importlib.import_module(name)
            version = tuple(map(int, trt.__version__.split(".")[:2]))
        except (ImportError, OSError, AttributeError) as error:
            reasons.append(str(error))
            continue
        if is_rtx(trt) or version >= OLDEST_VERSION:
            return trt
        reasons.append(f"TensorRT {trt.__version__} is older than 10.3")
    raise BackendError(f"{'; '.join(reasons)}; engines/README.md says how to install TensorRT")


def is_rtx(trt: ModuleType) -> bool:
    return trt.__name__ == "tensorrt_rtx"


@cache
def logger(trt: ModuleType) -> Any:
    """TensorRT keeps the first logger that it is given, so this one lives for good."""
    return trt.Logger(trt.Logger.ERROR)


def start(trt: ModuleType, kind: Any) -> Any:
    """A new `trt.Builder` or `trt.Runtime`."""
    try:
        return kind(logger(trt))
    except (TypeError, RuntimeError) as error:  # The bindings' way of saying that CUDA failed.
        raise BackendError("TensorRT cannot start; it must match the CUDA driver") from error


def build_plan(trt: ModuleType, graph: bytes, options: BuildOptions) -> bytes:
    """Compile an ONNX graph to a serialised engine."""
    builder = start(trt, trt.Builder)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger(trt))
    if not parser.parse(graph):
        reasons = "; ".join(str(parser.get_error(i)) for i in range(parser.num_errors))
        raise BackendError(f"TensorRT cannot parse the model: {reasons}")

    config = builder.create_builder_config()
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, options.workspace_bytes)
    if is_rtx(trt):
        config.set_flag(trt.BuilderFlag.REQUIRE_USER_ALLOCATION)  # Allows CUDA graph capture.
        if options.this_gpu_only:
            config.num_compute_capabilities = 1
            if not config.set_compute_capability(trt.ComputeCapability.CURRENT, 0):
                raise BackendError("TensorRT-RTX does not support this GPU")
    if any(network.get_input(i).name == "frame" for i in range(network.num_inputs)):
        profile = builder.create_optimization_profile()
        sides = (options.smallest, options.usual, options.largest)
        profile.set_shape("frame", *((*each, 3) for each in sides))
        if options.slots:
            profile.set_shape("slots", *options.slots)
        if config.add_optimization_profile(profile) < 0:
            raise BackendError(f"TensorRT refuses the frame sizes {sides}")
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise BackendError(f"TensorRT {trt.__version__} cannot build the model; see its log above")
    return bytes(plan)
