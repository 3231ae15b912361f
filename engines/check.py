"""Checks every backend that this machine can run, and writes a report.

Each backend must give the CPU's maps and objects, also when shapes and targets alternate and
from another thread. Exits with 1 if one does not, or if no GPU backend ran.
"""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from cac_edge import Counter, Error, Exemplars, machine
from cac_edge.demo import Belt
from cac_edge.evaluation import count_matches, counts_agree
from cac_edge.files import replacing
from cac_edge.model_file import Model
from cac_edge.runtime import parity
from cac_edge.runtime.backend import Backend
from cac_edge.runtime.selection import CPU_BACKENDS, GPU_BACKENDS
from cac_edge.runtime.tensorrt.runner import RUNS_BEFORE_CAPTURE

Case = tuple[np.ndarray, list[Exemplars] | None]
TIMED_CASE = "1080p"


def make_cases() -> dict[str, Case]:
    belt = Belt(4400, 1080, frames=1)
    image = belt[0].image
    washers = Exemplars.cut(image, belt.examples(), "washers")
    blocks = Exemplars.cut(image, belt.examples(belt[0].blocks), "blocks")
    return {
        TIMED_CASE: (image[:, :1920].copy(), [washers]),
        "1080p, another target": (image[:, :1920].copy(), [blocks]),
        "1080p, two targets": (image[:, :1920].copy(), [washers, blocks]),
        "360p": (image[:360, :640].copy(), [washers]),
        "tiled": (image[:300], [washers]),
    }


def check(
    backend: Backend, model: str, cpu: Counter, cases: dict[str, Case], frames: int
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
                found, true = thread.submit(counter.count, *case).result(), expected[name]
                matched = count_matches(found.points, true.points, 8)
                agree = counts_agree(found.count, true.count)
                if not (agree and counts_agree(matched, len(true.points))):
                    wrong.add(name)
        times = []
        for _ in range(frames):
            started = time.perf_counter()
            counter.count(*cases[TIMED_CASE])
            times.append(1000 * (time.perf_counter() - started))
    return {
        "status": "failed" if wrong or difference > parity.TOLERANCE else "passed",
        "runs": backend.description,
        "start_seconds": round(start_seconds, 2),
        "largest_map_difference": round(difference, 5),
        "cases_unlike_the_cpu": sorted(wrong),
        "latency_ms": {f"p{p}": round(float(np.percentile(times, p)), 2) for p in (50, 95, 99)},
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
                results[name] = check(backend, model, cpu, cases, frames)
            except Exception as error:  # A driver's own error belongs in the report too.
                results[name] = {"status": status, "reason": f"{type(error).__name__}: {error}"}
            print(name, json.dumps(results[name]), flush=True)
    content = {"date": str(date.today()), "machine": machine.describe(), "backends": results}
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
