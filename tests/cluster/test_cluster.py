"""`count --ray` against a real cluster on loopback, compared with one process."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

from cac_edge import BackendError, Line, Zone
from cac_edge.cluster import pool
from cac_edge.cluster.job import Job
from cac_edge.cluster.recording import Outcome
from cac_edge.cluster.store import Store, stamp
from cac_edge.cluster.worker import Worker
from cac_edge.decoding import Settings
from cac_edge.ignoring import IgnoredArea
from tests import ray_head
from tests.live import free_port, wait_until

COUNT = ["count", "archive", "--exemplars=w.cac", "--exemplars=b.cac"]
REGIONS = ["--line=gate=250,400,250,0", "--zone=pen=0,0,300,0,300,300"]


@pytest.fixture(autouse=True)
def _loopback_only(monkeypatch):
    for name, value in ray_head.ENVIRONMENT.items():
        monkeypatch.setenv(name, value)


@pytest.fixture(scope="module")
def ray():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        tempfile.TemporaryDirectory() as folder,  # Short, for the paths of Ray's sockets.
        subprocess.Popen([sys.executable, ray_head.__file__, folder], **pipes) as head,
    ):
        address = head.stdout.readline().strip()
        assert address.startswith("127.0.0.1:")
        yield f"--ray={address}"


@pytest.fixture
def archive(tmp_path, belt, clip, washers, blocks):
    folder = tmp_path / "archive"
    folder.mkdir()
    shutil.copy(clip, folder / "1 clip.mp4")
    for index in (2, 3, 10):
        cv2.imwrite(str(folder / f"{index} é.png"), belt[index // 2].image)
    washers.save(tmp_path / "w.cac")
    blocks.save(tmp_path / "b.cac")
    return folder


@pytest.fixture
def job(model, washers):
    return Job(model, "auto", [washers], Settings(), 25, [], [])


@pytest.fixture
def counted(monkeypatch):
    """The names of the files that were handed to workers."""
    names, count = [], pool.Pool._count
    monkeypatch.setattr(pool.Pool, "_count", lambda *a: (names.append(a[2].name), count(*a)))
    return names


def outputs(run, folder, *options):
    """The status, summaries, complaints and written files of a run."""
    written = [f"--jsonl={folder}/r.jsonl", f"--csv={folder}/r.csv", f"--save={folder}"]
    status, out, errors = run(*COUNT, *REGIONS, *written, *options)
    complaints = [line for line in errors.splitlines() if line.startswith(("error", "warning"))]
    return (
        status,
        out,
        complaints,
        {path.name: path.read_bytes() for path in Path(folder).iterdir()},
    )


def kill(worker):
    import ray

    os.kill(ray.get(worker.__ray_call__.remote(lambda _: os.getpid())), signal.SIGKILL)


def test_outputs_equal_one_process_and_a_rerun_counts_only_the_rest(run, ray, archive, counted):
    (archive / "4 bad.jpg").write_text("not a picture")
    expected = outputs(run, "here")
    assert (expected[0], len(expected[2]), len(expected[3])) == (1, 2, 6)
    assert outputs(run, "there", ray) == expected
    assert len(counted) == 5

    counted.clear()
    shutil.copy(archive / "2 é.png", archive / "4 bad.jpg")
    shutil.copy(archive / "2 é.png", archive / "3 é.png")
    Path("there/10 é-counted.jpg").unlink()
    expected = outputs(run, "here")
    assert outputs(run, "there", ray, "--workers=1") == expected
    assert (expected[0], counted) == (0, ["3 é.png", "4 bad.jpg", "10 é.png"])

    assert outputs(run, "there", f"--ray=127.0.0.1:{free_port()}") == expected


def test_clicks_negatives_ignored_areas_and_warnings_equal_one_process(run, ray, archive, belt):
    x, y = belt[0].washers[5]
    options = (
        *("--box=0,0,260,260", "--box=300,300,320,320", f"--point={x},{y}"),
        *("--not-box=400,10,440,50", "--ignore=500,0,640,0,640,400"),
    )
    expected = outputs(run, "here", *options)
    assert any("times as large" in line for line in expected[2])
    assert outputs(run, "there", ray, *options) == expected


def test_outputs_are_the_same_when_a_worker_is_killed(run, ray, archive, monkeypatch):
    chunks, killed = pool.Pool._chunks, []

    def dying_midway(self, worker, result, size):
        for chunk in chunks(self, worker, result, size):
            yield chunk
            if result == "ticks" and size > 2 * len(chunk) > 4000 and not killed:
                killed.append(kill(worker))

    monkeypatch.setattr(pool, "CHUNK_BYTES", 2048)
    monkeypatch.setattr(pool.Pool, "_chunks", dying_midway)
    status, out, complaints, files = outputs(run, "there", ray)
    assert (status, out, [], files) == outputs(run, "here")
    assert ["a worker died" in line for line in complaints] == [True]


def test_a_file_that_kills_every_worker_fails_alone(run, ray, archive, monkeypatch):
    count = pool.Pool._count

    def poisoned(self, worker, file):
        if file.name.startswith("2"):
            kill(worker)
        count(self, worker, file)

    monkeypatch.setattr(pool, "MOST_DEATHS", 2)
    monkeypatch.setattr(pool.Pool, "_count", poisoned)
    status, out, errors = run(*COUNT, ray)
    assert (status, len(out.splitlines())) == (1, 3)
    assert "2 é.png: 2 workers died" in errors


def test_an_interruption_keeps_what_was_finished(ray, archive, tmp_path, run, counted):
    os.mkfifo(tmp_path / "endless.mp4")  # Its worker waits for ever, ahead of the other files.
    command = [sys.executable, "-m", "cac_edge", "count", "endless.mp4", *COUNT[1:], ray]
    with subprocess.Popen(command, cwd=tmp_path) as process:
        try:
            wait_until(lambda: len([*tmp_path.glob("engines/jobs/*/*/[!.]*")]) >= 4, 120)
        finally:
            process.terminate()
    assert process.returncode == 143
    assert run(*COUNT, ray)[:2] == run(*COUNT)[:2]
    assert not counted


def test_a_setting_that_workers_refuse_is_one_error(run, ray, archive):
    status, out, errors = run(*COUNT, ray, "--backend=abacus")
    assert (status, out, errors.count("error:")) == (1, "", 1)
    assert "error: unknown backend 'abacus'" in errors


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "cannot join the Ray cluster at 127.0.0.1"),
        (["--survey=map.jpg"], "--survey joins"),
        (["--mqtt=mqtt://127.0.0.1:1"], "cannot go with --mqtt"),
        (["rtsp://me:hunter2@127.0.0.1:1/cam"], "--ray counts files"),
        *(([f"--ray={address}"], "HOST:PORT") for address in ("local", "", "head", "http://a:1")),
    ],
)
def test_what_cannot_work_is_a_clear_error(run, photo, options, message):
    Path(kept := photo.with_name("kept.csv")).write_text("earlier")
    status, _, errors = run(
        "count", photo, f"--ray=127.0.0.1:{free_port()}", "--csv", kept, "--overwrite", *options
    )
    assert (status, kept.read_text()) == (1, "earlier")
    assert message in errors
    assert "hunter2" not in errors


def test_gpus_are_used_when_the_cluster_has_them():
    assert pool.plan({"CPU": 16, "GPU": 2}, "auto") == (2, True)
    assert pool.plan({"CPU": 16, "GPU": 2}, "onnxruntime") == (16, False)
    assert pool.plan({"CPU": 16}, "auto") == (16, False)
    with pytest.raises(BackendError, match="--num-gpus"):
        pool.plan({"CPU": 16}, "tensorrt")


def test_whatever_could_change_a_count_starts_a_new_job(job, model, blocks, washers, tmp_path):
    name, weight = next(iter(model.weights.items()))
    changes = [
        {"targets": None},
        {"targets": [replace(blocks, name="washers")]},
        {"targets": [replace(washers, name="rings")]},
        {"model": replace(model, weights=model.weights | {name: weight + 1})},
        {"settings": Settings(threshold=0.9)},
        {"settings": Settings(method="integral")},
        {"settings": Settings(ignored=IgnoredArea.of([[(0, 0), (9, 9), (0, 9)]]))},
        {"targets": [washers.with_negatives(np.zeros((9, 9), np.uint8), [(1, 1, 8, 8)])]},
        {"backend": "torch"},
        {"fps": 10},
        {"lines": [Line("gate", (0, 0), (9, 9))]},
        {"zones": [Zone("pen", [(0, 0), (9, 9), (0, 9)])]},
        {"release": "99"},
    ]
    assert (
        len({job.key(), *(replace(job, **change).key() for change in changes)}) == len(changes) + 1
    )
    assert replace(job, settings=Settings(heatmap=True)).key() == job.key()


def test_a_cut_or_foreign_recording_is_not_finished(job, photo):
    store = Store(job, {})
    store.save(photo, stamp(photo), Outcome(tick_bytes=3), [b"[]\n"])
    whole = store.path(photo).read_bytes()
    assert store.finished(photo)
    for content in (whole[:-1], whole[:9], b"", b"[]\n", b"\xff"):
        store.path(photo).write_bytes(content)
        assert not store.finished(photo)


def test_a_folder_of_frames_changes_with_its_frames(archive):
    before = stamp(archive)
    shutil.copy(archive / "2 é.png", archive / "3 é.png")
    assert stamp(archive) != before


def test_a_node_with_another_release_is_refused(job):
    with pytest.raises(BackendError, match="the same release"):
        Worker().start(replace(job, release="99"), gpu=False)
