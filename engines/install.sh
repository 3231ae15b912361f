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
create_venv() {
    "$python" -m venv "$@" "$venv"
    # Ubuntu 22.04's pip 22.0 lets the system's old packages into a build, which then fails.
    pip install --quiet "pip>=24"
}

case $target in
    jetpack6) wanted=("cuda-bindings==12.*") ;;
    jetpack7) wanted=("cuda-bindings==13.*") ;;
    cuda12 | cuda13) wanted=("cuda-bindings==${target#cuda}.*" "tensorrt-cu${target#cuda}>=10.3,<12") ;;
    cpu) wanted=() ;;
    *) fail "$usage" ;;
esac
[ "$target" = cpu ] || extras+=,cuda

# Packages for another CUDA than the driver's would install, and then fail to run.
jetson_linux=$(sed -n 's/^# R\([0-9]*\).*/\1/p' /etc/nv_tegra_release 2>/dev/null || true)
if [[ $jetson_linux && $target != cpu ]]; then
    ((jetson_linux >= 36)) || fail "this JetPack's TensorRT is too old; choose cpu, or flash 6.1 or newer"
    fitting=jetpack$((jetson_linux < 38 ? 6 : 7))
    [ "$target" = "$fitting" ] || fail "this Jetson has Jetson Linux $jetson_linux; choose $fitting"
elif [[ $target == cuda* ]]; then
    cuda=$(nvidia-smi 2>/dev/null | sed -n 's/.*CUDA Version: \([0-9]*\).*/\1/p' || true)
    if [[ $cuda ]] && ((cuda < ${target#cuda})); then
        fail "the NVIDIA driver supports CUDA $cuda, too old for $target; update it or choose another target"
    fi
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
    create_venv --system-site-packages
    pip install "${checkout}[$extras]" "${wanted[@]}" "$numpy"
    # A kernel without "tegra" in its name brings in the wheel, which would hide the system's cv2.
    if system_has cv2; then
        pip uninstall --quiet --quiet --yes opencv-python opencv-python-headless
    elif ! "$venv/bin/python" -c "import cv2" 2>/dev/null; then
        pip uninstall --quiet --quiet --yes opencv-python
        pip install opencv-python-headless "$numpy"
    fi
else
    create_venv
    pip install "${checkout}[$extras]" "${wanted[@]}"
    # OpenCV's desktop build needs libGL, which servers and containers often lack.
    "$venv/bin/python" -c "import cv2" 2>/dev/null ||
        pip install --force-reinstall --no-deps opencv-python-headless
fi

"$venv/bin/python" -c "import cv2, numpy
for module in cv2, numpy: print(module.__name__, module.__version__, module.__file__)"
if [[ $target == jetpack* ]] && ! gst-inspect-1.0 --exists h264parse 2>/dev/null; then
    echo "For the hardware decoder, run: sudo apt install gstreamer1.0-tools gstreamer1.0-plugins-bad"
fi
echo "Installed. See what can run here with: $venv/bin/cac-edge doctor"
