"""Single frames: steady shapes and their latency, photos of new sizes, and frames on the GPU."""

from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from importlib import import_module
from typing import Any

import cv2
import numpy as np

from cac_edge import Counter, Exemplars, Result, stages
from cac_edge.demo import WASHER_RADIUS, Belt
from cac_edge.runtime.tensorrt.runner import RUNS_BEFORE_CAPTURE
from checks.measures import Outcome, agree, milliseconds, percentiles, verdict

Case = tuple[np.ndarray, list[Exemplars] | None]
TIMED_CASE, OBJECT_PX = "1080p", 48
PHOTO_SIDES = [(400 + 37 * (7 * index % 18), 480 + 47 * index) for index in range(30)]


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


class Frames:
    """The cases, and what the CPU finds in them."""

    def __init__(self, cpu: Counter) -> None:
        self._cpu, self.cases = cpu, make_cases()
        if not cpu.finds_points:
            self.cases = {name: (frame, None) for name, (frame, _) in self.cases.items()}
        frame, targets = self.cases[TIMED_CASE]
        self._photos = [(frame[:height, :width].copy(), targets) for height, width in PHOTO_SIDES]

    @cached_property
    def _in_cases(self) -> dict[str, Result]:
        return {name: self._cpu.count(*case) for name, case in self.cases.items()}

    @cached_property
    def _in_photos(self) -> list[Result]:
        return [self._cpu.count(*photo) for photo in self._photos]

    def steady(self, counter: Counter, frames: int, on_gpu: bool) -> Outcome:
        """Shapes and targets alternate on another thread, and then one frame is timed."""
        wrong = set()
        with ThreadPoolExecutor(1) as thread:
            for _ in range(RUNS_BEFORE_CAPTURE * on_gpu + 2):  # Plain runs, then CUDA graphs.
                for name, case in self.cases.items():
                    if not agree(
                        thread.submit(counter.count, *case).result(), self._in_cases[name]
                    ):
                        wrong.add(name)
        timed = partial(counter.count, *self.cases[TIMED_CASE])
        times = [milliseconds(timed) for _ in range(frames)]
        with stages.recording() as spent:
            for _ in range(frames):
                timed()
        return verdict(not wrong) | {
            "cases_unlike_the_cpu": sorted(wrong),
            "latency_ms": percentiles(times, 50, 95, 99),
            "stage_ms": {name: round(1000 * s / frames, 3) for name, s in spent.items() if s},
        }

    def photos(self, counter: Counter) -> Outcome:
        """Each size is new at first, so a stall shows against the second time."""
        found: list[Result] = []

        def count(photo: Case) -> None:
            found.append(counter.count(*photo))

        first, again = ([milliseconds(partial(count, p)) for p in self._photos] for _ in range(2))
        wrong = {
            f"{width}x{height}"
            for (height, width), *pair in zip(
                2 * PHOTO_SIDES, found, 2 * self._in_photos, strict=True
            )
            if not agree(*pair)
        }
        return verdict(not wrong) | {
            "sizes_unlike_the_cpu": sorted(wrong),
            "new_size_ms": percentiles(first, 50, 95, 100),
            "known_size_ms": percentiles(again, 50, 95, 100),
        }

    def on_device(self, counter: Counter) -> Outcome:
        outcomes = device_frames(counter, self.cases[TIMED_CASE])
        return verdict("failed" not in outcomes.values()) | outcomes
