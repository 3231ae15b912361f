import csv
import json
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cac_edge import Exemplars
from cac_edge.boxes import centres, parse_box
from cac_edge.media.images import read_image
from cac_edge.media.sources import open_source
from cac_edge.outputs.video import VideoWriter
from tests.material import assert_found, write_set


def box_options(boxes, option="box"):
    return [f"--{option}={','.join(map(str, box))}" for box in boxes]


def points_of(run, *arguments):
    status, out, errors = run("count", *arguments, "--jsonl=-")
    assert status == 0, errors
    return np.array(json.loads(out.splitlines()[-1])["points"])


@pytest.fixture
def boxes(belt):
    return box_options(belt.examples())


def test_a_photo_gives_what_python_gives(run, photo, boxes, counter, washers, tmp_path):
    expected = counter.count(photo, washers)
    status, out, _ = run("count", "photo.png", *boxes, "--save", "new/marked.jpg")
    assert (status, out) == (0, f"photo.png: {expected.count}\n")
    assert read_image(tmp_path / "new/marked.jpg").shape == read_image(photo).shape


def test_a_box_over_the_border_is_clipped(run, photo):
    over, clipped = (run("count", photo, "--box", f"{x},50,40,94", "--jsonl=-") for x in (-9, 0))
    assert over[0] == 0
    assert over[1] == clipped[1]


def test_a_video_with_every_output(run, clip, boxes, tmp_path):
    status, out, _ = run("count", clip, *boxes, "--jsonl", "-", "--csv", "c.csv", "--save", "s.mkv")
    records = [json.loads(line) for line in out.splitlines()]
    rows = list(csv.DictReader((tmp_path / "c.csv").open()))
    saved = open_source(tmp_path / "s.mkv")
    frames = list(saved.frames)
    assert (status, len(records), saved.fps) == (0, 6, 10)
    for index, (record, row, frame) in enumerate(zip(records, rows, frames, strict=True)):
        assert (record["source"], record["index"]) == (str(clip), index)
        assert record["count"] == len(record["points"]) == int(row["count"]) > 10
        assert record["time"] == float(row["time"]) == frame.time == index / 10


def test_a_folder_carries_on_past_a_bad_file(run, photo, clip, boxes, tmp_path):
    (tmp_path / "broken.jpg").write_text("not a picture")
    for _ in range(2):  # The second run must not count the first one's annotated copies.
        status, out, err = run("count", ".", "--reference", photo, *boxes, "--save", ".")
        assert status == 1
        assert [line.split(":")[0] for line in out.splitlines()] == ["clip.mp4", "photo.png"]
        assert "broken.jpg is not an image" in err
    assert {p.name for p in tmp_path.glob("*-counted*")} == {
        "clip-counted.mp4",
        "photo-counted.jpg",
    }


def test_embed_then_count_two_targets(run, photo, belt, boxes):
    assert run("embed", photo, *boxes, "-o", "washers.cac")[0] == 0
    blocks = box_options(belt.examples(belt[0].blocks))
    assert run("embed", photo, *blocks, "-o", "b.cac", "--name", "=blocks")[0] == 0
    shutil.copy(photo, photo.with_name("=1+1.png"))
    _, out, _ = run("count", "=1+1.png", "--exemplars=washers.cac", "--exemplars=b.cac", "--csv=-")
    (row,) = csv.DictReader(out.splitlines())
    assert row["source"] == "./=1+1.png"
    assert int(row["count:washers"]) == pytest.approx(len(belt[0].washers), abs=1)
    assert int(row["count:=blocks"]) == pytest.approx(len(belt[0].blocks), abs=1)


def test_points_stand_for_boxes(run, photo, belt):
    clicks = box_options(centres(belt.examples()), "point")
    assert_found(points_of(run, photo, *clicks), belt[0].washers)
    assert run("embed", photo, *clicks, "-o", "w.cac")[0] == 0
    assert_found(points_of(run, photo, "--exemplars=w.cac"), belt[0].washers)


def test_a_not_box_goes_with_boxes_with_a_file_and_into_a_file(run, photo, belt, tmp_path):
    *wanted, unwanted = belt.examples()
    boxes, not_box = box_options(wanted), box_options([unwanted], "not-box")
    run("embed", photo, *boxes, "-o", "plain.cac")
    run("embed", photo, *boxes, *not_box, "-o", "strict.cac")
    assert len(Exemplars.load(tmp_path / "strict.cac").negatives) == 1
    every = len(points_of(run, photo, *boxes))
    assert len(points_of(run, photo, *boxes, *not_box)) == every - 1
    assert len(points_of(run, photo, "--exemplars=strict.cac")) == every - 1
    assert len(points_of(run, photo, "--exemplars=plain.cac", *not_box)) == every - 1


def test_ignored_polygons_hold_no_points(run, photo, boxes):
    polygons = "--ignore=0,0,200,0,200,400,0,400", "--ignore=400,0,640,0,640,400,400,400"
    every, kept = points_of(run, photo, *boxes), points_of(run, photo, *boxes, *polygons)
    np.testing.assert_array_equal(kept, every[abs(every[:, 0] - 300) < 100])


def test_warnings_are_in_every_record_and_once_on_the_terminal(run, clip, boxes, tmp_path):
    unlike = *boxes, "--box=0,0,260,260"
    _, _, errors = run("count", clip, *unlike, "--csv=c.csv", "--jsonl=j.jsonl")
    assert errors.count("times as large") == 1
    assert f"warning: {clip}: " in errors
    rows = list(csv.DictReader((tmp_path / "c.csv").open()))
    records = [json.loads(line) for line in (tmp_path / "j.jsonl").open()]
    assert [row["warnings"] for row in rows] == [" ".join(each["warnings"]) for each in records]
    assert all("times as large" in row["warnings"] for row in rows)


def test_a_clear_count_has_empty_warnings(run, photo, boxes):
    _, out, errors = run("count", photo, *boxes, "--jsonl=-")
    assert json.loads(out)["warnings"] == []
    assert "warning" not in errors


@pytest.mark.parametrize(
    ("arguments", "model"),
    [
        ("count photo.png --box=200,100,300,200", "edge-large"),
        ("count set/images --box=200,100,300,200", "edge-large"),
        ("count photo.png --config=free.yaml", "edge-large"),
        ("eval set", "edge-large"),
        ("count clip.mp4 --box=200,100,300,200", "edge"),
        ("count photo.png clip.mp4 --box=200,100,300,200", "edge"),
        ("count set/images --fps=5 --box=200,100,300,200", "edge"),
        ("count photo.png --box=200,100,300,200 --model=edge", "edge"),
        ("count photo.png --config=fixed.yaml", "edge"),
    ],
)
def test_only_photos_get_the_large_model_by_default(
    run, large, models_loaded, photo, clip, belt, washers, tmp_path, arguments, model
):
    write_set(tmp_path / "set", belt)
    washers.save(tmp_path / "w.cac")
    setup = "cameras: [{name: a, source: clip.mp4, targets: [w]}]\ntargets: {w: w.cac}\n"
    (tmp_path / "free.yaml").write_text(setup)
    (tmp_path / "fixed.yaml").write_text(f"model: edge\n{setup}")
    assert run(*arguments.split(), "--backend=onnxruntime")[0] == 0
    assert models_loaded == [model]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing.jpg --box 1,1,30,30", "no such file"),
        ("[red]x.jpg --box 1,1,30,30", "[red]x.jpg"),
        ("photo.png --line a=1,1,90,90", "needs video"),
        ("photo.png --zone a=1,1,90,90", "three corners"),
        ("photo.png --zone a=0,0,.5,.5,0,1", "give pixels"),
        ("photo.png --zone a=0,0,50,50,0,99 --model gcnet", "finds points"),
        ("photo.png --survey flight.mp4", "name of the picture"),
        ("--survey old.jpg photo.png", "another output"),
        ("photo.png --point 1,2,3", "two numbers"),
        ("photo.png --point 5000,2", "outside"),
        ("photo.png --point 50,50 --model gcnet", "takes no examples"),
        ("photo.png --not-box 1,1,30,30", "needs examples"),
        ("photo.png --box 1,1,30,30 --not-box 1,1,30,30", "both an example and a negative"),
        ("photo.png --ignore 1,1,90,90", "three corners"),
        ("photo.png --ignore 0,0,.5,.5,0,1", "give pixels"),
        ("photo.png --box 1,2,3", "four numbers"),
        ("photo.png --box 30,30,1,1", "inverted"),
        ("photo.png --box 1,1,nan,30", "not finite"),
        ("photo.png --box 1,1,3000,30", "outside"),
        ("photo.png --exemplars photo.png", "not a cac-edge exemplars file"),
        ("photo.png --box 1,1,30,30 --model nope", "unknown model"),
        ("photo.png --box 1,1,30,30 --backend nope", "unknown backend"),
        ("photo.png --box 1,1,30,30 --threshold 7", "threshold"),
        ("photo.png --box 1,1,30,30 --save photo.png", "also an input"),
        ("--box 1,1,30,30 --save b.jpg --csv old.jpg photo.png", "name of a picture"),
        ("photo.png --box 1,1,30,30 --csv old.jsonl", "another output"),
        ("photo.png --box 1,1,30,30 --csv photo.png/c.csv", "not a folder"),
        ("photo.png --box 1,1,30,30 --save a.mp4", "must end in"),
        ("old.jpg --reference photo.png --box 1,1,30,30 --save b.jpg", "not an image"),
        ("rstp://me:secret@127.0.0.1/cam --box 1,1,30,30", "must start with"),
    ],
)
def test_bad_input_is_explained_and_destroys_nothing(run, photo, tmp_path, arguments, message):
    for name in ("old.jsonl", "old.jpg"):
        (tmp_path / name).write_text("yesterday's work")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    outputs = "--jsonl=old.jsonl", "--save=old.jpg", "--overwrite"
    status, out, err = run("count", *outputs, *arguments.split())
    assert (status, out) == (1, "")
    assert message in err
    assert "secret" not in err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupted_run_leaves_a_playable_video(belt, boxes, tmp_path, number):
    writer, image = VideoWriter(tmp_path / "long.mp4", 25), belt[0].image
    for index in range(300):  # More records than a pipe holds, so the run cannot finish first.
        writer.write(image, index / 25)
    writer.close()
    command = [sys.executable, "-m", "cac_edge", "count", "long.mp4", *boxes]
    options = {
        "stdout": subprocess.PIPE,
        "stderr": subprocess.PIPE,
        # Under nohup or in a background job, the child would inherit "ignore".
        "preexec_fn": lambda: signal.signal(number, signal.SIG_DFL),
    }
    with subprocess.Popen(
        [*command, "--jsonl=-", "--save=s.mp4"], cwd=tmp_path, **options
    ) as process:
        process.stdout.readline()
        process.send_signal(number)
        _, err = process.communicate()
    assert process.returncode == 128 + number
    assert b"Traceback" not in err
    assert 1 <= len(list(open_source(tmp_path / "s.mp4").frames)) < 300


def test_the_demo_runs_twice(run, tmp_path):
    assert run("demo")[0] == 0
    status, out, _ = run("demo")
    assert status == 0
    assert "in view over 100 frames" in out
    assert open_source(tmp_path / "cac-edge-demo/belt-counted.mp4").length == 100


@given(
    st.lists(st.floats(-1e4, 1e4), min_size=4, max_size=4),
    st.sampled_from([",", ", ", " ", ";", "\t"]),
    st.sampled_from(["{}", "({})", " [{}] "]),
)
def test_boxes_as_people_type_them(box, separator, wrapping):
    assert parse_box(wrapping.format(separator.join(map(str, box)))) == box
