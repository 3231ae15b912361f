"""Each feature through the command line, from the start of the process to its end."""

import pytest
from scenes import SIZES, scene
from test_python import FRAMES, PHOTOS, VIDEO_SIZES

pytestmark = pytest.mark.benchmark(group="command line")


@pytest.fixture
def count(benchmark, python):
    command = "-m", "cac_edge", "count", "--model=edge"
    return lambda *options: benchmark.pedantic(python, (*command, *options))


@pytest.fixture
def washers(saved, size):
    return saved(scene(SIZES[size]).washers)[0]


@pytest.mark.parametrize("size", SIZES)
def test_photo(count, photos, washers, size):
    assert not count(photos(SIZES[size]), washers).endswith(": 0\n")


@pytest.mark.parametrize("size", VIDEO_SIZES)
def test_folder(count, photos, washers, size):
    assert len(count(photos(SIZES[size], PHOTOS), washers).splitlines()) == PHOTOS


@pytest.mark.parametrize("size", SIZES)
def test_two_targets(count, photos, saved, size):
    given = scene(SIZES[size])
    assert "blocks" in count(photos(SIZES[size]), *saved(given.washers, given.blocks))


@pytest.mark.parametrize("size", SIZES)
def test_no_examples(count, photos, size):
    assert not count(photos(SIZES[size])).endswith(": 0\n")


@pytest.mark.parametrize("rate", [[], ["--network-fps=5"]], ids=["None", "5"])
@pytest.mark.parametrize("size", VIDEO_SIZES)
def test_stream(count, video, washers, size, rate):
    assert "forward" in count(video(SIZES[size], FRAMES), washers, "--line=400,0,400,480", *rate)


@pytest.mark.parametrize("size", VIDEO_SIZES)
def test_tracking_to_json_lines(count, video, washers, size):
    assert len(count(video(SIZES[size], FRAMES), washers, "--jsonl=-").splitlines()) == FRAMES


@pytest.mark.parametrize("size", VIDEO_SIZES)
def test_annotated_video(count, video, washers, tmp_path, size):
    assert "total" in count(video(SIZES[size], FRAMES), washers, f"--save={tmp_path}/marked.mp4")


def test_real(count, media):
    assert media.name in count(media)
