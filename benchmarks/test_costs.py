"""What a stream adds to its parts, how time grows with the job, and start-up and memory."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import av
import pytest
from scenes import FPS, SIZES, flight, scene

from cac_edge import Counter, Tally
from cac_edge.model_file import Model
from cac_edge.runtime.parity import probe
from cac_edge.runtime.selection import open_backend

FULL_HD, FRAMES, LOWER_RATE = SIZES["1080p"], 200, 5
COUNTING = """
import sys, cac_edge
source, backend, examples = sys.argv[1:]
counter, target = cac_edge.Counter(backend=backend), cac_edge.Exemplars.load(examples)
if source.endswith(".jpg"):
    assert counter.count(source, target).count
else:
    assert sum(tick.count for tick in counter.stream(source, target))
"""
MEMORY = "from cac_edge.bench.trial import peak_memory_mb; print(peak_memory_mb())"


def decode(path):
    """With no conversion to BGR."""
    with av.open(path) as container:
        return sum(1 for _ in container.decode(video=0))


def total(counter, path, size=FULL_HD, **options):
    given = scene(size)
    for tick in counter.stream(path, given.washers, lines=[given.gate], **options):  # noqa: B007
        pass
    return tick.total


@pytest.mark.parametrize("slices", ["one slice", "sliced"])
def test_stream_over_decoding_and_network(side_by_side, figure, video, backend, slices):
    """A frame of several slices decodes on both cores, which leaves none idle for the rest."""
    path, model = video(FULL_HD, FRAMES, slices == "sliced"), Model.load("edge")
    network = partial(open_backend(backend, model).run, *probe(model, 544, 960))
    stream = partial(total, Counter(backend=backend), path)
    whole, decoding, alone = side_by_side(
        stream, partial(decode, path), network, turns=4, seconds=1
    )
    whole, decoding = whole / FRAMES, decoding / FRAMES
    detail = f"{whole:.1f} ms, against {decoding:.1f} + {alone:.1f}"
    figure(whole / (decoding + alone), detail, most=1.3 if slices == "one slice" else None)


def test_time_outside_decoding_at_the_lower_rate(side_by_side, figure, video, backend):
    path = video(FULL_HD, FRAMES, False)
    stream = partial(total, Counter(backend=backend), path)
    calls = partial(stream, network_fps=LOWER_RATE), stream, partial(decode, path)
    lower, full, decoding = (each / FRAMES for each in side_by_side(*calls, turns=4))
    totals = calls[0](), calls[1]()
    detail = f"{lower:.1f} against {full:.1f} ms, less {decoding:.1f}; totals {totals}"
    figure((lower - decoding) / (full - decoding), detail, most=0.5)
    assert totals[0] == pytest.approx(totals[1], rel=0.02)


@pytest.mark.parametrize("size", [(640, 360), FULL_HD, (2530, 1897)], ids=str)
def test_ten_times_the_pixels(side_by_side, figure, backend, size):
    counter, larger = Counter(backend=backend), tuple(round(side * 10**0.5) for side in size)
    calls = (partial(counter.count, scene(s).frame, scene(s).washers) for s in (size, larger))
    small, large = side_by_side(*calls, turns=8)
    figure(large / small, f"{small:.1f} and {large:.1f} ms", most=12)


@pytest.mark.parametrize("objects", [10, 100, 1000])
def test_ten_times_the_objects(side_by_side, figure, objects):
    def track(frames):
        tally = Tally()
        return [tally.update(*each, index / FPS).total for index, each in enumerate(frames)]

    few, many = side_by_side(
        *(partial(track, flight(n, False)) for n in (objects, 10 * objects)), turns=3
    )
    figure(many / few, f"{few:.0f} and {many:.0f} ms", most=12)


def test_ten_times_the_frames(side_by_side, figure, counter, video):
    size = SIZES["480p"]
    calls = (partial(total, counter, video(size, frames), size) for frames in (FRAMES, 10 * FRAMES))
    short, long = side_by_side(*calls, turns=2, seconds=2)
    figure(long / short, f"{short:.0f} and {long:.0f} ms", most=12)


def test_two_cameras_against_one_after_the_other(side_by_side, figure, backend):
    given = scene(FULL_HD)
    count = partial(Counter(backend=backend).count, given.frame, given.washers)

    def cameras(threads):
        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(lambda _: count().count, range(40)))

    together, in_turn = side_by_side(partial(cameras, 2), partial(cameras, 1), turns=5)
    figure(in_turn / together, f"{together / 40:.1f} against {in_turn / 40:.1f} ms")


@pytest.mark.parametrize("way", ["Python", "command line"])
def test_start_over_importing_torch(side_by_side, figure, python, photos, saved, backend, way):
    photo, (option,) = photos(FULL_HD) / "0.jpg", saved(scene(FULL_HD).washers)
    command = "-m", "cac_edge", "count", "--model=edge"
    arguments = {
        "Python": ("-c", COUNTING, photo, backend, option.partition("=")[2]),
        "command line": (*command, photo, option, f"--backend={backend}"),
    }[way]
    ours, torch = side_by_side(
        partial(python, *arguments), partial(python, "-c", "import torch"), turns=3
    )
    figure(ours / torch, f"{ours:.0f} against {torch:.0f} ms, to the process's end", most=1)


@pytest.mark.parametrize(("job", "most"), [("1080p stream", 400), ("48MP still", 1500)])
def test_peak_megabytes(figure, python, video, photos, saved, backend, job, most):
    source = video(FULL_HD, FRAMES, False) if "stream" in job else photos(SIZES["48MP"]) / "0.jpg"
    examples = saved(scene(FULL_HD).washers)[0].partition("=")[2]
    figure(int(python("-c", COUNTING + MEMORY, source, backend, examples)), "48 px", most=most)
