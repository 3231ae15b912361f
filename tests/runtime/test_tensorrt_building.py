"""Retries, remembered failures and kept kernels, on the stand-ins."""

import os

import pytest

from cac_edge import BackendError, Counter
from cac_edge.runtime.tensorrt import cache, rtx
from cac_edge.runtime.tensorrt.backend import TensorRTBackend

on_rtx = pytest.mark.parametrize("trt", ["tensorrt_rtx"], indirect=True)


def start(model):
    with Counter(model, "tensorrt") as counter:
        counter.warmup()


@pytest.fixture
def failed(trt, model):
    """The note of a build that failed, for a reason that has passed since."""
    trt.least_workspace, trt.says = 2**40, [(trt.ILogger.ERROR, "no tactic fits")]
    with pytest.raises(BackendError, match="cannot build the model: no tactic fits"):
        start(model)
    trt.least_workspace, trt.says, trt.builds = 0, [], 0
    return TensorRTBackend(model).engine_path.with_suffix(".failed")


def test_a_build_is_tried_again_with_more_workspace(trt, model):
    trt.least_workspace = 2**30
    start(model)
    assert trt.builds == 2


def test_advice_is_shown_and_chatter_is_not(trt, model, caplog):
    advice = "Some tactics do not have sufficient workspace memory to run."
    trt.says = [(trt.ILogger.INFO, advice), (trt.ILogger.INFO, "Detected 2 inputs")]
    start(model)
    assert advice in caplog.text
    assert "Detected" not in caplog.text


def test_a_failed_build_is_remembered_with_its_reason(trt, model, failed):
    with pytest.raises(BackendError, match=r"no tactic fits.*`cac-edge build` tries again"):
        start(model)
    assert trt.builds == 0


def test_the_build_command_tries_again(failed, run):
    assert run("build")[0] == 0
    assert not failed.exists()


def test_a_failure_is_forgotten_after_a_day(trt, model, failed):
    os.utime(failed, (0, failed.stat().st_mtime - cache.FAILURE_SECONDS - 1))
    start(model)
    assert trt.builds == 1


@on_rtx
def test_rtx_builds_a_portable_engine_for_a_gpu_that_it_cannot_name(trt, model):
    trt.knows_the_gpu = False
    start(model)
    assert TensorRTBackend(model).engine_path.read_bytes() == trt.plan


@on_rtx
@pytest.mark.parametrize(("damage", "read"), [(b"", [b"compiled kernels"]), (b"!", [])])
def test_the_next_start_gets_the_kernels_unless_they_are_damaged(trt, model, damage, read):
    start(model)
    path = cache.kernels_path(TensorRTBackend(model).engine_path)
    path.write_bytes(path.read_bytes() + damage)
    trt.kernels_read.clear()
    start(model)
    assert trt.kernels_read == read


@on_rtx
def test_kernels_that_cannot_be_kept_stop_nothing(trt, model):
    backend = TensorRTBackend(model)
    cache.kernels_path(backend.engine_path).mkdir(parents=True)
    start(model)
    assert backend.engine_path.exists()


@on_rtx
def test_kept_kernels_are_bounded(trt, model, monkeypatch):
    monkeypatch.setattr(rtx, "MOST_STORED_BYTES", 5)
    start(model)
    assert not cache.kernels_path(TensorRTBackend(model).engine_path).exists()
