"""No command replaces a file that is not its own earlier output, unless told to."""

import shutil
from pathlib import Path

import pytest

from cac_edge.setup_file import CameraSetup, Setup
from tests.material import write_set

BOX = "--box=100,100,144,144"
BENCH = "bench --size=320x240 --object-size=24 --frames=2 --backend=onnxruntime"
OUTPUTS = [
    (f"count photo.png {BOX} --save out.jpg", "out.jpg"),
    (f"count photo.png {BOX} --save .", "photo-counted.jpg"),
    (f"count clip.mp4 {BOX} --save out.mp4", "out.mp4"),
    (f'count clip.mp4 {BOX} --line a,"b=9,9,9,99 --csv out.csv', "out.csv"),
    (f"count photo.png {BOX} --jsonl out.jsonl", "out.jsonl"),
    (f"count photo.png {BOX} --survey out.png", "out.png"),
    (f"count photo.png {BOX} --survey out.png", "out.csv"),
    (f"embed photo.png {BOX} -o out.cac", "out.cac"),
    ("eval set --json out.json", "out.json"),
    (f"{BENCH} --json out.json", "out.json"),
    (f"{BENCH} --plot out.svg", "out.svg"),
]
SLOW_OUTPUTS = [
    ("demo --output .", "belt.mp4"),
    ("demo --output .", "belt-counted.mp4"),
    ("adapt set -o out.model", "out.model"),
    ("quantise edge set -o out.model", "out.model"),
    (f"train {Path(__file__).parents[2]}/training/edge.toml --run .", "edge.model"),
    ("count photo.png --ray 127.0.0.1:1 --save out.jpg", "out.jpg"),
    ("count photo.png --ray 127.0.0.1:1 --csv out.csv", "out.csv"),
]


@pytest.fixture
def folder(tmp_path, photo, clip, belt):
    write_set(tmp_path / "set", belt)
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_refused(run, folder, command, cause="--overwrite"):
    before = contents(folder)
    status, out, errors = run(*command.split())
    assert status == 1
    assert out == ""
    assert cause in errors
    assert contents(folder) == before


@pytest.mark.parametrize(("command", "name"), OUTPUTS + SLOW_OUTPUTS)
def test_a_users_file_is_kept(run, folder, command, name):
    (folder / name).write_text("yesterday's work")
    assert_refused(run, folder, command, f"{name} exists")


@pytest.mark.parametrize(("command", "name"), OUTPUTS)
def test_overwrite_replaces_it_and_a_rerun_replaces_that(run, folder, command, name):
    (folder / name).write_text("yesterday's work")
    assert run(*command.split(), "--overwrite")[0] == 0
    first = (folder / name).stat()
    assert b"yesterday" not in (folder / name).read_bytes()
    assert run(*command.split())[0] == 0
    assert (folder / name).stat().st_mtime_ns > first.st_mtime_ns
    assert (folder / name).stat().st_size == pytest.approx(first.st_size, rel=0.2)


@pytest.mark.parametrize("name", ["photo.png", "clip.mp4"])
def test_a_glob_after_save_does_not_eat_the_first_original(run, folder, name):
    shutil.copy(folder / name, folder / f"second-{name}")
    assert_refused(run, folder, f"count {BOX} --save {name} second-{name}")


@pytest.mark.parametrize(
    "command",
    [
        *(
            f"count photo.png {option} {name}"
            for option in ("--csv", "--jsonl")
            for name in ("w.cac", "site.yaml", "m.model")
        ),
        "count photo.png --jsonl r.csv",
        "count photo.png --csv r.jsonl",
        "count photo.png --csv survey.csv",
        "count photo.png --save survey.jpg",
        "count photo.png --survey marked.jpg",
        "count photo.png --survey r.jpg",
        f"embed photo.png {BOX} -o m.model",
        "quantise edge set -o w.cac",
        "eval set --json r.jsonl",
    ],
)
def test_our_file_of_another_kind_is_kept(run, folder, washers, model, command):
    washers.save(folder / "w.cac")
    model.save(folder / "m.model")
    Setup(folder / "site.yaml", cameras=(CameraSetup("a", "clip.mp4"),)).save()
    written = "--csv=r.csv", "--jsonl=r.jsonl", "--save=marked.jpg", "--survey=survey.jpg"
    assert run("count", "photo.png", BOX, *written)[0] == 0
    assert_refused(run, folder, command)


@pytest.mark.parametrize(
    "arguments",
    [
        "marked.jpg --save marked.jpg",
        "photo.png --reference marked.jpg --save marked.jpg",
        ". --fps 5 --survey photo.png",
        "--config site.yaml --jsonl eggs.cac",
    ],
)
def test_an_input_is_kept_even_with_overwrite(run, folder, washers, arguments):
    washers.save(folder / "eggs.cac")
    cameras = "cameras: [{name: a, source: clip.mp4, targets: [eggs]}]"
    (folder / "site.yaml").write_text(f"{cameras}\ntargets: {{eggs: eggs.cac}}")
    assert run("count", "photo.png", BOX, "--save=marked.jpg")[0] == 0
    assert_refused(run, folder, f"count {arguments} {BOX} --overwrite", "also an input")


def test_a_table_to_which_a_user_added_a_column_is_theirs(run, folder):
    run("count", "photo.png", BOX, "--csv=r.csv")
    (folder / "r.csv").write_text((folder / "r.csv").read_text().replace("\n", ",notes\n"))
    assert_refused(run, folder, "count photo.png --csv r.csv")


def test_an_empty_file_and_a_device_need_no_overwrite(run, folder):
    (folder / "r.csv").touch()
    assert run("count", "photo.png", BOX, "--csv=r.csv", "--jsonl=/dev/null")[0] == 0
