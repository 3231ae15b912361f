"""The parts of engines/check.py notice a wrong backend, on the stand-ins."""

import json
from importlib import import_module
from pathlib import Path

import pytest

from cac_edge import Counter, InputError, Line, OutputError


@pytest.fixture
def check(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "engines")
    return import_module("check")


@pytest.fixture
def gpu(trt):
    with Counter(backend="tensorrt") as counter:
        counter.warmup()
        yield counter


@pytest.mark.parametrize(("gain", "status"), [(1, "passed"), (0, "failed")])
def test_streams_are_compared_with_the_cpu(check, trt, gpu, counter, clip, belt, gain, status):
    video = check.Video(counter, clip, belt.examples(), Line("gate", (320, 400), (320, 0)), 2)
    trt.gain = gain
    alone, together = video.alone(gpu), video.together(gpu)
    assert alone["status"] == status
    assert together["streams_unlike_the_cpu"] == (0 if gain else 16)
    assert alone["cpu_totals"]["total"] > 10


@pytest.mark.parametrize(("gain", "wrong"), [(1, []), (0, ["300x200", "400x260"])])
def test_photos_are_compared_with_the_cpu(check, trt, gpu, counter, monkeypatch, gain, wrong):
    monkeypatch.setattr("checks.frames.PHOTO_SIDES", [(200, 300), (260, 400)])
    trt.gain = gain
    assert check.Frames(counter).photos(gpu)["sizes_unlike_the_cpu"] == wrong


def test_the_photos_differ_in_size(check):
    assert len({*import_module("checks.frames").PHOTO_SIDES}) == 30


def test_a_part_that_raises_is_reported_and_spares_the_next(check, trt, model, tmp_path):
    parts = {"first": lambda counter: 1 / 0, "second": lambda counter: {"status": "passed"}}
    report = check.Report(tmp_path / "report.json", "edge")
    check.check("tensorrt", model, parts, report)
    assert check.conclude(report) == "failed: tensorrt"
    section = json.loads((tmp_path / "report.json").read_text())["backends"]["tensorrt"]
    assert section["first"]["reason"] == "ZeroDivisionError: division by zero"
    assert section["second"]["status"] == "passed"


@pytest.mark.parametrize("options", [{"backend": ["metal"]}, {"clip": Path("clip.mp4")}])
def test_bad_options_are_refused_before_any_work(check, tmp_path, options):
    with pytest.raises(InputError):
        check.main(tmp_path / "report.json", **options)
    assert not (tmp_path / "report.json").exists()


@pytest.fixture
def write_report(check, monkeypatch):
    monkeypatch.setattr(check, "BACKENDS", {})

    def write(path, **options):
        with pytest.raises(SystemExit, match="no GPU backend ran"):
            check.main(path, **options)
        return json.loads(path.read_text())

    return write


def test_an_earlier_report_of_either_format_is_replaced(write_report, tmp_path):
    earlier = {"date": "2026-01-02", "machine": {"python": "3.10"}, "backends": {}}
    (tmp_path / "report.json").write_text(json.dumps(earlier, indent=1))
    for _ in range(2):
        assert write_report(tmp_path / "report.json")["format"] == 2


def test_another_file_is_replaced_only_with_overwrite(write_report, tmp_path):
    (tmp_path / "notes.json").write_text('{"date": "2026-01-02"}')
    with pytest.raises(OutputError, match="--overwrite"):
        write_report(tmp_path / "notes.json")
    assert (tmp_path / "notes.json").read_text() == '{"date": "2026-01-02"}'
    assert write_report(tmp_path / "notes.json", overwrite=True)["format"] == 2


def test_the_report_never_replaces_the_clip(write_report, clip):
    with pytest.raises(OutputError, match="also an input"):
        write_report(clip, clip=clip, box=["1,1,9,9"], overwrite=True)
