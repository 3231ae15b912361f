"""Our buffers, graphs, cache and choice of backend, on the stand-ins."""

import gc
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from cac_edge import BackendError, Counter
from cac_edge.runtime import selection
from cac_edge.runtime.parity import probe
from cac_edge.runtime.tensorrt import builder
from cac_edge.runtime.tensorrt.backend import TensorRTBackend
from cac_edge.runtime.tensorrt.cache import engine_path
from cac_edge.runtime.tensorrt.runner import MOST_GRAPHS, RUNS_BEFORE_CAPTURE


def start(model):
    backend = TensorRTBackend(model)
    backend.prepare()
    return backend


def assert_all_freed(driver):
    assert (driver.memory, driver.graphs, driver.pending) == ({}, {}, {})
    assert (driver.modules, driver.events, driver.depth) == (set(), {}, 0)


@pytest.mark.parametrize("trt", ["tensorrt", "tensorrt_rtx"], indirect=True)
def test_a_steady_stream_only_replays_its_graph(trt, model):
    backend, (frame, slots) = start(model), probe(model, 96, 128)
    for _ in range(RUNS_BEFORE_CAPTURE + 1):
        backend.run(frame, slots)
    trt.driver.calls.clear()
    for shift in range(5):
        moved = np.roll(frame, shift, axis=1)
        expected = trt.session(frame=moved, slots=slots)
        np.testing.assert_array_equal(backend.run(moved, slots), expected)
    calls = ["cuCtxPushCurrent", "cuGraphLaunch", "cuStreamSynchronize", "cuCtxPopCurrent"]
    calls += ["cuMemcpyHtoDAsync", "cuMemcpyDtoHAsync"]
    assert trt.driver.calls == dict.fromkeys(calls, 5)


def test_new_targets_and_sizes_neither_rebuild_nor_allocate(trt, belt, washers, blocks):
    counter = Counter(backend="tensorrt")
    assert trt.builds == 0
    counter.count(belt[0].image, blocks)
    trt.driver.uploads.clear()
    memory = set(trt.driver.memory)
    for target in (washers, blocks, washers + washers + washers):
        for width in (200, 640):
            counter.count(belt[0].image[:, :width], target)
    assert (trt.builds, set(trt.driver.memory)) == (1, memory)
    assert trt.driver.uploads.count(8 * 133 * 4) == 3  # Once per target.


def test_graphs_are_bounded_and_everything_is_freed(trt, model):
    backend, (frame, slots) = start(model), probe(model)
    for width in range(32, 32 + 16 * (MOST_GRAPHS + 3), 16):
        for _ in range(RUNS_BEFORE_CAPTURE + 1):
            backend.run(frame[:32, :width], slots)
    assert len(trt.driver.graphs) == MOST_GRAPHS
    backend.close()
    backend.close()
    assert_all_freed(trt.driver)


def test_a_dropped_counter_frees_the_gpu(trt):
    Counter(backend="tensorrt").warmup()
    gc.collect()
    assert_all_freed(trt.driver)


def test_a_failed_capture_falls_back_once(trt, model, caplog):
    backend, (frame, slots) = start(model), probe(model, 96, 128)
    trt.driver.can_capture = False
    trt.driver.calls.clear()
    for _ in range(RUNS_BEFORE_CAPTURE + 3):
        expected = trt.session(frame=frame, slots=slots)
        np.testing.assert_array_equal(backend.run(frame, slots), expected)
    assert trt.driver.calls["cuStreamBeginCapture"] == 1
    assert "without a CUDA graph" in caplog.text


def test_a_failed_run_is_an_error_and_leaves_the_stream_idle(trt, model):
    backend = start(model)
    trt.fail_to_run = True
    with pytest.raises(BackendError, match="failed to run"):
        backend.run(*probe(model))
    assert not any(trt.driver.pending.values())


def test_counters_that_start_together_build_once(trt, model):
    with ThreadPoolExecutor(3) as pool:
        backends = list(pool.map(lambda _: start(model), range(3)))
    assert trt.builds == 1
    assert backends[0].engine_path.read_bytes() == trt.plan


@pytest.mark.parametrize("fault", ["damaged", "no checksum", "stale"])
def test_a_bad_cached_engine_is_rebuilt(trt, model, fault):
    path = start(model).engine_path
    if fault == "damaged":  # Damage that TensorRT would not notice.
        trt.plan = b"plan onf"
        path.write_bytes(trt.plan)
    elif fault == "no checksum":
        path.with_suffix(".sha256").unlink()
    else:
        trt.plan = b"plan two"
    start(model)
    start(model)
    assert trt.builds == 2


def test_the_key_follows_version_gpu_graph_and_options(trt, model):
    paths = {TensorRTBackend(model).engine_path}
    trt.__version__ = "11.4.0"
    paths.add(TensorRTBackend(model).engine_path)
    trt.driver.name = b"Another GPU"
    paths.add(TensorRTBackend(model).engine_path)
    paths |= {engine_path(graph, options=o) for graph in (b"a", b"b") for o in (1, 2)}
    assert len(paths) == 7


@pytest.mark.parametrize("gain", [0, np.nan, 1.2, np.arange(7).clip(0, 1)[:, None, None]])
def test_an_engine_unlike_the_cpu_is_neither_used_nor_kept(trt, model, gain):
    trt.gain = gain
    backend = TensorRTBackend(model)
    with pytest.raises(BackendError, match="differs from the CPU"):
        backend.prepare()
    assert not backend.engine_path.exists()
    assert_all_freed(trt.driver)


def test_the_check_of_a_new_engine_includes_a_graph(trt, model):
    start(model)
    assert trt.driver.calls["cuGraphLaunch"] == 2


def test_a_good_engine_is_loaded_without_writing(trt, model):
    lock = start(model).engine_path.with_suffix(".lock")
    lock.unlink(missing_ok=True)
    lock.mkdir()
    start(model)
    assert trt.builds == 1


def test_an_unusable_cache_folder_names_the_remedy(trt, model, monkeypatch, photo):
    monkeypatch.setenv("CAC_EDGE_CACHE", str(photo / "engines"))
    with pytest.raises(BackendError, match="CAC_EDGE_CACHE"):
        start(model)


def test_build_reports_the_engine(trt, run):
    status, out, _ = run("build")
    assert status == 0
    assert ".engine: ready for TensorRT 10.3.0, FP16 on Stand-in GPU" in out


@pytest.mark.parametrize(("gain", "chosen"), [(1, "tensorrt"), (0, "onnxruntime")])
def test_auto_takes_the_gpu_or_warns(trt, monkeypatch, caplog, belt, washers, gain, chosen):
    monkeypatch.setattr(selection, "nvidia_gpu_present", lambda: True)
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    trt.gain = gain
    counter = Counter()
    assert counter.count(belt[0].image, washers).count > 10
    assert counter.backend == chosen
    assert ("present but unused" in caplog.text) == (chosen == "onnxruntime")


def test_an_old_or_missing_tensorrt_is_explained(monkeypatch):
    old = SimpleNamespace(__name__="tensorrt", __version__="8.6.2")
    monkeypatch.setitem(sys.modules, "tensorrt", old)
    monkeypatch.setitem(sys.modules, "tensorrt_rtx", None)
    with pytest.raises(BackendError, match=r"8\.6\.2 is older than 10\.3"):
        builder.import_tensorrt()
