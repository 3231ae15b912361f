"""The real CUDA bindings, against a driver library that has only the functions of one version."""

import os
import subprocess
import sys

import pytest
from cuda.bindings.driver import CUDA_VERSION

DRIVER = """
static int succeed() { return 0; }
static int version(int *found) { *found = VERSION; return 0; }
extern "C" int cuGetProcAddress_v2(const char *name, void **found, int since, long, int *) {
    if (since > VERSION) return 1;
    *found = __builtin_strcmp(name, "cuDriverGetVersion") ? (void *)succeed : (void *)version;
    return 0;
}
"""
SCRIPT = """
from cac_edge.runtime.tensorrt import cuda
device = cuda.Device(cuda.import_driver())
print(device.bindings_mismatch())
device.call("cuEventElapsedTime", 1, 2)
"""


def time_events(folder, cuda_version):
    command = ["c++", "-shared", "-fPIC", f"-DVERSION={cuda_version}", "-xc++", "-"]
    subprocess.run([*command, "-o", folder / "libcuda.so.1"], input=DRIVER.encode(), check=True)
    environment = os.environ | {"LD_LIBRARY_PATH": str(folder)}
    command = [sys.executable, "-c", SCRIPT]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


@pytest.mark.skipif(CUDA_VERSION < 13000, reason="these bindings suit a CUDA 12 driver")
def test_bindings_too_new_for_the_driver_start_and_then_name_the_right_ones(tmp_path):
    done = time_events(tmp_path, 12060)
    error = done.stderr.splitlines()[-1]
    assert "too new for this CUDA 12 driver" in done.stdout
    assert "BackendError: CUDA's cuEventElapsedTime is unavailable" in error
    assert "pip install 'cuda-bindings==12.*'" in error


def test_bindings_of_the_drivers_major_version_need_nothing(tmp_path):
    done = time_events(tmp_path, CUDA_VERSION // 1000 * 1000)
    assert done.returncode == 0, done.stderr
    assert done.stdout == "None\n"
