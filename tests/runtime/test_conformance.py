"""What every backend must do. One that cannot run here is skipped, with the reason."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from cac_edge import BackendError, Counter
from cac_edge.evaluation import count_matches
from cac_edge.model_file import Model
from cac_edge.runtime import parity
from cac_edge.runtime.backend import Channel, maps_shape
from cac_edge.runtime.selection import CPU_BACKENDS, GPU_BACKENDS
from cac_edge.runtime.tensorrt import builder, cuda
from cac_edge.runtime.tensorrt.runner import RUNS_BEFORE_CAPTURE
from cac_edge.runtime.tiling import run_tiled
from tests.runtime.stand_in import Driver, TensorRT

BACKENDS = GPU_BACKENDS | CPU_BACKENDS
MAY_BE_MISSING = [*GPU_BACKENDS, "onnxruntime-int8"]  # That one needs VNNI and its graph.


@pytest.fixture(params=[*BACKENDS, "stand-in"])
def backend(request, model):
    name = request.param
    if name == "stand-in":
        request.getfixturevalue("trt")
    try:
        backend = BACKENDS.get(name, BACKENDS["tensorrt"])(model)
    except BackendError as error:
        assert name in MAY_BE_MISSING
        pytest.skip(f"{name} cannot run here: {error}")
    yield backend
    backend.close()


def tolerance(backend):
    return parity.TOLERANCES[backend.precision]


def test_maps_and_objects_match_the_cpu(backend, model, counter, belt, washers):
    assert parity.difference_from_cpu(model, backend.run) < tolerance(backend)
    expected = counter.count(belt[2].image, washers)
    actual = Counter(backend=lambda _: backend).count(belt[2].image, washers)
    assert actual.count == expected.count == count_matches(actual.points, expected.points, 4)


@pytest.mark.parametrize("shape", [(32, 32), (32, 2048), (2048, 48)])
def test_the_extreme_shapes(backend, model, shape):
    maps = backend.run(*parity.probe(model, *shape))
    assert (maps.shape, maps.dtype) == (maps_shape(model.spec, *shape), np.float32)
    assert np.isfinite(maps).all()


def test_peaks_are_the_heat_at_its_local_maxima(backend, model):
    peak, heat, *_ = backend.run(*parity.probe(model))
    np.testing.assert_array_equal(peak[peak > 0], heat[peak > 0])
    assert peak.max() == heat.max() > 0.5
    assert (peak > 0.3).sum() < (heat > 0.3).sum()


def test_shapes_and_targets_alternate_across_threads(backend, model):
    frame, slots = parity.probe(model)
    other = slots.copy()
    other[:, :-1] = np.roll(other[:, :-1], 16, axis=1)
    jobs = [(image, each) for image in (frame, frame[:96, :128]) for each in (slots, other)]
    expected = [backend.run(*job) for job in jobs]
    assert np.abs(expected[0] - expected[1]).max() > 0.2
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda job: backend.run(*job), jobs * RUNS_BEFORE_CAPTURE))
    for result, wanted in zip(results, expected * RUNS_BEFORE_CAPTURE, strict=True):
        np.testing.assert_allclose(result[1:], wanted[1:], atol=tolerance(backend))


def test_several_targets_in_one_pass_equal_each_alone(backend, model):
    frame, slots = parity.probe(model, 96, 640)
    each = [slots, np.zeros_like(slots), np.roll(slots, 16, axis=1), slots]
    each[2][:, -1] = slots[:, -1]
    alone = np.stack([backend.run(frame, one) for one in each])
    for backend.max_side in (2048, 576):
        together = run_tiled(backend, frame, np.vstack(each)).reshape(alone.shape)
        np.testing.assert_allclose(together[:, 1:], alone[:, 1:], atol=tolerance(backend))


def test_a_result_is_not_overwritten_by_the_next(backend, model):
    frame, slots = parity.probe(model)
    first = backend.run(frame, slots)
    kept = first.copy()
    backend.run(np.zeros_like(frame), slots)
    np.testing.assert_array_equal(first, kept)


def test_tiled_equals_untiled(backend, model):
    frame, slots = parity.probe(model, 700, 900)
    whole = run_tiled(backend, frame, slots)
    backend.max_side = 640
    tiled = run_tiled(backend, frame, slots)
    np.testing.assert_allclose(tiled[1:], whole[1:], atol=tolerance(backend) / 10)
    assert (tiled[Channel.PEAK] > 0.3).sum() == pytest.approx((whole[0] > 0.3).sum(), rel=0.01)


def test_wrong_inputs_and_use_after_closing(backend, model):
    frame, slots = parity.probe(model)
    for wrong in [(frame[:50], slots), (frame / 255, slots), (frame, slots[:3])]:
        with pytest.raises(ValueError, match="expected"):
            backend.run(*wrong)
    backend.run(frame, slots)
    backend.close()
    with pytest.raises(BackendError, match="closed"):
        backend.run(frame, slots)


@pytest.mark.parametrize("shipped", ["gmn", "gcnet"])
@pytest.mark.parametrize("name", [*BACKENDS, "stand-in"])
def test_the_other_models_match_the_cpu(monkeypatch, name, shipped):
    model = Model.load(shipped)
    if name == "stand-in":
        trt = TensorRT("tensorrt", Driver(), model)
        monkeypatch.setattr(builder, "import_tensorrt", lambda: trt)
        monkeypatch.setattr(cuda, "import_driver", lambda: trt.driver)
    try:
        backend = BACKENDS.get(name, BACKENDS["tensorrt"])(model)
    except BackendError as error:
        assert name in MAY_BE_MISSING
        pytest.skip(f"{name} cannot run here: {error}")
    assert parity.difference_from_cpu(model, backend.run) < tolerance(backend)
    assert parity.difference_from_cpu(model, lambda *a: backend.run(*a) * 0.8) > parity.TOLERANCE
    backend.close()
