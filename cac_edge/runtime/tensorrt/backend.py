"""The TensorRT backend: one FP16 engine per model and GPU, for every target and frame size."""

import logging
import platform
import weakref
from contextlib import closing, nullcontext, suppress
from dataclasses import asdict, dataclass, replace

import numpy as np

from cac_edge.errors import BackendError
from cac_edge.model_file import Model, Spec
from cac_edge.runtime import parity
from cac_edge.runtime.backend import MAX_SIDE, Backend, Cells, Search, min_side, slots_shape
from cac_edge.runtime.device_frame import DeviceFrame
from cac_edge.runtime.tensorrt import builder, cache, cuda
from cac_edge.runtime.tensorrt.finder import Finder
from cac_edge.runtime.tensorrt.runner import RUNS_BEFORE_CAPTURE, Runner
from cac_edge.stages import stage

log = logging.getLogger(__name__)

MOST_UPLOADED_BYTES = 3 * 7680 * 4320  # A larger frame is scaled on the host, and sent in tiles.


def build_options(spec: Spec) -> builder.BuildOptions:
    # Tuned for 1080p with one target, of 48 pixels.
    slots = tuple(slots_shape(spec, n) for n in (1, 1, spec.targets)) if spec.targets > 1 else ()
    height, width = (side + -side % spec.side_multiple for side in (544, 960))
    options = builder.BuildOptions((min_side(spec),) * 2, (height, width), (MAX_SIDE,) * 2, slots)
    # A transformer's largest frame never fits the first workspace.
    return replace(options, workspaces_mib=options.workspaces_mib[bool(spec.key_channels) :])


@dataclass(eq=False)
class _Call:
    search: Search
    found: Cells | None = None


class TensorRTBackend(Backend):
    name, precision = "tensorrt", "FP16"

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._trt = trt = builder.import_tensorrt()
        self._device = cuda.Device(cuda.import_driver())
        flavour = f"{'TensorRT-RTX' if builder.is_rtx(trt) else 'TensorRT'} {trt.__version__}"
        self.description = f"{flavour}, FP16 on {self._device.name}"
        self._waiting: list[_Call] = []
        self._graph = model.graph("count_fp16")
        self._options = build_options(model.spec)
        self.engine_path = cache.engine_path(
            self._graph,
            options=asdict(self._options),
            tensorrt=flavour,
            system=[platform.system(), platform.machine()],
            **self._device.identity(),
        )

    def find(self, search: Search) -> Cells | None:
        """Whoever has the GPU next takes along the frames of all who wait, as one batch."""
        if self.spec.key_channels:  # Its keys are needed on the host.
            return None
        if not isinstance(search.frame, DeviceFrame):
            if search.frame.size > MOST_UPLOADED_BYTES:
                return None
            with stage("scale"):
                search = search._replace(frame=search.on_host())
        self._waiting.append(call := _Call(search))
        try:
            with self._lock:
                if call.found is None:
                    self.prepare()
                    batch = [each for each in self._waiting.copy() if each.found is None]
                    with suppress(BackendError) if len(batch) > 1 else nullcontext():
                        results = self._finder([each.search for each in batch])
                        for each, found in zip(batch, results, strict=True):
                            each.found = found
                return call.found or self._finder([search])[0]  # Another's frame may have failed.
        finally:
            self._waiting.remove(call)

    def _load(self) -> None:
        self._runner = cache.load_or_build(self.engine_path, self._open, self._build)
        # A counter that is dropped unclosed still frees the GPU. At exit the driver does.
        self._close_runner = weakref.finalize(self, self._runner.close)
        self._close_runner.atexit = False
        try:
            self._finder = Finder(self._runner, self.spec, self.max_side)
            sifts = self.spec.finds_points and not self.spec.key_channels
            if sifts and not parity.finds_its_peaks(
                self.model, self._runner.run, lambda search: self._finder([search])[0]
            ):
                raise BackendError("scaling on the GPU changes the result; try the torch backend")
        except BaseException:
            self._close_runner()
            raise

    def _run(self, frame: np.ndarray, slots: np.ndarray) -> np.ndarray:
        return self._runner.run(frame, slots)

    def _unload(self) -> None:
        self._close_runner()

    def _open(self, plan: bytes) -> Runner:
        kernels = cache.kernels_path(self.engine_path)
        return Runner(self._trt, self._device, plan, self.spec, MAX_SIDE, kernels)

    def _build(self) -> bytes:
        try:
            return self._checked_plan(self._options)
        except BackendError as error:
            if not builder.is_rtx(self._trt):
                raise
            log.warning("an engine for this GPU alone failed (%s); trying a portable one", error)
        return self._checked_plan(replace(self._options, this_gpu_only=False))

    def _checked_plan(self, options: builder.BuildOptions) -> bytes:
        with closing(cuda.Queue(self._device)) as queue, queue.current():
            plan = builder.build_plan(self._trt, self._graph, options)
        with closing(self._open(plan)) as runner:  # Enough runs to try a CUDA graph too.
            difference = parity.difference_from_cpu(self.model, runner.run, RUNS_BEFORE_CAPTURE + 2)
        if difference > parity.TOLERANCE:
            raise BackendError(
                f"the new engine differs from the CPU result by {difference:.3g}, so it was "
                "discarded; try another TensorRT version or the torch backend"
            )
        return plan
