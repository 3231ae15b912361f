import json
import subprocess
import sys
from pathlib import Path

import pytest

from cac_edge.runtime.selection import nvidia_gpu_present
from tests.material import write_set


def test_eval_scores_each_set(run, belt, tmp_path):
    write_set(tmp_path / "sets/washers", belt)
    status, out, _ = run("eval", "sets", "--json", "scores.json")
    mean = json.loads((tmp_path / "scores.json").read_text())["mean"]
    assert status == 0
    assert [line.split()[0] for line in out.splitlines()] == ["set", "washers", "mean"]
    assert mean["nae"] < 0.08
    assert mean["f1"] > 0.95


def test_doctor_names_every_backend(run):
    status, out, _ = run("doctor")
    assert status == 0
    assert "onnxruntime       yes" in out
    assert "tensorrt          " in out


@pytest.mark.parametrize(
    "arguments", ["eval nowhere", "export nothing", "train nothing.toml", "embed no.jpg -o a.cac"]
)
def test_missing_files_are_named(run, arguments):
    status, _, err = run(*arguments.split())
    assert status == 1
    assert arguments.split()[1] in err


@pytest.mark.skipif(nvidia_gpu_present(), reason="this machine has a GPU")
def test_build_without_a_gpu_says_why(run):
    status, _, err = run("build")
    assert status == 1
    assert "driver" in err or "TensorRT" in err


def test_the_device_check_reports_every_backend(tmp_path):
    script = Path(__file__).parents[2] / "engines/check.py"
    done = subprocess.run([sys.executable, script, "--frames=3"], cwd=tmp_path, capture_output=True)
    backends = json.loads((tmp_path / "device-report.json").read_text())["backends"]
    assert backends["onnxruntime"]["status"] == backends["torch-cpu"]["status"] == "passed"
    on_gpu = "passed" in (backends["tensorrt"]["status"], backends["torch-cuda"]["status"])
    assert done.returncode == (0 if on_gpu else 1)
