"""Stand-ins for the CUDA driver and TensorRT. They test our logic, and prove nothing about a GPU.

They are strict where the real ones fail quietly: work happens only when the stream is
synchronised, a call needs the context current on its thread, fresh memory holds rubbish, and a
graph dies with its execution context or with a change of that context's shape. Our kernels run
from their real source, compiled for the CPU.
"""

import ctypes
import itertools
import subprocess
import tempfile
import threading
import time
import weakref
from collections import Counter
from functools import cache
from pathlib import Path
from types import ModuleType, SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
from cuda.bindings import driver as real

from cac_edge.runtime.onnx_cpu import Session

WITHOUT_CONTEXT = ("cuInit", "cuDevice", "cuDriver", "cuCtxPush")


@cache
def host_kernels():
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_name("host_kernels.cpp"), f"{folder}/kernels.so"
        subprocess.run(["c++", "-O2", "-shared", "-fPIC", source, "-o", library], check=True)
        return ctypes.CDLL(library)


class DeviceArray:
    """Host memory that passes for an array on the stand-in's GPU."""

    def __init__(self, array, **more):
        self._array = array
        self.__cuda_array_interface__ = array.__array_interface__ | more


class Driver:
    def __init__(self):
        self.name = b"Stand-in GPU"
        self.calls = Counter()
        self.uploads, self.downloads = [], []
        self.events, self.modules, self.foreign = {}, set(), False
        self.memory, self.graphs, self.pending = {}, {}, {}
        self.awaited = []
        self.retained = 0
        self.can_capture = True
        self._recording = None
        self._thread = threading.local()
        self._handles = itertools.count(10)

    def __getattr__(self, name):
        genuine = getattr(real, name)
        if not name.startswith("cu"):
            return genuine

        def call(*arguments):
            assert name.startswith(WITHOUT_CONTEXT) or self.depth, f"{name} without a context"
            self.calls[name] += 1
            result = getattr(type(self), f"_{name}")(self, *arguments)
            return (real.CUresult.CUDA_SUCCESS, *([] if result is None else [result]))

        return call

    @property
    def depth(self):
        return vars(self._thread).get("depth", 0)

    def enqueue(self, stream, work):
        (self.pending[stream] if self._recording is None else self._recording).append(work)

    def array(self, address, shape, dtype):
        return np.ndarray(shape, dtype, self.memory[address])

    def _cuInit(self, flags):
        pass

    def _cuDriverGetVersion(self):
        return 13000

    def _cuDeviceGet(self, index):
        return 0

    def _cuDeviceGetName(self, length, device):
        return self.name.ljust(length, b"\0")

    def _cuDeviceGetAttribute(self, attribute, device):
        return 8

    def _cuDevicePrimaryCtxRetain(self, device):
        self.retained += 1
        return 77

    def _cuCtxPushCurrent(self, context):
        assert self.retained
        self._thread.depth = self.depth + 1

    def _cuCtxPopCurrent(self):
        self._thread.depth -= 1

    def _cuStreamCreate(self, flags):
        self.pending[stream := next(self._handles)] = []
        return stream

    def _cuStreamDestroy(self, stream):
        assert not self.pending.pop(stream)

    def _cuStreamSynchronize(self, stream):
        assert self._recording is None, "synchronised while capturing"
        self.awaited.append(stream)
        while self.pending.get(stream):
            self.pending[stream].pop(0)()

    def _cuMemAlloc(self, size):
        block = np.full(size, 0xFF, np.uint8)
        self.memory[block.ctypes.data] = block
        return block.ctypes.data

    def _cuMemHostAlloc(self, size, flags):
        return self._cuMemAlloc(size)

    def _cuMemFree(self, address):
        assert not any(self.pending.values()), "freed memory while work was pending"
        del self.memory[address]

    _cuMemFreeHost = _cuMemFree

    def _cuMemcpyDtoHAsync(self, to, source, size, stream):
        assert size <= len(self.memory[source])
        self.downloads.append(size)
        self.enqueue(stream, lambda: ctypes.memmove(to, source, size))

    def _cuMemcpyHtoDAsync(self, to, source, size, stream):
        assert size <= len(self.memory[to])
        self.uploads.append(size)
        self.enqueue(stream, lambda: ctypes.memmove(to, source, size))

    def _cuMemcpy2DUnaligned(self, copy):
        assert copy.WidthInBytes <= min(copy.srcPitch, copy.dstPitch)
        self.downloads.append(copy.WidthInBytes * copy.Height)
        for row in range(copy.Height):
            to, source = (
                copy.dstHost + row * copy.dstPitch,
                int(copy.srcDevice) + row * copy.srcPitch,
            )
            ctypes.memmove(to, source, copy.WidthInBytes)

    def _cuMemsetD8Async(self, address, value, size, stream):
        self.enqueue(stream, lambda: self.memory[address][:size].fill(value))

    def _cuPointerGetAttribute(self, kind, address):
        return 77 + self.foreign if kind.name.endswith("CONTEXT") else 0

    def _cuModuleLoadData(self, address):
        assert b".entry scale" in ctypes.string_at(address)
        self.modules.add(module := next(self._handles))
        return module

    def _cuModuleUnload(self, module):
        self.modules.remove(module)

    def _cuModuleGetFunction(self, module, name):
        return name.decode()

    def _cuLaunchKernel(self, name, *arguments):
        across, down, _, width, height, _, _, stream, pointers, _ = arguments
        size = ctypes.c_int.in_dll(host_kernels(), f"size_of_{name}").value
        job = ctypes.string_at(ctypes.c_void_p.from_address(pointers).value, size)
        sizes = (ctypes.c_uint * 4)(across, down, width, height)
        self.enqueue(stream, lambda: host_kernels()[f"launch_{name}"](sizes, job))

    def _cuEventCreate(self, flags):
        self.events[event := next(self._handles)] = None
        return event

    def _cuEventRecord(self, event, stream):
        self.enqueue(stream, lambda: self.events.update({event: time.perf_counter()}))

    def _cuEventElapsedTime(self, start, end):
        return 1000 * (self.events[end] - self.events[start])

    def _cuEventDestroy(self, event):
        del self.events[event]

    def _cuStreamBeginCapture(self, stream, mode):
        self._recording = []

    def _cuStreamEndCapture(self, stream):
        recorded, self._recording = self._recording, None
        return self._cuGraphInstantiate(None, 0, recorded)

    def _cuGraphInstantiate(self, graph, flags, work=None):
        self.graphs[handle := next(self._handles)] = self.graphs[graph] if work is None else work
        return handle

    def _cuGraphLaunch(self, graph, stream):
        self.pending[stream] += self.graphs[graph]

    def _cuGraphDestroy(self, graph):
        del self.graphs[graph]

    _cuGraphExecDestroy = _cuGraphDestroy


class Context:
    """Computes with ONNX Runtime, on the stand-in's device memory."""

    def __init__(self, trt):
        self._trt, self._addresses = trt, {}
        self._shape, self._warm_shape, self._scratch = {}, None, None

    def set_device_memory(self, address, size):
        self._scratch = address

    def set_tensor_address(self, name, address):
        self._addresses[name] = address
        return True

    def set_input_shape(self, name, shape):
        self._shape = self._shape | {name: shape}
        return True

    def execute_async_v3(self, stream):
        driver, shape, alive = self._trt.driver, self._shape, weakref.ref(self)
        assert driver.depth
        assert self._scratch in driver.memory
        if driver._recording is not None and not (driver.can_capture and shape == self._warm_shape):
            return False
        self._warm_shape = shape
        driver.enqueue(stream, lambda: alive()._infer(shape))
        return not self._trt.fail_to_run

    def _infer(self, shape):
        assert shape == self._shape
        trt, array, at = self._trt, self._trt.driver.array, self._addresses
        slots = array(at["slots"], shape["slots"], np.float32)
        maps = trt.session(frame=array(at["frame"], shape["frame"], np.uint8), slots=slots)
        array(at["maps"], maps.shape, np.float32)[:] = maps * trt.gain


class KernelCache:
    def __init__(self, trt):
        self._trt, self.content = trt, b""

    def deserialize(self, content):
        self._trt.kernels_read.append(content)
        self.content = content
        return True

    def serialize(self):
        assert self._trt.driver.depth
        return self.content


class Logger:
    ERROR, WARNING, INFO, VERBOSE = 1, 2, 3, 4


class TensorRT(ModuleType):
    """The builder accepts anything; test_graphs.py runs a real one."""

    ILogger = Logger

    def __init__(self, name, driver, model):
        super().__init__(name)
        self.__version__ = "10.3.0"
        self.driver, self.spec, self.session = driver, model.spec, Session(model.graph("count"))
        self.builds, self.gain, self.fail_to_run, self.plan = 0, 1, False, b"plan one"
        self.least_workspace, self.knows_the_gpu, self.says = 0, True, []
        self.kernels_read = []
        for part in (
            *("Logger", "OnnxParser", "NetworkDefinitionCreationFlag", "MemoryPoolType"),
            *("BuilderFlag", "ComputeCapability", "ExecutionContextAllocationStrategy"),
            "DynamicShapesKernelSpecializationStrategy",
        ):
            setattr(self, part, MagicMock())

    def Builder(self, logger):
        def build(network, config):
            for message in self.says:
                logger.log(*message)
            _, workspace = config.set_memory_pool_limit.call_args.args
            return self.plan if workspace >= self.least_workspace else None

        self.builds += 1
        builder = MagicMock(build_serialized_network=build)
        builder.create_network().num_inputs = 0
        builder.create_builder_config().set_compute_capability.return_value = self.knows_the_gpu
        return builder

    def Runtime(self, logger):
        def context(setting):
            if setting.set_runtime_cache.called:
                setting.set_runtime_cache.call_args.args[0].content = b"compiled kernels"
            return Context(self)

        engine = SimpleNamespace(
            device_memory_size_v2=1024,
            create_runtime_config=lambda: MagicMock(create_runtime_cache=lambda: KernelCache(self)),
            create_execution_context=context,
        )
        return SimpleNamespace(deserialize_cuda_engine=lambda p: engine if p == self.plan else None)
