"""Counts labelled images with the exported graph and another way, and lists those that disagree.

The other way is FP16: TensorRT or PyTorch on a GPU where there is one, and otherwise PyTorch's half
precision on the CPU, which rounds every layer's output as a GPU does.
"""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from cac_edge import Counter
from cac_edge.evaluation import counts_agree, score_images
from cac_edge.labels import read_sets
from cac_edge.runtime.pytorch import TorchBackend


def main(
    data: Path,
    model: str = "edge",
    every: Annotated[int, typer.Option(help="Take every Nth image of each set.")] = 1,
    fp32: Annotated[bool, typer.Option(help="Compare with PyTorch in FP32 instead.")] = False,
):
    exported, other = Counter(model, "onnxruntime"), Counter(model)
    if fp32 or other.precision != "FP16":
        other = Counter(model, partial(TorchBackend, half=not fp32))
    equal = close = apart = 0
    for images in read_sets(data).values():
        for image in images[::every]:
            expected, actual = (next(score_images(c, [image])).counted for c in (exported, other))
            if expected == actual:
                equal += 1
            elif counts_agree(actual, expected):
                close += 1
            else:
                apart += 1
                print(f"{image.path}: {expected} exported, {actual} on {other.backend}", flush=True)
    print(f"{other.backend}: {equal} equal, {close} within 1% or one object, {apart} further apart")
    raise typer.Exit(1 if apart else 0)


if __name__ == "__main__":
    typer.run(main)
