"""Scaling, tiling and sifting on the device, and frames that are there already.

The kernels' source runs on the CPU under the stand-in, and PyTorch's path on CPU tensors.
"""

import hashlib
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cac_edge import BackendError, Counter, InputError, Tally, stages
from cac_edge.media.images import as_pixels
from cac_edge.runtime import parity
from cac_edge.runtime.backend import Cells, Search
from cac_edge.runtime.pytorch import TorchBackend
from cac_edge.runtime.tensorrt import finder
from cac_edge.runtime.tensorrt.backend import TensorRTBackend
from cac_edge.runtime.tiling import run_tiled
from cac_edge.runtime.torch_tensorrt import TorchTensorRTBackend
from cac_edge.scaling import stretch
from tests.live import wait_until
from tests.material import assert_found
from tests.runtime.stand_in import DeviceArray

REUSES_FIXTURES = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture(params=["tensorrt", "torch"])
def backend(request, model, trt):
    backend = TensorRTBackend(model) if request.param == "tensorrt" else TorchBackend(model, "cpu")
    backend.finds, backend.max_side = True, 576
    yield backend
    backend.close()


@pytest.fixture
def gpu(trt):
    with Counter(backend="tensorrt") as counter:
        counter.warmup()
        trt.driver.uploads.clear()
        trt.driver.downloads.clear()
        yield counter


def test_the_ptx_was_made_from_this_source():
    source = finder.KERNELS.with_suffix(".cu").read_bytes()
    assert hashlib.sha256(source).hexdigest() in finder.KERNELS.read_text().partition("\n")[0]


@pytest.mark.parametrize("sides", [(20, 20), (203, 301), (601, 1150)])
def test_peaks_are_those_of_the_maps_also_in_tiles(backend, model, sides):
    frame, slots = parity.probe(model, *sides)
    frame, slots = frame[: sides[0], : sides[1]], np.vstack([slots, np.zeros_like(slots)])
    expected = Cells.of_maps(run_tiled(backend, frame, slots), 0.01)
    found = backend.find(Search(frame, sides[::-1], slots, 0.01))
    assert len(expected.places)
    np.testing.assert_array_equal(found.places, expected.places)
    np.testing.assert_allclose(found.values, expected.values, atol=1e-4)


@pytest.mark.parametrize("zoom", [0.4, 1.003, 2.37, 5.1])
def test_objects_of_any_size_are_where_the_host_finds_them(backend, counter, belt, zoom):
    frame = cv2.resize(belt[0].image, None, fx=zoom, fy=zoom)
    found, expected = (
        each.count(frame, boxes=belt.examples() * zoom)
        for each in (Counter(backend=lambda _: backend), counter)
    )
    assert expected.count > 10
    assert_found(found.points, expected.points, radius=zoom, slack=0)


@REUSES_FIXTURES
@given(st.integers(1, 300), st.integers(1, 300), st.integers(1, 70), st.integers(1, 70))
def test_the_kernel_scales_as_opencv_does(gpu, trt, model, rows, columns, height, width):
    frame = np.random.default_rng(rows).integers(0, 256, (rows, columns, 3), np.uint8)
    slots = np.zeros((model.spec.slots, model.spec.vector_size + 1), np.float32)
    gpu._backend.find(Search(frame, (width, height), slots, 0.5))
    padded = [max(side + -side % 16, 32) for side in (height, width)]
    scaled = trt.driver.array(gpu._backend._runner.frame, (*padded, 3), np.uint8)
    assert cv2.absdiff(scaled[:height, :width], stretch(frame, width, height)).max() <= 2
    assert (scaled[height:] == model.spec.pad_value).all()


def test_nothing_caps_the_peaks(trt, model, monkeypatch):
    monkeypatch.setattr(finder, "USUAL_PEAKS", 2)
    backend, (frame, slots) = TensorRTBackend(model), parity.probe(model, 400, 640)
    expected = Cells.of_maps(backend.run(frame, slots), 0.01)
    found = backend.find(Search(frame, (640, 400), slots, 0.01))
    assert len(found.places) == len(expected.places) > 100


def test_only_peaks_come_back_unless_a_map_is_wanted(gpu, trt, counter, belt, washers):
    gpu.count(belt[1].image, washers)
    assert max(trt.driver.downloads) < 100_000
    assert belt[1].image.nbytes in trt.driver.uploads
    heat = [each.count(belt[1].image, washers, heatmap=True).heatmap for each in (gpu, counter)]
    np.testing.assert_allclose(*heat, atol=1e-4)


@pytest.mark.usefixtures("one_size")
def test_cameras_that_wait_go_as_one_batch(gpu, trt, belt, washers, blocks):
    jobs = [(belt[0].image, washers), (belt[0].image, blocks), (belt[0].image[:], washers)]
    expected = [gpu.count(*job).points for job in jobs]
    with ThreadPoolExecutor(3) as pool:
        with gpu._backend._lock:
            results = [pool.submit(gpu.count, *job) for job in jobs]
            wait_until(lambda: len(gpu._backend._waiting) == 3, 10)
            trt.driver.calls.clear()
        for result, points in zip(results, expected, strict=True):
            np.testing.assert_array_equal(result.result().points, points)
    assert trt.driver.calls["cuStreamSynchronize"] == 1


def test_a_frame_that_fails_spares_the_rest_of_its_batch(gpu, trt, belt, washers, monkeypatch):
    expected, large = gpu.count(belt[0].image, washers).count, np.tile(belt[0].image, (2, 2, 1))
    full = (trt.driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY,)
    allocate = trt.driver.cuMemAlloc
    monkeypatch.setattr(
        trt.driver, "cuMemAlloc", lambda n: full if n == large.size else allocate(n)
    )
    with ThreadPoolExecutor(2) as pool, gpu._backend._lock:
        good, bad = (pool.submit(gpu.count, frame, washers) for frame in (belt[0].image, large))
        wait_until(lambda: len(gpu._backend._waiting) == 2, 10)
    assert (good.result().count, type(bad.exception())) == (expected, BackendError)


@pytest.mark.usefixtures("one_size")
def test_stages_are_timed_by_events(gpu, trt, belt, washers):
    with stages.recording() as spent:
        gpu.count(belt[0].image, washers)
    assert all(spent[name] > 0 for name in ("upload", "scale", "network", "peaks"))
    assert (trt.driver.calls["cuEventElapsedTime"], trt.driver.events) == (5, {})


LAYOUTS = {
    "packed": lambda image: image,
    "padded rows": lambda image: np.pad(image, [(0, 0), (0, 9), (0, 1)])[:, :-9, :3],
    "channels first": lambda image: image.transpose(2, 0, 1).copy().transpose(1, 2, 0),
    "reversed": lambda image: image[::-1, :, ::-1].copy()[::-1, :, ::-1],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_device_frame_is_read_in_place(gpu, trt, counter, belt, washers, layout):
    frame = DeviceArray(LAYOUTS[layout](belt[2].image), stream=123)
    assert_found(gpu.count(frame, washers).points, belt[2].washers)
    assert max(trt.driver.uploads) < 10_000
    assert 123 in trt.driver.awaited
    np.testing.assert_array_equal(
        counter.count(frame, washers).points, counter.count(belt[2].image, washers).points
    )


@REUSES_FIXTURES
@given(st.sampled_from([*LAYOUTS]), st.slices(13), st.slices(17))
def test_a_slice_of_a_device_frame_downloads_as_numpy_would_slice(trt, layout, rows, columns):
    image = np.random.default_rng(0).integers(0, 256, (13, 17, 3), np.uint8)
    if image[rows, columns].size:
        part = as_pixels(DeviceArray(LAYOUTS[layout](image)))[rows, columns]
        np.testing.assert_array_equal(np.asarray(part), image[rows, columns])


def test_ticks_keep_their_frames_when_the_buffer_is_reused(gpu, belt):
    buffer = np.empty_like(belt[0].image)
    frames = (np.copyto(buffer, frame.image) or DeviceArray(buffer) for frame in belt)
    ticks = list(gpu.stream(frames, boxes=belt.examples()))
    assert all((tick.frame == frame.image).all() for tick, frame in zip(ticks, belt, strict=True))
    assert Tally().update(DeviceArray(buffer), ticks[-1].result, 0).count > 10


def test_unusable_device_frames_are_explained(gpu, trt, belt, washers):
    for array, cause in ((np.zeros((9, 9, 3), "f"), "uint8"), (np.zeros((3, 9, 9), "B"), "shape")):
        with pytest.raises(InputError, match=cause):
            gpu.count(DeviceArray(array), washers)
    trt.driver.foreign = True
    with pytest.raises(InputError, match="autoprimaryctx"):
        gpu.count(DeviceArray(belt[0].image), washers)


@pytest.mark.parametrize("gain", [1, 0.5])
def test_torch_tensorrt_gets_a_program_for_every_size_and_is_checked(monkeypatch, model, gain):
    def compile(program, arg_inputs):
        module = program.module()
        return lambda *inputs: gain * module(*inputs)

    compiler = SimpleNamespace(__version__="0", dynamo=SimpleNamespace(compile=compile))
    monkeypatch.setitem(sys.modules, "torch_tensorrt", compiler)
    backend, (frame, slots) = TorchTensorRTBackend(model, "cpu"), parity.probe(model, 32, 2048)
    if gain == 1:
        both = np.vstack([slots, np.zeros_like(slots)])
        expected = TorchBackend(model, "cpu").run(frame, both)
        np.testing.assert_allclose(backend.run(frame, both)[1:7], expected[1:7], atol=1e-4)
    else:
        with pytest.raises(BackendError, match="differs from the CPU"):
            backend.prepare()
