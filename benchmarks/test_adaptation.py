"""Adapting trains for as long as it is told, so these time what comes on top, and its pace."""

import time

import cv2
import numpy as np
import pytest

from cac_edge.demo import WASHER_RADIUS, Belt
from cac_edge.labels import pick_sets, read_sets

pytestmark = pytest.mark.benchmark(group="adaptation, with 3 s of training")
MINUTES = 0.05


@pytest.fixture(params=[(854, 480, 3), (1920, 1080, 20)], ids=["3 of 480p", "20 of 1080p"])
def labelled(request, tmp_path):
    """In YOLO's format."""
    *size, count = request.param
    for folder in ("images", "labels"):
        (tmp_path / "data" / folder).mkdir(parents=True)
    for seed in range(count):
        image, washers, _ = Belt(*size, frames=1, seed=seed)[0]
        cv2.imwrite(str(tmp_path / f"data/images/{seed}.jpg"), image)
        boxes = np.hstack([washers, np.full(washers.shape, 2 * WASHER_RADIUS)]) / (size * 2)
        np.savetxt(tmp_path / f"data/labels/{seed}.txt", boxes, "0 %f %f %f %f")
    return tmp_path / "data"


def test_python(benchmark, figure, labelled):
    from cac_edge.training.adaptation import adapt

    images, moments = pick_sets(read_sets(labelled), []), []
    options = {"minutes": MINUTES, "on_step": lambda _: moments.append(time.perf_counter())}
    assert benchmark.pedantic(adapt, ("edge", "washers", images), options).after.f1 > 0.5
    figure(1 / np.median(np.diff(moments)), "training steps a second")


def test_command_line(benchmark, python, labelled, tmp_path):
    arguments = ("-m", "cac_edge", "adapt", labelled, "-o", tmp_path / "a.model")
    assert "after" in benchmark.pedantic(python, (*arguments, f"--minutes={MINUTES}"))
