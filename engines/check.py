"""Checks the backends that this machine can run against the CPU, and writes one report.

engines/README.md explains the report. Exits with 1 if a backend fails, or if no GPU backend ran.
"""

import json
from collections.abc import Callable
from contextlib import closing
from datetime import date
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import typer
from checks.frames import OBJECT_PX, Frames
from checks.measures import Outcome, attempt, verdict
from checks.video import Video
from checks.yolo import time_yolo

from cac_edge import Counter, Error, InputError, machine
from cac_edge.bench.clips import belt_clip
from cac_edge.boxes import typed_numbers
from cac_edge.cli.options import BoxOption, ModelOption, OverwriteOption, parse_line
from cac_edge.files import replacing
from cac_edge.model_file import Model
from cac_edge.outputs.overwriting import Kind, check_destinations, starts_with
from cac_edge.runtime import parity
from cac_edge.runtime.backend import Backend
from cac_edge.runtime.selection import CPU_BACKENDS, GPU_BACKENDS
from cac_edge.runtime.tensorrt.backend import TensorRTBackend
from cac_edge.runtime.tensorrt.cache import forget_failure

BACKENDS = GPU_BACKENDS | CPU_BACKENDS
BELT_SIZE, BELT_FRAMES = (1280, 720), 90
# Format 1 had no number, and named no model.
HEAD = rb'\{\s+("format": \d+,\s+)?"date": "[\d-]+",\s+("model": ".*",\s+)?"machine": \{'
REPORT = Kind("device report", starts_with(HEAD))
Parts = dict[str, Callable[[Counter], Outcome]]


class Report:
    """It is written after each part, so that a crash leaves what was learnt before it."""

    def __init__(self, path: Path, model: str) -> None:
        self._path = path
        self.backends: dict[str, Outcome] = {}
        self.content: dict[str, Any] = {"format": 2, "date": str(date.today()), "model": model}
        self.content |= {"machine": machine.describe(), "backends": self.backends}
        self.write()

    def write(self) -> None:
        with replacing(self._path) as draft:
            draft.write_text(json.dumps(self.content, indent=1) + "\n")

    def add(self, section: Outcome, name: str, part: Callable[[], Outcome]) -> bool:
        """Run a part, and say whether it passed."""
        section[name] = attempt(part)
        print(f"  {name}: {json.dumps(section[name])}", flush=True)
        self.write()
        return section[name]["status"] == "passed"


def start(backend: Backend) -> Outcome:
    if isinstance(backend, TensorRTBackend):
        forget_failure(backend.engine_path)
    backend.prepare()
    return verdict(True)


def compare_maps(backend: Backend) -> Outcome:
    difference = parity.difference_from_cpu(backend.model, backend.run)
    allowed = max(parity.TOLERANCES[backend.precision], parity.TOLERANCE)
    return verdict(difference <= allowed) | {"largest_difference": round(difference, 5)}


def check(name: str, model: Model, parts: Parts, report: Report) -> None:
    try:
        backend = BACKENDS[name](model)
    except Exception as error:  # A driver's own error belongs in the report too.
        report.backends[name] = {"status": "unavailable", "reason": str(error)}
        print(f"{name}: unavailable: {error}", flush=True)
        return
    print(f"{name}: {backend.description}", flush=True)
    section = report.backends[name] = {"status": "unfinished", "runs": backend.description}
    with closing(backend):
        passed = report.add(section, "start", partial(start, backend))
        if passed:
            passed = report.add(section, "maps", partial(compare_maps, backend))
            counter = Counter(model, lambda _: backend)
            for title, part in parts.items():
                passed &= report.add(section, title, partial(part, counter))
    section |= verdict(passed)


def conclude(report: Report) -> str | None:
    """Finish the report, and say what is wrong."""
    ours, eager = (
        report.backends.get(name, {}).get("frames", {}).get("latency_ms")
        for name in ("tensorrt", "torch-cuda")
    )
    if ours and eager:
        report.content["times_faster_than_eager"] = round(eager["p50"] / ours["p50"], 2)
    report.write()
    statuses = {name: section["status"] for name, section in report.backends.items()}
    if failed := [name for name, status in statuses.items() if status == "failed"]:
        return f"failed: {', '.join(failed)}"
    return None if "passed" in map(statuses.get, GPU_BACKENDS) else "no GPU backend ran"


def main(
    report: Path = Path("device-report.json"),
    model: ModelOption = "edge",
    backend: Annotated[
        list[str] | None, typer.Option(help=f"Check only this; repeat it: {', '.join(BACKENDS)}.")
    ] = None,
    frames: Annotated[int, typer.Option(min=1, help="How many frames to time and stream.")] = 200,
    clip: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="A video. Default: a generated H.264 one."),
    ] = None,
    box: BoxOption = None,
    line: Annotated[
        str | None, typer.Option(metavar="X1,Y1,X2,Y2", help="Default: up the clip's middle.")
    ] = None,
    yolo: Annotated[bool, typer.Option(help="Time YOLO26n, if Ultralytics is installed.")] = True,
    overwrite: OverwriteOption = False,
) -> None:
    """Check the backends here against the CPU, time them, and write a report."""
    if unknown := {*(backend or ())} - {*BACKENDS}:
        raise InputError(f"unknown backend {min(unknown)!r}; choose from: {', '.join(BACKENDS)}")
    if bool(clip) != bool(box):
        raise InputError("give --clip and --box together: the boxes are on the clip's first frame")
    boxes, crossed = [typed_numbers(each) for each in box or ()], parse_line(line) if line else None
    check_destinations([(report, REPORT)], [Path(model), *([clip] if clip else [])], overwrite)
    loaded = Model.load(model)
    results = Report(report, loaded.spec.name)
    with Counter(loaded, "onnxruntime") as cpu, TemporaryDirectory() as folder:

        @cache
        def video() -> Video:
            path, examples = clip, boxes
            if path is None:
                length = min(frames, BELT_FRAMES)
                path, _, examples = belt_clip(
                    Path(folder, "belt.mp4"), BELT_SIZE, OBJECT_PX, length
                )
            made = Video(cpu, path, examples, crossed, frames)
            results.content["clip"] = made.description
            return made

        stills = Frames(cpu)
        for name in backend or BACKENDS:
            on_gpu = name in GPU_BACKENDS
            parts: Parts = {"frames": partial(stills.steady, frames=frames, on_gpu=on_gpu)}
            if on_gpu:
                parts["device_frames"] = stills.on_device
            if (on_gpu or backend) and cpu.finds_points:
                parts["clip"] = lambda counter: video().alone(counter)
                parts["streams"] = lambda counter: video().together(counter)
            if on_gpu or backend:  # Last, as kernels for their sizes may compile in the background.
                parts["photos"] = stills.photos
            check(name, loaded, parts, results)
        problem = conclude(results)
        # Last, as importing Ultralytics takes threads from OpenCV.
        if yolo and "runs" in results.backends.get("tensorrt", {}):
            results.add(results.content, "yolo26n", partial(time_yolo, Path(folder), frames))
    if problem:
        raise SystemExit(f"wrote {report}; {problem}")
    print(f"wrote {report}; every backend passed")


if __name__ == "__main__":
    try:
        typer.run(main)
    except Error as error:
        raise SystemExit(f"error: {error}") from None
