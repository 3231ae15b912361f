"""Where objects lie. A layout gives rows of (x, y, scale, angle), back to front.

`room` multiplies the numbers of objects, for scenes that are many objects across.
"""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from cac_edge.training.kinds import Kind

MOST_OBJECTS = 220


def sparse(rng: Generator, kind: Kind, side: int, room: float = 1) -> np.ndarray:
    return _spread_out(rng, rng.uniform(0, side, (rng.integers(2, int(9 * room)), 2)), kind, 0.9)


def scattered(rng: Generator, kind: Kind, side: int, room: float = 1) -> np.ndarray:
    points = rng.uniform(0, side, (rng.integers(10, int(90 * room)), 2))
    return _spread_out(rng, points, kind, rng.uniform(0.7, 1.2), room)


def piled(rng: Generator, kind: Kind, side: int, room: float = 1) -> np.ndarray:
    """Touching and overlapping objects in a round heap, which may cover the scene."""
    radius = side * rng.uniform(0.25, 0.8)
    attempts = int(min(rng.uniform(1.5, 5) * radius**2 * np.pi / kind.sides.prod(), 450 * room)) + 4
    offsets = radius * np.sqrt(rng.random(attempts)) * np.exp(2j * np.pi * rng.random(attempts))
    points = side * rng.uniform(0.3, 0.7, 2) + np.column_stack([offsets.real, offsets.imag])
    return _spread_out(rng, points[_near(points, side)], kind, rng.uniform(0.55, 0.9), room)


def bundled(rng: Generator, kind: Kind, side: int, room: float = 1) -> np.ndarray:
    """Small groups that lie side by side and touch, as rolled or parked things do."""
    width, height = kind.sides
    leaders = _spread_out(
        rng, rng.uniform(0, side, (rng.integers(4, int(45 * room)), 2)), kind, 1.7
    )
    rows = []
    for x, y, scale, angle in leaders:
        across = angle + (np.pi / 2 if width > height else 0)
        pitch = max(min(width, height) * rng.uniform(0.9, 1.3), 6.5)
        for place in range(rng.integers(1, 5)):
            offset = complex((place - 1) * pitch, rng.normal(0, 0.15 * max(width, height)))
            offset *= np.exp(1j * across)
            rows.append((x + offset.real, y + offset.imag, scale, angle + rng.normal(0, 0.12)))
    return np.array(rows)


def gridded(rng: Generator, kind: Kind, side: int, room: float = 1) -> np.ndarray:
    """Rows, bricks or a honeycomb, seen in perspective, with gaps."""
    kind = replace(kind, strays=0)
    pitch = kind.sides if kind.angle_spread < 1 else np.full(2, kind.sides.mean())
    gaps = [rng.uniform(0.82, 1.05, 2), rng.uniform(1, 1.3, 2), rng.uniform(1, [1.2, 2.5])]
    pitch = np.maximum(pitch * gaps[rng.choice(3, p=[0.5, 0.3, 0.2])], 7)
    columns, rows = (side * rng.choice([0.3, 0.45, 1, 1], 2) / pitch).astype(int) + 1
    y, x = np.mgrid[-rows : rows + 1, -columns : columns + 1].reshape(2, -1).astype(float)
    x += rng.choice([0, 0.5]) * (y % 2)
    points = (
        np.column_stack([x, y]) + rng.normal(0, rng.choice([0.01, 0.05, 0.1]), (len(x), 2))
    ) * pitch
    angle = kind.angle + rng.normal(0, 0.1)
    points = points @ [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
    depth = np.maximum(1 + points @ rng.normal(0, rng.choice([0.05, 0.35]) / side, 2), 0.3)
    points = points / depth[:, None] + side * rng.uniform(0.35, 0.65, 2)
    keep = _near(points, side) & (rng.random(len(x)) > rng.choice([0, 0, 0.1, 0.4]))
    return np.column_stack([points, depth**-1.3, angle + kind.turns(rng, len(x))])[keep][
        : int(MOST_OBJECTS * room)
    ]


def _near(points: np.ndarray, side: int) -> np.ndarray:
    return (np.abs(points - side / 2) < side / 2 + 12).all(axis=1)


def _spread_out(
    rng: Generator, points: np.ndarray, kind: Kind, spacing: float, room: float = 1
) -> np.ndarray:
    """Drop each point that lies within `spacing` object sizes of an earlier one."""
    least = max(spacing * np.sqrt(kind.sides.prod()), 7)
    places = points[:, 0] + 1j * points[:, 1]
    too_close = np.abs(places[:, None] - places) < least
    keep = np.ones(len(points), bool)
    for index in range(len(points)):
        if keep[index]:
            keep[index + 1 :] &= ~too_close[index, index + 1 :]
    points = points[keep][: int(MOST_OBJECTS * room)]
    return np.column_stack(
        [points, np.ones(len(points)), kind.angle + kind.turns(rng, len(points))]
    )
