#!/usr/bin/env bash
# Runs `install.sh jetpack6` on a stand-in for JetPack 6's Python, and counts with the result.
# The stand-in is Python 3.10 for this processor, with Ubuntu 22.04's pip and system packages.
# It needs micromamba and the network, and removes all that it makes.
set -euo pipefail

checkout=$(cd "$(dirname "$0")/.." && pwd)
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
unset PYTHONPATH
python=$folder/system/bin/python3.10 library=$folder/system/lib/python3.10

micromamba create --quiet --yes --prefix "$folder/system" --channel conda-forge python=3.10 pip
"$python" -m pip uninstall --quiet --yes wheel
"$python" -m pip install --quiet --no-deps --only-binary :all: pip==22.0.2 setuptools==59.6.0 \
    packaging==21.3 pyparsing==2.4.7 numpy==1.21.5 scipy==1.8.0 pillow==9.0.1 \
    opencv-python-headless==4.8.1.78
# JetPack's cv2 and TensorRT come from apt, and pip does not know that cv2 by this name.
rm -r "$library"/site-packages/opencv_python_headless-*.dist-info
touch "$library/site-packages/tensorrt.py"
# A new environment gets the pip that is bundled here.
"$python" -m pip download --quiet --no-deps --dest "$library/ensurepip/_bundled" pip==22.0.2
sed -i 's/^_PIP_VERSION = .*/_PIP_VERSION = "22.0.2"/' "$library/ensurepip/__init__.py"
"$python" -m pip freeze --all >before.txt

PYTHON=$python "$checkout/engines/install.sh" jetpack6 "$folder/venv"

"$python" -m pip freeze --all | diff before.txt - # The system's packages have not changed.
venv/bin/python - <<'PYTHON'
import sys
from importlib.metadata import version

import cv2
import numpy

from cac_edge import Counter
from cac_edge.demo import Belt

assert cv2.__file__.startswith(sys.base_prefix), f"{cv2.__file__} hides the system's cv2"
assert numpy.__version__.startswith("1."), f"NumPy {numpy.__version__} breaks the system's cv2"
assert version("cuda-bindings").startswith("12."), "the bindings are not for CUDA 12"
belt = Belt(640, 400, frames=1)
count, truth = Counter().count(belt[0].image, boxes=belt.examples()).count, len(belt[0].washers)
print(f"Counted {count} of {truth} washers.")
assert abs(count - truth) <= 0.1 * truth
PYTHON
venv/bin/cac-edge doctor
echo "Passed."
