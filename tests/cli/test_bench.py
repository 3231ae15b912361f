import json

import cv2
import pytest

from cac_edge import InputError
from cac_edge.bench.clips import belt_clip, parse_size
from cac_edge.stages import STAGES

QUICK = ("--frames=5", "--backend=onnxruntime")


@pytest.fixture
def own(tmp_path):
    clip = belt_clip(tmp_path / "own.mp4", (480, 320), 44, 30)
    return [clip.path, *(f"--box={','.join(map(str, box))}" for box in clip.boxes)]


def test_models_by_sizes_as_a_table_json_and_a_plot(run, tmp_path):
    grid = ("--model=edge", "--model=gcnet", "--size=300p", "--size=400x300")
    status, out, errors = run("bench", *QUICK, *grid, "--json=b.json", "--plot=b.png")
    assert status == 0, errors
    report = json.loads((tmp_path / "b.json").read_text())
    rows = report["results"]
    names = [(row["model"], row["size"]) for row in rows]
    assert names == [(m, size) for m in ("edge", "gcnet") for size in ("534x300", "400x300")]
    for row in rows:
        assert (row["frames"], [*row["stage_ms"]]) == (5, [*STAGES])
        assert [*row["latency_ms"].values()] == sorted(row["latency_ms"].values())
        assert min(row["fps"], row["cold_start_s"], row["peak_memory_mb"], row["objects"]) > 0
    assert (rows[0]["object_px"], rows[2]["object_px"]) == (pytest.approx(48, abs=4), None)
    assert all(text in out for text in ("p99 ms", "tracking", report["machine"]["opencv"]))
    assert cv2.imread(str(tmp_path / "b.png")).std() > 10


@pytest.mark.parametrize(("size", "expected"), [([], "480x320"), (["--size=480p"], "720x480")])
def test_a_video_of_ones_own_keeps_its_shape(run, own, size, expected):
    status, out, errors = run("bench", *own, *QUICK, *size, "--json=-")
    assert status == 0, errors
    (row,) = json.loads(out)["results"]
    assert (row["size"], row["objects"] > 3) == (expected, True)


def test_a_video_that_is_too_short_fails_and_keeps_the_old_report(run, own, tmp_path):
    (tmp_path / "b.json").write_text("earlier")
    status, _, errors = run("bench", *own, "--backend=onnxruntime", "--json=b.json", "--overwrite")
    assert (status, "40 frames" in errors, (tmp_path / "b.json").read_text()) == (
        1,
        True,
        "earlier",
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--size=big"], "WIDTHxHEIGHT"),
        (["--size=99999x99999"], "8192"),
        (["--size=100x100"], "too large"),
        (["--backend=fast"], "unknown backend"),
        (["--plot=b.txt"], ".png"),
        (["--box=1,1,9,9"], "video of your own"),
        (["missing.mp4"], "video file"),
        (["rtsp://me:secret@127.0.0.1/a"], "video file"),
    ],
)
def test_bad_arguments_are_explained(run, arguments, cause):
    status, out, errors = run("bench", *arguments)
    assert (status, out, cause in errors, "secret" in errors) == (1, "", True, False)


def test_sizes_as_people_type_them():
    sizes = [*map(parse_size, ["1080P", " 1920 x 1080", "1920X1080", "4k"])]
    assert sizes == [(1920, 1080)] * 3 + [(3840, 2160)]
    with pytest.raises(InputError):
        parse_size("0p")
