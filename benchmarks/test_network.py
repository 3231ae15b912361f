"""The network alone beside YOLO26n: same runtime, same options, same 640x384 input."""

import time
from functools import partial

import numpy as np
import pytest

from cac_edge.model_file import Model
from cac_edge.runtime.onnx_cpu import Session
from cac_edge.runtime.parity import probe

MOST_OF_YOLO = {"edge": 0.6, "edge-large": 3}
pytestmark = pytest.mark.benchmark(group="network at 640x384", warmup=True, warmup_iterations=5)


@pytest.fixture(scope="module")
def networks(yolo_graph):
    runs = {}
    for name in MOST_OF_YOLO:
        model = Model.load(name)
        frame, slots = probe(model, 384, 640)
        runs[name] = partial(Session(model.graph("count")), frame=frame, slots=slots)
    pixels = np.ascontiguousarray(frame.transpose(2, 0, 1)[None] / 255, np.float32)
    return runs | {"yolo26n": partial(Session(yolo_graph), images=pixels)}


@pytest.mark.parametrize("name", [*MOST_OF_YOLO, "yolo26n"])
def test_network(benchmark, networks, name):
    assert np.isfinite(benchmark(networks[name])).all()


def test_ratio_to_yolo(networks, capsys):
    """Alternating blocks, so that a change in the machine's load falls on both."""
    times = {name: [] for name in networks}
    for _ in range(5):
        for name, run in networks.items():
            for _ in range(20):
                started = time.perf_counter()
                run()
                times[name].append(time.perf_counter() - started)
    ratios = {name: np.median(times[name]) / np.median(times["yolo26n"]) for name in MOST_OF_YOLO}
    with capsys.disabled():
        for name, ratio in ratios.items():
            print(f"\n{name} takes {ratio:.2f} of YOLO26n's time (at most {MOST_OF_YOLO[name]})")
    assert all(ratio <= MOST_OF_YOLO[name] for name, ratio in ratios.items())
