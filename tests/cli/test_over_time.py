"""Totals, lines, zones and surveys, with the shipped model."""

import csv
import json
import signal
import subprocess
import sys

import cv2
import numpy as np
import pytest

from cac_edge import Counter, InputError, Line, Tally
from cac_edge.cli.options import parse_line, parse_zone
from cac_edge.demo import Belt
from cac_edge.media.images import read_image
from cac_edge.media.sources import open_source
from cac_edge.outputs.drawing import REGION
from cac_edge.outputs.video import VideoWriter
from tests.live import Server, needs_mediamtx, readers, wait_until

BELT = Belt(480, 300, frames=60)
TOTAL = len(BELT[0].washers) + BELT.passed(0)
GATE = "--line=gate=250,300,250,0"


def write_clip(path, numbers):
    writer = VideoWriter(path, 25)
    for index, number in enumerate(numbers):
        writer.write(BELT[number].image, index / 25)
    writer.close()
    return path


@pytest.fixture
def examples(tmp_path, washers, blocks):
    washers.save(tmp_path / "w.cac")
    blocks.save(tmp_path / "b.cac")
    return ["--exemplars=w.cac", "--exemplars=b.cac"]


def test_every_output_has_the_totals(run, examples, tmp_path):
    write_clip(tmp_path / "belt.mp4", range(60))
    outputs = [
        "--jsonl=r.jsonl",
        "--csv=r.csv",
        "--save=r.mp4",
        "--zone=pen=0,0,200,0,200,300,0,300",
    ]
    status, out, _ = run("count", "belt.mp4", *examples, GATE, *outputs)
    record = json.loads((tmp_path / "r.jsonl").read_text().splitlines()[-1])
    *_, row = csv.DictReader((tmp_path / "r.csv").open())
    washers = record["targets"]["washers"]
    assert washers["total"] == int(row["total:washers"]) == pytest.approx(TOTAL, abs=1)
    assert washers["lines"]["gate"] == {"forward": BELT.passed(250), "backward": 0}
    assert washers["zones"]["pen"] == pytest.approx((BELT[59].washers[:, 0] < 200).sum(), abs=1)
    assert record["total"] == int(row["total"]) > washers["total"]
    assert record["lines"]["gate"]["forward"] == int(row["forward:gate"])
    assert record["zones"]["pen"] == int(row["zone:pen"])
    assert record["count"] == len(record["points"]) == len({*record["ids"]})
    assert (status, f"gate {row['forward:gate']} forward, 0 backward" in out) == (0, True)
    drawn = next(open_source(tmp_path / "r.mp4").frames).image
    assert np.median(drawn[200:, 250], axis=0) == pytest.approx(REGION, abs=50)


def test_a_folder_of_frames_is_one_video(run, examples, tmp_path):
    (tmp_path / "frames").mkdir()
    for index in range(0, 60, 2):
        cv2.imwrite(str(tmp_path / f"frames/{index}.jpg"), BELT[index].image)
    _, out, _ = run("count", "frames", examples[0], GATE, "--fps=12.5", "--jsonl=-")
    last = json.loads(out.splitlines()[-1])
    assert (last["index"], last["time"]) == (29, 29 / 12.5)
    assert last["lines"]["gate"]["forward"] == pytest.approx(BELT.passed(250), abs=1)


def test_a_survey_joins_clips_that_overlap(run, washers, tmp_path):
    clips = (
        write_clip(tmp_path / "a.mp4", range(35)),
        write_clip(tmp_path / "b.mp4", range(59, 15, -1)),
    )
    boxes = [f"--box={','.join(map(str, box))}" for box in BELT.examples()]
    for _ in range(2):
        status, out, _ = run("count", *clips, *boxes, "--name", "=1+1", "--survey=out/field.png")
    rows = list(csv.DictReader((tmp_path / "out/field.csv").open()))
    assert (status, len(rows)) == (0, pytest.approx(TOTAL, abs=1))
    assert out.endswith(f"{len(rows)} in the survey so far\n")
    mosaic = read_image(tmp_path / "out/field.png")
    marks = [mosaic[int(float(row["y"])), int(float(row["x"]))].tolist() for row in rows]
    assert (marks.count([80, 60, 255]) >= len(rows) - 1, rows[0]["target"]) == (True, "'=1+1")


def test_a_model_without_points_has_no_totals(belt):
    gcnet, frames = Counter("gcnet", "onnxruntime"), [belt[0].image]
    tick = next(gcnet.stream(frames))
    assert tick.count == tick.result.count
    for ask in (
        lambda: tick.total,
        lambda: gcnet.stream(frames, lines=[Line("a", (0, 0), (9, 9))]),
        lambda: Tally().update(tick.frame, tick.result, 0),
    ):
        with pytest.raises(InputError, match="finds points"):
            ask()


def test_lines_and_zones_as_people_type_them():
    assert parse_line(" a=b = (1, 2), (3, 4)") == Line("a=b", (1, 2), (3, 4))
    assert parse_zone("[(1, 2); (30, 4); (5, 60)]").points == ((1, 2), (30, 4), (5, 60))


@needs_mediamtx
def test_totals_outlast_a_killed_server_and_a_new_resolution(counter, washers, tmp_path):
    def settled():
        return [next(stream) for _ in range(12)][-1]

    with Server(tmp_path, [BELT[0].image], fps=10) as server:
        with counter.stream(server.url, washers) as stream:
            before = settled()
            server.kill()
            wait_until(lambda: not stream.connected)
            server.restart()
            server.change_resolution(720, 450)
            after = settled()
        wait_until(lambda: not readers())
    assert after.total == before.total == pytest.approx(len(BELT[0].washers), abs=1)
    assert (after.frame.shape[1], len({*after.ids} - {*before.ids})) == (720, 0)
    assert (after.age > 0, after.time > before.time, len(stream.problems) > 0) == (True,) * 3


@needs_mediamtx
def test_sigterm_ends_a_live_count_with_readable_outputs_and_no_password(examples, tmp_path):
    with Server(tmp_path, [BELT[0].image], fps=10, password="hunter2") as server:
        command = [sys.executable, "-m", "cac_edge", "count", server.url, examples[0]]
        command += ["--jsonl=r.jsonl", "--csv=r.csv", "--save=saved", "--survey=s.jpg"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(command, cwd=tmp_path, text=True, **pipes) as process:
            try:
                rows = tmp_path / "r.csv"
                wait_until(lambda: rows.exists() and rows.read_text().count("\n") > 4, 60)
            finally:
                process.send_signal(signal.SIGTERM)
            printed, _ = process.communicate()
    (video,) = (tmp_path / "saved").iterdir()
    records = (tmp_path / "r.jsonl").read_text()
    assert "hunter2" not in printed + records + rows.read_text() + video.name
    assert ("in the survey so far" in printed, "age" in json.loads(records.split("\n")[0])) == (
        1,
        1,
    )
    assert len(list(open_source(video).frames)) > 3
    assert read_image(tmp_path / "s.jpg").any()
