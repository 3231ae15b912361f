"""What users call, from a small frame to a large still."""

import subprocess
import sys

import cv2
import numpy as np
import pytest

from cac_edge import Counter
from cac_edge.demo import WASHER_RADIUS, Belt
from cac_edge.outputs.video import VideoWriter

pytestmark = pytest.mark.benchmark(group="counter")


def scene(width, height, object_px):
    zoom = object_px / (2 * WASHER_RADIUS)
    belt = Belt(round(width / zoom), round(height / zoom), frames=1)
    return cv2.resize(belt[0].image, (width, height)), belt.examples() * zoom


@pytest.fixture(scope="module")
def counter():
    with Counter() as counter:
        yield counter


@pytest.mark.parametrize(
    ("width", "height", "object_px"),
    [(640, 384, 24), (1920, 1080, 72), (1920, 1080, 48), (1920, 1080, 24), (8000, 6000, 48)],
)
def test_count(benchmark, counter, width, height, object_px):
    frame, boxes = scene(width, height, object_px)
    assert benchmark(counter.count, frame, counter.embed(frame, boxes)).count


def test_count_with_examples_from_another_image(benchmark, counter):
    frame, boxes = scene(1920, 1080, 48)
    assert benchmark(counter.count, frame[::-1].copy(), counter.embed(frame, boxes)).count


def test_count_with_no_examples(benchmark, counter):
    assert benchmark(counter.count, scene(1920, 1080, 48)[0]).count


def test_embed(benchmark, counter):
    assert len(benchmark(counter.embed, *scene(1920, 1080, 48))) == 3


def test_stream_of_50_frames_1080p(benchmark, counter, tmp_path):
    frame, boxes = scene(1920, 1080, 48)
    writer = VideoWriter(tmp_path / "clip.mp4", 25)
    for index in range(50):
        writer.write(np.roll(frame, 6 * index, axis=1), index / 25)
    writer.close()
    washers = counter.embed(frame, boxes)
    assert benchmark(lambda: sum(1 for _ in counter.stream(tmp_path / "clip.mp4", washers))) == 50


def test_command_line_on_one_photo(benchmark, tmp_path):
    frame, boxes = scene(1920, 1080, 48)
    cv2.imwrite(str(tmp_path / "photo.jpg"), frame)
    command = [sys.executable, "-m", "cac_edge", "count", tmp_path / "photo.jpg"]
    command += [f"--box={','.join(map(str, box))}" for box in boxes]
    assert benchmark(subprocess.run, command, capture_output=True).returncode == 0


@pytest.mark.parametrize(("width", "height"), [(640, 384), (1920, 1080)])
@pytest.mark.parametrize("name", ["edge", "edge-large", "gmn", "gcnet"])
def test_each_model(benchmark, name, width, height):
    frame, boxes = scene(width, height, 48)
    with Counter(name) as counter:
        target = counter.embed(frame, boxes) if counter.finds_points else None
        assert benchmark(counter.count, frame, target).count
