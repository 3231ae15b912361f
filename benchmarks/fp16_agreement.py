"""Counts each labelled image in FP32 and in FP16, and lists those that disagree.

FP16 is TensorRT or PyTorch on a GPU where there is one, and otherwise PyTorch's half precision on
the CPU, which rounds every layer's output as a GPU does. Usage: fp16_agreement.py DATA
"""

import sys
from functools import partial
from pathlib import Path

from cac_edge import Counter
from cac_edge.evaluation import counts_agree, score_image
from cac_edge.labels import read_sets
from cac_edge.runtime.pytorch import TorchBackend


def main(data):
    single, half = Counter(backend="onnxruntime"), Counter()
    if half.backend == "onnxruntime":
        half = Counter(backend=partial(TorchBackend, half=True))
    equal = close = apart = 0
    for images in read_sets(data).values():
        for image in images:
            expected, actual = (score_image(counter, image).counted for counter in (single, half))
            if expected == actual:
                equal += 1
            elif counts_agree(actual, expected):
                close += 1
            else:
                apart += 1
                print(f"{image.path}: {expected} in FP32, {actual} in FP16", flush=True)
    print(f"{half.backend}: {equal} equal, {close} within 1% or one object, {apart} further apart")
    return 1 if apart else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
