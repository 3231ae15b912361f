#!/usr/bin/env bash
# Installs this checkout into a virtual environment, and changes nothing outside it.
set -euo pipefail

usage="usage: [EXTRAS=web,mqtt] [PYTHON=python3] $0 jetpack6|jetpack7|cuda12|cuda13|cpu [VENV]"
checkout=$(cd "$(dirname "$0")/.." && pwd)
target=${1:-} venv=${2:-$checkout/.venv} extras=${EXTRAS:-web,mqtt} python=${PYTHON:-python3}

fail() { echo "$*" >&2 && exit 1; }
# Finds without importing: a container's build has no GPU driver for TensorRT to load.
system_has() { "$python" -c "import importlib.util as u, sys; sys.exit(not u.find_spec('$1'))"; }
pip() { "$venv/bin/python" -m pip "$@"; }

case $target in
    jetpack6) wanted=("cuda-bindings==12.*") ;;
    jetpack7) wanted=("cuda-bindings==13.*") ;;
    cuda12 | cuda13) wanted=("cuda-bindings==${target#cuda}.*" "tensorrt-cu${target#cuda}>=10.3,<12") ;;
    cpu) wanted=() ;;
    *) fail "$usage" ;;
esac
[ "$target" = cpu ] || extras+=,cuda
if [[ $target == cuda* && -e /etc/nv_tegra_release ]]; then
    fail "this is a Jetson, where pip cannot install TensorRT; choose jetpack6 or jetpack7"
fi

if [[ $target == jetpack* ]]; then
    system_has tensorrt || fail "$python has no TensorRT; run: sudo apt install nvidia-jetpack"
    # The system's cv2 works only with the NumPy major version that it was built for. JetPack 6
    # has 1.21, too old for our dependencies, and so gets a later 1.x inside the environment.
    numpy="numpy<2"
    if system_has numpy; then
        numpy=$("$python" -c "import numpy as n
print('numpy<2' if n.lib.NumpyVersion(n.__version__) < '1.23.0' else 'numpy==' + n.__version__)")
    fi
    "$python" -m venv --system-site-packages "$venv"
    pip install "${checkout}[$extras]" "${wanted[@]}" "$numpy"
    # A kernel without "tegra" in its name brings in the wheel, which would hide the system's cv2.
    if system_has cv2; then
        pip uninstall --quiet --quiet --yes opencv-python opencv-python-headless
    elif ! "$venv/bin/python" -c "import cv2" 2>/dev/null; then
        pip uninstall --quiet --quiet --yes opencv-python
        pip install opencv-python-headless "$numpy"
    fi
else
    "$python" -m venv "$venv"
    pip install "${checkout}[$extras]" "${wanted[@]}"
    # OpenCV's desktop build needs libGL, which servers and containers often lack.
    "$venv/bin/python" -c "import cv2" 2>/dev/null ||
        pip install --force-reinstall --no-deps opencv-python-headless
fi

"$venv/bin/python" -c "import cv2, numpy
for module in cv2, numpy: print(module.__name__, module.__version__, module.__file__)"
echo "Installed. See what can run here with: $venv/bin/cac-edge doctor"
