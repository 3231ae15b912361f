"""The kernels that TensorRT-RTX compiles as it runs: shared by contexts, and kept on disk."""

import logging
from pathlib import Path
from types import ModuleType
from typing import Any

from cac_edge.errors import OutputError
from cac_edge.runtime.tensorrt import cache

log = logging.getLogger(__name__)

MOST_STORED_BYTES = 100 * 2**20  # Photos of ever new sizes would otherwise fill the disk.


class RuntimeCache:
    """It must outlive the contexts that use its configurations."""

    def __init__(self, trt: ModuleType, engine: Any, path: Path) -> None:
        self._trt, self._engine, self._path = trt, engine, path
        self._configs = [engine.create_runtime_config()]
        self._kernels = self._configs[0].create_runtime_cache()
        try:
            self._stored = cache.read_checked(path)
        except OSError:
            self._stored = None
        if self._stored and not self._kernels.deserialize(self._stored):
            log.info("TensorRT-RTX cannot use %s, and compiles its kernels anew", path)

    def config(self, specialisation: str) -> Any:
        """For a new shape, "LAZY" compiles kernels in the background and "EAGER" waits for them."""
        trt, config = self._trt, self._engine.create_runtime_config()
        self._configs.append(config)
        config.set_execution_context_allocation_strategy(
            trt.ExecutionContextAllocationStrategy.USER_MANAGED
        )
        config.dynamic_shapes_kernel_specialization_strategy = getattr(
            trt.DynamicShapesKernelSpecializationStrategy, specialisation
        )
        config.set_runtime_cache(self._kernels)
        return config

    def save(self) -> None:
        """A cache that cannot be written costs only time at the next start."""
        content = bytes(self._kernels.serialize() or b"")
        if content != self._stored and 0 < len(content) <= MOST_STORED_BYTES:
            self._stored = content
            try:
                cache.write_checked(self._path, content)
            except OutputError as error:
                log.info("TensorRT-RTX's kernels are not kept: %s", error)
