"""The per-frame path: scale, run the network, read the objects."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import get_args

import cv2
import numpy as np

from cac_edge.embedding import Target
from cac_edge.errors import InputError
from cac_edge.model_file import Method
from cac_edge.peaks import Peaks, distinct, read_peaks
from cac_edge.result import Result
from cac_edge.runtime.backend import Backend, Channel
from cac_edge.runtime.tiling import run_tiled
from cac_edge.scaling import resize


def check_threshold(threshold: float | None) -> float | None:
    if threshold is not None and not (isinstance(threshold, Real) and 0 < threshold < 1):
        raise InputError(f"threshold must be above 0 and below 1, not {threshold!r}")
    return threshold


@dataclass(frozen=True)
class Settings:
    threshold: float | None = None
    method: Method | None = None
    heatmap: bool = False

    def __post_init__(self) -> None:
        check_threshold(self.threshold)
        if self.method not in (None, *get_args(Method)):
            raise InputError(f"method must be 'peaks' or 'integral', not {self.method!r}")


def detect(
    backend: Backend,
    frame: np.ndarray,
    targets: Sequence[Target],
    settings: Settings,
    zoom: float = 1.0,
) -> Result:
    """`zoom` is how many times larger than their examples the objects are in this frame."""
    if settings.method == "integral" and len(targets) > 1:
        raise InputError("method='integral' cannot share objects out; give it one target at a time")
    spec = backend.spec
    about_points = len(targets) > 1 or settings.threshold is not None
    method = settings.method or ("peaks" if about_points else spec.method)
    size = frame.shape[1::-1]
    heatmap = np.zeros(frame.shape[:2], np.float32) if settings.heatmap else None
    found, integrals = [], []
    for target in targets:
        scaled, factors = resize(frame, spec.object_size / (target.size * zoom))
        maps = run_tiled(backend, scaled, target.slots)
        points, sides, scores = read_peaks(maps, settings.threshold or spec.threshold, spec)
        found.append(Peaks(points / factors, sides / factors, scores))
        if method == "integral":
            integrals.append(round(spec.density_gain * maps[Channel.DENSITY].sum(dtype=np.float64)))
        if heatmap is not None:
            across, down = spec.map_stride / factors
            heat = cv2.resize(maps[Channel.HEAT], None, fx=across, fy=down)[: size[1], : size[0]]
            np.maximum(heatmap, heat, out=heatmap)

    peaks = Peaks(*map(np.concatenate, zip(*found, strict=True)))
    keep = distinct(peaks, spec.merge_distance)
    labels = np.repeat(np.arange(len(found)), [len(each.scores) for each in found])[keep]
    points, halves = peaks.points[keep].clip(0, np.subtract(size, 0.5)), peaks.sides[keep] / 2
    counts = integrals or np.bincount(labels, minlength=len(targets)).tolist()
    return Result(
        counts={target.name: count for target, count in zip(targets, counts, strict=True)},
        points=points.astype(np.float32),
        scores=peaks.scores[keep],
        boxes=np.hstack([points - halves, points + halves]).clip(0, size * 2).astype(np.float32),
        labels=labels,
        heatmap=heatmap,
    )
