"""The network alone beside YOLO26n: same runtime, same options, same 640x384 input."""

import time

import numpy as np
import pytest

from cac_edge.runtime.onnx_cpu import Session
from cac_edge.runtime.parity import probe

MOST_OF_YOLO = 0.6
pytestmark = pytest.mark.benchmark(group="network at 640x384", warmup=True, warmup_iterations=5)


@pytest.fixture(scope="module")
def networks(model, yolo_graph):
    frame, slots = probe(model, 384, 640)
    pixels = np.ascontiguousarray(frame.transpose(2, 0, 1)[None] / 255, np.float32)
    edge, yolo = Session(model.graph("count")), Session(yolo_graph)
    return {"edge": lambda: edge(frame=frame, slots=slots), "yolo26n": lambda: yolo(images=pixels)}


@pytest.mark.parametrize("name", ["edge", "yolo26n"])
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
    ratio = np.median(times["edge"]) / np.median(times["yolo26n"])
    with capsys.disabled():
        print(f"\nedge takes {ratio:.2f} of YOLO26n's time (at most {MOST_OF_YOLO})")
    assert ratio <= MOST_OF_YOLO
