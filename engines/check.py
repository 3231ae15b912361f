"""Checks every backend that this machine can run, and writes a report.

Each backend must give the CPU's maps and objects, also when shapes and targets alternate, from
another thread, and for frames that PyTorch, pycuda or CuPy have on the GPU. Exits with 1 if one
does not, or if no GPU backend ran.
"""

import json
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import cv2
import numpy as np
import typer

from cac_edge import Counter, Error, Exemplars, Result, machine, stages
from cac_edge.demo import WASHER_RADIUS, Belt
from cac_edge.evaluation import count_matches, counts_agree
from cac_edge.files import replacing
from cac_edge.model_file import Model
from cac_edge.runtime import parity
from cac_edge.runtime.backend import Backend
from cac_edge.runtime.selection import CPU_BACKENDS, GPU_BACKENDS
from cac_edge.runtime.tensorrt.runner import RUNS_BEFORE_CAPTURE

Case = tuple[np.ndarray, list[Exemplars] | None]
TIMED_CASE, OBJECT_PX = "1080p", 48


def make_cases() -> dict[str, Case]:
    zoom = OBJECT_PX / (2 * WASHER_RADIUS)
    belt = Belt(6050, 990, frames=1)
    image = cv2.resize(belt[0].image, None, fx=zoom, fy=zoom)
    washers = Exemplars.cut(image, belt.examples() * zoom, "washers")
    blocks = Exemplars.cut(image, belt.examples(belt[0].blocks) * zoom, "blocks")
    return {
        TIMED_CASE: (image[:, :1920].copy(), [washers]),
        "1080p, another target": (image[:, :1920].copy(), [blocks]),
        "1080p, two targets": (image[:, :1920].copy(), [washers, blocks]),
        "360p": (image[:360, :640].copy(), [washers]),
        "tiled": (image[:300], [washers]),
    }


def from_torch(frame: np.ndarray) -> Any:
    """A view of a tensor with its channels first."""
    return (
        import_module("torch").from_numpy(frame.transpose(2, 0, 1).copy()).cuda().permute(1, 2, 0)
    )


def from_pycuda(frame: np.ndarray) -> Any:
    import_module("pycuda.autoprimaryctx")
    return import_module("pycuda.gpuarray").to_gpu(frame)


def from_cupy(frame: np.ndarray) -> Any:
    return import_module("cupy").asarray(frame)


UPLOADERS = {"torch": from_torch, "pycuda": from_pycuda, "cupy": from_cupy}


def agree(found: Result, true: Result) -> bool:
    matched = count_matches(found.points, true.points, 8)
    return counts_agree(found.count, true.count) and counts_agree(matched, len(true.points))


def device_frames(counter: Counter, case: Case) -> dict[str, str]:
    outcomes = {}
    for library, upload in UPLOADERS.items():
        try:
            frame = upload(case[0])
        except Exception as error:  # It is not installed, or was built without CUDA.
            outcomes[library] = f"unavailable: {error}"
        else:
            same = agree(counter.count(frame, case[1]), counter.count(*case))
            outcomes[library] = "passed" if same else "failed"
    return outcomes


def milliseconds(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return 1000 * (time.perf_counter() - started)


def check(
    backend: Backend, model: str, cpu: Counter, cases: dict[str, Case], frames: int, on_gpu: bool
) -> dict[str, Any]:
    started = time.perf_counter()
    backend.prepare()
    start_seconds = time.perf_counter() - started
    difference = parity.difference_from_cpu(backend.model, backend.run)

    with Counter(model, lambda _: backend) as counter, ThreadPoolExecutor(1) as thread:
        expected = {name: cpu.count(*case) for name, case in cases.items()}
        wrong = set()
        for _ in range(RUNS_BEFORE_CAPTURE + 2):  # Plain runs, then CUDA graphs.
            for name, case in cases.items():
                if not agree(thread.submit(counter.count, *case).result(), expected[name]):
                    wrong.add(name)
        timed = partial(counter.count, *cases[TIMED_CASE])
        times = [milliseconds(timed) for _ in range(frames)]
        with stages.recording() as spent:
            for _ in range(frames):
                timed()
        uploads = device_frames(counter, cases[TIMED_CASE]) if on_gpu else {}
    allowed = max(parity.TOLERANCES[backend.precision], parity.TOLERANCE)
    return {
        "status": "failed"
        if wrong or difference > allowed or "failed" in uploads.values()
        else "passed",
        "runs": backend.description,
        "start_seconds": round(start_seconds, 2),
        "largest_map_difference": round(difference, 5),
        "cases_unlike_the_cpu": sorted(wrong),
        "latency_ms": {f"p{p}": round(float(np.percentile(times, p)), 2) for p in (50, 95, 99)},
        "stage_ms": {name: round(1000 * each / frames, 3) for name, each in spent.items() if each},
        "device_frames": uploads,
    }


def main(
    report: Path = Path("device-report.json"),
    model: str = "edge",
    frames: Annotated[int, typer.Option(min=1, help="How many frames to time.")] = 200,
) -> None:
    """Check every backend here against the CPU, time it, and write a report."""
    loaded, cases = Model.load(model), make_cases()
    if not loaded.spec.finds_points:
        cases = {name: (frame, None) for name, (frame, _) in cases.items()}
    results: dict[str, dict[str, Any]] = {}
    with Counter(model, "onnxruntime") as cpu:
        for name, factory in (GPU_BACKENDS | CPU_BACKENDS).items():
            status = "unavailable"
            try:
                backend = factory(loaded)
                status = "failed"
                results[name] = check(backend, model, cpu, cases, frames, name in GPU_BACKENDS)
            except Exception as error:  # A driver's own error belongs in the report too.
                results[name] = {"status": status, "reason": f"{type(error).__name__}: {error}"}
            print(name, json.dumps(results[name]), flush=True)
    content: dict[str, object] = {
        "date": str(date.today()),
        "machine": machine.describe(),
        "backends": results,
    }
    if all(results[name]["status"] == "passed" for name in ("tensorrt", "torch-cuda")):
        ours, eager = (results[name]["latency_ms"]["p50"] for name in ("tensorrt", "torch-cuda"))
        content["times_faster_than_eager"] = round(eager / ours, 2)
    with replacing(report) as draft:
        draft.write_text(json.dumps(content, indent=1) + "\n")

    failed = [name for name, result in results.items() if result["status"] == "failed"]
    if failed:
        raise SystemExit(f"wrote {report}; failed: {', '.join(failed)}")
    if not any(results[name]["status"] == "passed" for name in GPU_BACKENDS):
        raise SystemExit(f"wrote {report}; no GPU backend can run here")
    print(f"wrote {report}; everything passed")


if __name__ == "__main__":
    try:
        typer.run(main)
    except Error as error:
        raise SystemExit(f"error: {error}") from None
