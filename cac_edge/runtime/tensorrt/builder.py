"""One builder for TensorRT 10.3 to 11 and TensorRT-RTX. Precision comes from the graph's types."""

import importlib
import logging
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from cac_edge.errors import BackendError
from cac_edge.runtime.tensorrt.messages import build_logger, collecting_advice

log = logging.getLogger(__name__)

OLDEST_VERSION = (10, 3)


@dataclass(frozen=True)
class BuildOptions:
    """The smallest, most usual and largest (height, width) of a frame."""

    smallest: tuple[int, int]
    usual: tuple[int, int]
    largest: tuple[int, int]
    slots: tuple[tuple[int, int], ...] = ()  # The same three for that input, if it can vary.
    this_gpu_only: bool = True  # TensorRT-RTX can also build without a GPU, for its usual ones.
    # Tried in turn. The first is small, as a build can exhaust a Jetson's shared memory.
    workspaces_mib: tuple[int, ...] = (512, 2048, 8192)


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


def start(kind: Any, logger: object) -> Any:
    """A new `trt.Builder` or `trt.Runtime`."""
    try:
        return kind(logger)
    except (TypeError, RuntimeError) as error:  # The bindings' way of saying that CUDA failed.
        raise BackendError("TensorRT cannot start; it must match the CUDA driver") from error


def build_plan(trt: ModuleType, graph: bytes, options: BuildOptions) -> bytes:
    """Compile an ONNX graph to a serialised engine, with more workspace each time that it fails."""
    for workspace in options.workspaces_mib:
        with collecting_advice() as advice:
            plan = _build(trt, graph, options, workspace)
            said = "; ".join(advice)
        if plan is not None:
            if said:
                log.warning("TensorRT built the engine, and says: %s", said)
            return plan
        log.warning("TensorRT's build with a workspace of %d MiB failed", workspace)
    raise BackendError(
        f"TensorRT {trt.__version__} cannot build the model: {said or 'it gives no reason'}"
    )


def _build(trt: ModuleType, graph: bytes, options: BuildOptions, workspace: int) -> bytes | None:
    builder = start(trt.Builder, build_logger(trt))
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, build_logger(trt))
    if not parser.parse(graph):
        reasons = "; ".join(str(parser.get_error(i)) for i in range(parser.num_errors))
        raise BackendError(f"TensorRT cannot parse the model: {reasons}")

    config = builder.create_builder_config()
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, workspace * 2**20)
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
    return None if plan is None else bytes(plan)
