"""Each feature through Python, from a small input to a large one."""

from collections import deque
from contextlib import closing

import pytest
from scenes import FPS, SIZES, flight, scene

from cac_edge import Counter, Tally
from cac_edge.media.sources import first_frame, is_image
from cac_edge.outputs.drawing import annotate_tick
from cac_edge.outputs.video import VideoWriter

pytestmark = pytest.mark.benchmark(group="Python", min_rounds=1)
VIDEO_SIZES, FRAMES, PHOTOS = ["480p", "1080p", "4K"], 100, 20


def last(ticks):
    return deque(ticks, 1)[0]


@pytest.mark.parametrize("size", SIZES)
def test_array(benchmark, counter, size):
    assert benchmark(counter.count, scene(SIZES[size]).frame, scene(SIZES[size]).washers).count


@pytest.mark.parametrize("size", SIZES)
def test_photo(benchmark, counter, photos, size):
    assert benchmark(counter.count, photos(SIZES[size]) / "0.jpg", scene(SIZES[size]).washers).count


@pytest.mark.parametrize("size", VIDEO_SIZES)
def test_folder(benchmark, counter, photos, size):
    folder, washers = photos(SIZES[size], PHOTOS), scene(SIZES[size]).washers
    assert benchmark(lambda: last(counter.stream(folder, washers))).index == PHOTOS - 1


@pytest.mark.parametrize("size", SIZES)
def test_two_targets(benchmark, counter, size):
    given = scene(SIZES[size])
    assert all(benchmark(counter.count, given.frame, [given.washers, given.blocks]).counts.values())


@pytest.mark.parametrize("size", SIZES)
def test_no_examples(benchmark, counter, size):
    assert benchmark(counter.count, scene(SIZES[size]).frame).count


@pytest.mark.parametrize("size", ["480p", "48MP"])
def test_embed(benchmark, counter, size):
    given = scene(SIZES[size])
    assert len(benchmark(counter.embed, given.reference, given.boxes)) == 3


@pytest.mark.parametrize("network_fps", [None, 5])
@pytest.mark.parametrize("size", VIDEO_SIZES)
def test_stream(benchmark, counter, video, size, network_fps):
    path, given = video(SIZES[size], FRAMES), scene(SIZES[size])
    options = {"lines": [given.gate], "network_fps": network_fps}
    assert benchmark(lambda: last(counter.stream(path, given.washers, **options))).total


@pytest.mark.parametrize("size", VIDEO_SIZES)
def test_annotated_video(benchmark, counter, video, tmp_path, size):
    path, given = video(SIZES[size], FRAMES), scene(SIZES[size])

    def annotate():
        with closing(VideoWriter(tmp_path / "marked.mp4", FPS)) as writer:
            for tick in counter.stream(path, given.washers, lines=[given.gate]):
                writer.write(annotate_tick(tick, totals=True), tick.time)
        return tick

    assert benchmark(annotate).total


@pytest.mark.parametrize("objects", [10, 100, 1000, 10_000])
def test_tracking_50_frames(benchmark, objects):
    frames = flight(objects, tilted=True)

    def track():
        tally = Tally()
        return last(tally.update(*each, index / FPS) for index, each in enumerate(frames))

    assert benchmark(track).total >= 0.8 * objects


@pytest.mark.parametrize("name", ["edge", "gmn", "gcnet"])
def test_model_at_1080p(benchmark, name):
    """`edge-large` remembers a photo, so accuracy.py times it, on new ones."""
    given, counter = scene(SIZES["1080p"]), Counter(name)
    benchmark.extra_info["backend"] = counter.description
    assert benchmark(
        counter.count, given.frame, given.washers if counter.finds_points else None
    ).count


def test_real(benchmark, counter, media):
    """A file given with --media, and the examples that are found in it."""
    if not (target := counter.discover(first_frame(media))):
        pytest.skip("nothing repeats in it")
    if is_image(media):
        assert benchmark(counter.count, media, target).count
    else:
        assert benchmark(lambda: last(counter.stream(media, target))).total
