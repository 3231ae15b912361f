"""What a live source left outlasts a restart, and a later count of a file."""

import csv
import json
from datetime import datetime

import pytest

from cac_edge.media.sources import first_frame
from tests.cli.test_overwriting import BOX, assert_refused
from tests.live import needs_gstreamer

pytestmark = needs_gstreamer
FILE = "videotestsrc num-buffers=4 ! video/x-raw,width=320,height=240"
LIVE = FILE.replace(" !", " is-live=true !")
RECORDS = "--csv=r.csv", "--jsonl=r.jsonl"


@pytest.fixture
def count(run, photo):
    def count(*arguments):
        status, _, errors = run("count", "--reference", photo, BOX, *arguments)
        assert status == 0, errors

    return count


def rows(path):
    lines = path.read_text().splitlines()
    return list(csv.DictReader(lines) if path.suffix == ".csv" else map(json.loads, lines))


def starts(path):
    return sum(int(row["index"]) == 0 for row in rows(path))


@pytest.mark.parametrize("torn", [b"", b'{"source": "vid', b'"videotestsrc num', b"\0" * 5000])
@pytest.mark.parametrize("name", ["r.csv", "r.jsonl"])
def test_a_restart_appends(count, tmp_path, name, torn):
    count(LIVE, *RECORDS)
    before = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(before + torn)
    count(LIVE, *RECORDS)
    clocks = [datetime.fromisoformat(row["clock"]) for row in rows(tmp_path / name)]
    assert (tmp_path / name).read_bytes().startswith(before)
    assert starts(tmp_path / name) == 2
    assert len({row["source"] for row in rows(tmp_path / name)}) == 1
    assert clocks[0] < clocks[-1]


def test_a_table_from_before_the_clock_column_is_kept_and_refused(run, tmp_path):
    table = "source,index,time,count,total,registered\r\n0,0,0.0,3,3,1\r\n"
    (tmp_path / "old.csv").write_bytes(table.encode())
    assert "cannot be appended" in run("count", LIVE, BOX, "--csv=old.csv")[2]
    assert (tmp_path / "old.csv").read_bytes() == table.encode()


def test_a_restart_appends_when_a_file_comes_before_the_camera(count, tmp_path, clip):
    for _ in range(2):
        count(clip, LIVE, *RECORDS)
    assert starts(tmp_path / "r.csv") == 4
    assert starts(tmp_path / "r.jsonl") == 4


def test_an_address_that_turns_out_to_be_a_file_replaces_its_outputs(count, tmp_path):
    for _ in range(2):
        count(FILE, *RECORDS, "--save=v.mp4")
    assert len(rows(tmp_path / "r.csv")) == 4
    assert len(rows(tmp_path / "r.jsonl")) == 4
    assert not (tmp_path / "v-2.mp4").exists()


def test_other_columns_are_refused_and_nothing_is_written(run, count, tmp_path):
    count(LIVE, *RECORDS)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, _, errors = run("count", LIVE, BOX, *RECORDS, "--save=v.mp4", "--line=gate=9,9,9,99")
    assert status == 1
    assert "forward:gate" in errors
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("option", "names"),
    [
        ("--save=v.mp4", ["v.mp4", "v-2.mp4", "v-3.mp4"]),
        ("--survey=s.png", ["s.png", "s-2.png", "s-3.png"]),
    ],
)
def test_a_restart_numbers_the_new_video_or_survey(count, tmp_path, option, names):
    count(LIVE, option)
    before = (tmp_path / names[0]).stat().st_mtime_ns
    for _ in range(2):
        count(LIVE, option)
    assert (tmp_path / names[0]).stat().st_mtime_ns == before
    for name in names:
        assert first_frame(tmp_path / name).size


@pytest.mark.parametrize("option", [*RECORDS, "--save=v.mp4", "--survey=s.png"])
def test_a_file_does_not_replace_what_a_live_source_left(run, count, tmp_path, clip, option):
    count(LIVE, option)
    assert_refused(run, tmp_path, f"count clip.mp4 {option}", "live source")


def test_overwrite_starts_afresh(count, tmp_path):
    for _ in range(2):
        count(LIVE, *RECORDS, "--save=v.mp4", "--overwrite")
    assert starts(tmp_path / "r.csv") == 1
    assert starts(tmp_path / "r.jsonl") == 1
    assert not (tmp_path / "v-2.mp4").exists()
