"""Where objects lie. A layout gives rows of (x, y, scale, angle, light), back to front."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator

from cac_edge.training.effects import smooth_noise
from cac_edge.training.kinds import Kind

MOST_OBJECTS = 600
LEAST_GAP = 6.5  # Pixels between centres, below which a stride-4 map cannot part two objects.


@dataclass(frozen=True)
class Stage:
    """A square scene, and how perspective changes sizes across it."""

    side: int
    lean: complex = 0  # Sizes grow by this much, this way, from the middle to an edge.

    def scales(self, points: np.ndarray) -> np.ndarray:
        return (1 + (2 * points / self.side - 1) @ [self.lean.real, self.lean.imag]).clip(0.35)

    def room(self, kind: Kind) -> float:
        """How many objects would tile it."""
        return float(self.side**2 / kind.sides.prod() * (1 + 2 * abs(self.lean) ** 2))

    def points(self, rng: Generator, count: float) -> np.ndarray:
        """At random, and denser far away."""
        points = rng.uniform(-8, self.side + 8, (3 * int(count) + 3, 2))
        odds = rng.random(len(points)) * self.scales(points) ** 2
        return points[odds <= np.sort(odds)[int(count)]]


def sparse(rng: Generator, kind: Kind, stage: Stage) -> np.ndarray:
    count = rng.uniform(1, 2 + min(stage.room(kind), 150) / 9)
    return _spread_out(rng, stage.points(rng, count), kind, stage, rng.choice([0.6, 1]))


def scattered(rng: Generator, kind: Kind, stage: Stage) -> np.ndarray:
    points = stage.points(rng, stage.room(kind) * np.exp(rng.uniform(-2.2, 1)))
    points = _patch(rng, points, stage) if rng.random() < 0.4 else points
    return _spread_out(rng, points, kind, stage, rng.uniform(0.75, 1.2))


def piled(rng: Generator, kind: Kind, stage: Stage) -> np.ndarray:
    """Touching and overlapping objects, in a herd or a heap that may cover the scene."""
    points = stage.points(rng, stage.room(kind) * rng.uniform(4, 14))
    points = _patch(rng, points, stage) if rng.random() < 0.7 else points
    # Nobody can count a deep tangle of spindly things, and a model that must learns to guess.
    solid = kind.solidity > 0.6
    if kind.upright or not solid or rng.random() < 0.55:
        return _spread_out(rng, points, kind, stage, rng.uniform(0.6 if solid else 0.75, 0.95))
    split = int(len(points) * rng.uniform(0.03, 0.4))
    lower, upper = (
        _spread_out(rng, p, kind, stage, 0.85) for p in (points[split:], points[:split])
    )
    lower[:, 4] = rng.uniform(0.55, 1)
    return np.vstack([lower, upper])


def bundled(rng: Generator, kind: Kind, stage: Stage) -> np.ndarray:
    """Small groups that lie side by side and touch, as rolled or parked things do."""
    width, height = kind.sides
    points = stage.points(rng, rng.uniform(3, 4 + stage.room(kind) / 4))
    longest, gap = rng.choice([3, 5, 9]), rng.uniform(0.95, 1.35)
    groups = []
    for leader in _spread_out(rng, points, kind, stage, 1 + longest / 5):
        places = np.arange(rng.integers(1, longest), dtype=float)
        pitch = max(min(width, height) * gap * leader[2], LEAST_GAP)
        offsets = (places - places.mean()) * pitch
        offsets = offsets + 1j * rng.normal(0, 0.12 * max(width, height), len(places))
        offsets *= np.exp(1j * (leader[3] + (np.pi / 2 if width > height else 0)))
        group = np.tile(leader, (len(places), 1))
        group[:, :2] += np.column_stack([offsets.real, offsets.imag])
        group[:, 3] += rng.normal(0, 0.12, len(places))
        groups.append(group)
    return np.vstack(groups)


def gridded(rng: Generator, kind: Kind, stage: Stage) -> np.ndarray:
    """Rows, shelves, a stack or a honeycomb, with gaps."""
    side, kind = stage.side, replace(kind, strays=0)
    pitch = kind.sides if kind.angle_spread < 1 else np.full(2, kind.sides.mean())
    gaps = [rng.uniform(0.78, 1.02, 2), rng.uniform(1, 1.3, 2), rng.uniform(0.9, [1.15, 2.2])]
    pitch = np.maximum(pitch * gaps[rng.choice(3, p=[0.5, 0.25, 0.25])], LEAST_GAP + 1)
    columns, rows = (side * rng.choice([0.2, 0.35, 0.45, 1.1, 1.1], 2) / pitch).astype(int) + 1
    y, x = np.mgrid[-rows : rows + 1, -columns : columns + 1].reshape(2, -1).astype(float)
    x += (rng.choice([0, 0.5]) * y + rng.choice([0, 0, 1]) * np.sin(99 * y)) % 1
    points = np.column_stack([x, y]) + rng.normal(0, rng.choice([0.01, 0.04, 0.09]), (len(x), 2))
    angle, (squash, shear) = kind.angle + rng.normal(0, 0.06), kind.slant
    points = points * pitch @ [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
    points = points @ [[1 / squash, shear], [0, squash]]
    depth = np.maximum(1 - points @ [stage.lean.real, stage.lean.imag] * 1.5 / side, 0.3)
    points = points / depth[:, None] + side * rng.uniform(0.35, 0.65, 2)
    keep = (np.abs(points - side / 2) < side / 2 + 12).all(axis=1) & (abs(depth - 1.25) < 0.8)
    keep &= rng.random(len(x)) > rng.choice([0, 0, 0, 0.1, 0.4])
    scales = depth**-1.3 * kind.sizes(rng, len(x)) ** 0.5
    places = np.column_stack([points, scales, angle + kind.turns(rng, len(x)), np.ones(len(x))])
    places = places[keep][:MOST_OBJECTS]
    return places if kind.upright else places[np.argsort(places[:, 2])][:: rng.choice([1, 1, -1])]


LAYOUTS: list[Callable[[Generator, Kind, Stage], np.ndarray]] = [
    sparse,
    scattered,
    piled,
    bundled,
    gridded,
]


def _patch(rng: Generator, points: np.ndarray, stage: Stage) -> np.ndarray:
    """Those in a part of the scene with a wandering edge."""
    field = smooth_noise(rng, 32, int(rng.integers(2, 6)))
    columns, rows = (points / stage.side * 32).clip(0, 31).astype(int).T
    heights = field[rows, columns]
    return points[heights >= np.quantile(heights, rng.uniform(0.2, 0.8))]


def _spread_out(
    rng: Generator, points: np.ndarray, kind: Kind, stage: Stage, spacing: float
) -> np.ndarray:
    """Drop each point that lies within `spacing` object sizes of an earlier one."""
    count = len(points)
    scales, angles = stage.scales(points) * kind.sizes(rng, count), kind.turns(rng, count)
    places = np.column_stack([points, scales, kind.angle + angles, np.ones(count)])
    # Long things that all face one way lie closer side by side than end to end.
    sides = kind.sides if kind.angle_spread < 1 else kind.sides**0.4 * kind.sides.prod() ** 0.3
    width, height = (sides * spacing * (1, 0.6 if kind.upright else 1)).tolist()
    taken = np.zeros((stage.side + 32,) * 2, np.uint8)
    kept: list[int] = []
    for index, (x, y) in enumerate((points + 16).astype(int).tolist()):
        if not taken[y, x] and len(kept) < MOST_OBJECTS:
            kept.append(index)
            _, _, scale, angle, _ = places[index].tolist()
            axes = [int(max(each * scale, LEAST_GAP) + 0.5) for each in (width, height)]
            cv2.ellipse(taken, (x, y), axes, math.degrees(angle), 0, 360, 1, -1)
    places = places[kept]
    return places[np.argsort(places[:, 1])] if kind.upright else places
