"""Procedural objects: a family of outlines, shaded as solids and decorated.

A sprite is a float32 BGRA array in 0-1, not premultiplied.
"""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

SIDE = 56
_Y, _X = (np.mgrid[:SIDE, :SIDE].astype(np.float32) + 0.5) * (2.1 / SIDE) - 1.05
_RADIUS, _ANGLE = np.hypot(_X, _Y), np.arctan2(_Y, _X)

# An outline takes the kind's random numbers and the individual's; it gives a mask and a shade.
Outline = Callable[[Generator, Generator], tuple[np.ndarray, np.ndarray | float]]


def random_colour(rng: Generator) -> np.ndarray:
    """BGR in 0-1. Real things are mostly dull, and often white or black."""
    grey = rng.uniform(*((0.1, 0.9), (0.3, 0.9), (0.8, 1), (0.05, 0.3))[rng.integers(4)])
    saturation = (0.08, 0.45, 1.0)[rng.integers(3)]
    return (grey + saturation * (rng.random(3) - grey)).astype(np.float32)


def _superellipse(x: np.ndarray, y: np.ndarray, power: float) -> np.ndarray:
    return np.abs(x) ** power + np.abs(y) ** power < 1


def _blob(kind: Generator, own: Generator) -> tuple[np.ndarray, float]:
    roughness = kind.choice([0, 0.03, 0.08])
    edge = 1 - 2 * roughness
    for waves in (2, 3, 4, 5):
        edge = edge + roughness * own.random() * np.sin(waves * _ANGLE + own.uniform(0, 6.3))
    return np.hypot(_X, _Y * kind.choice([1, 1, kind.uniform(1, 1.8)])) < edge, 1.0


def _ring(kind: Generator, own: Generator) -> tuple[np.ndarray, np.ndarray]:
    hole = kind.uniform(0.25, 0.85) > _RADIUS
    see_through = kind.random() < 0.4
    return (_RADIUS < 1) & ~(hole & see_through), np.where(hole, own.uniform(0.1, 0.5), 1)


def _slab(kind: Generator, own: Generator) -> tuple[np.ndarray, float]:
    sag = kind.choice([0, 0.15]) * own.normal() * (_X**2 - 0.4)
    return _superellipse(_X, (_Y + sag) * kind.uniform(1.05, 3.5), kind.choice([3, 5, 12])), 1.0


def _sack(kind: Generator, own: Generator) -> tuple[np.ndarray, np.ndarray]:
    """Soft and creased, with a seam, and pinched or pointed at its ends."""
    waves = cv2.resize(own.standard_normal((4, 4), np.float32), (SIDE, SIDE), None, 0, 0, 2)
    y = (_Y + kind.uniform(0.02, 0.07) * waves) * kind.uniform(1.15, 3)
    y *= 1 + kind.uniform(-0.15, 0.5) * _X**2
    creases = own.standard_normal(kind.integers(4, 14, 2), np.float32)
    shade = 1 + kind.uniform(0.03, 0.16) * cv2.resize(creases, (SIDE, SIDE), None, 0, 0, 2)
    shade *= 1 - kind.choice([0, 0.35]) * (np.abs(y - own.normal(0, 0.2)) < 0.1)
    return _superellipse(_X, y, kind.uniform(2.5, 6)), shade * (1 - kind.uniform(0, 0.35) * y)


def _polygon(kind: Generator, own: Generator) -> tuple[np.ndarray, float]:
    half = np.pi / kind.integers(3, 9)
    return _RADIUS * np.cos(_ANGLE % (2 * half) - half) < np.cos(half), 1.0


def _rod(kind: Generator, own: Generator) -> tuple[np.ndarray, float]:
    radius = kind.choice([kind.uniform(0.06, 0.2), kind.uniform(0.2, 0.45)])
    y = _Y + kind.choice([0, 0, 0.3]) * own.normal() * (_X**2 - 0.4)
    mask = np.hypot(np.maximum(np.abs(_X) - 1 + radius, 0), y) < radius
    if kind.random() < 0.4:
        length = kind.uniform(0.1, 0.4)
        mask |= _superellipse((_X - 1 + length) / length, y / (radius * kind.uniform(1.4, 2.6)), 3)
    return mask, 1.0


def rosette(kind: Generator, own: Generator) -> tuple[np.ndarray, np.ndarray]:
    """Leaves, petals or spokes round a centre."""
    shade = np.zeros((SIDE, SIDE), np.uint8)
    leaves, thickness = int(kind.integers(7, 30)), int(kind.integers(1, 4))
    for angle in (np.arange(leaves) + own.normal(0, 0.3, leaves)) * 360 / leaves:
        reach = own.uniform(0.17, 0.25) * SIDE
        centre = SIDE / 2 + reach * np.array([np.cos(np.radians(angle)), np.sin(np.radians(angle))])
        leaf = (tuple(centre), (2 * reach, 1.5 * thickness + 1), angle)
        cv2.ellipse(shade, leaf, int(own.integers(120, 255)), -1)
    filled = kind.choice([0, 0.8]) > _RADIUS  # Lower leaves, in shadow.
    shade = np.maximum(shade, filled * kind.uniform(50, 130))
    return shade > 0, shade / 220 * (1 + kind.uniform(-0.6, 0.6) * (0.5 - _RADIUS))


def _panelled(kind: Generator, own: Generator) -> tuple[np.ndarray, np.ndarray]:
    """A rounded body with dark panels: vehicles, devices and parcels."""
    y = _Y * kind.uniform(1.7, 2.7) * own.uniform(0.93, 1.07)
    shade = np.ones_like(_X)
    for place in (kind.uniform(0.2, 0.45), kind.uniform(-0.75, -0.45)):
        along = (_X - place - own.normal(0, 0.06) + 0.1 * np.sign(place) * y**2) / own.uniform(
            0.08, 0.2
        )
        shade[_superellipse(along, y / 0.82, 4)] = own.uniform(0.1, 0.4)
    shade[(np.abs(np.abs(y) - 0.8) < 0.09) & (np.abs(_X + 0.1) < 0.45)] = own.uniform(0.2, 0.8)
    return _superellipse(_X, y, kind.uniform(3.5, 7)), shade


OUTLINES: list[Outline] = [
    _blob,
    _blob,
    _blob,
    _blob,
    _ring,
    _slab,
    _slab,
    _sack,
    _sack,
    _polygon,
    _rod,
    _rod,
    _rod,
    rosette,
    rosette,
    _panelled,
]


def draw_family(
    rng: Generator, outline: Outline, texture: np.ndarray, size: int
) -> list[np.ndarray]:
    """`size` individuals of one new kind. `texture` is any BGR image in 0-1, over SIDE a side."""
    seed = rng.integers(2**32)
    return [_draw(outline, np.random.default_rng(seed), rng, texture) for _ in range(size)]


def _draw(outline: Outline, kind: Generator, own: Generator, texture: np.ndarray) -> np.ndarray:
    mask, shade = outline(kind, own)
    many_colours = kind.random() < (0.5 if outline is _panelled else 0.22)
    colour = random_colour(kind)
    colour = random_colour(own) if many_colours else colour
    surface = np.tile(colour, (SIDE, SIDE, 1))
    for _ in range(kind.choice([0, 0, 1, 2])):
        surface[_marking(kind, own)] += kind.uniform(0.3, 1) * (random_colour(kind) - colour)
    top, left = own.integers(0, np.array(texture.shape[:2]) - SIDE)
    patch = texture[top : top + SIDE, left : left + SIDE]
    surface += kind.choice([0, 0.4, 1.2]) * (patch - np.array(cv2.mean(patch)[:3], np.float32))
    if many_colours and kind.random() < 0.25:  # Covers, stamps and tiles: each its own picture.
        surface = 0.4 * surface + patch

    depth = cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L2, 3)
    bevel = max(float(depth.max()) * kind.choice([0.2, 0.5, 1]), 1)
    height = cv2.blur(np.sqrt(1 - (1 - np.minimum(depth / bevel, 1)) ** 2), (3, 3))
    slope = np.gradient(height * bevel, axis=int(kind.integers(2))) * kind.uniform(-0.35, 0.35)
    light = (1 - kind.uniform(0, 0.7) * (1 - height) + slope) * shade
    gloss = kind.choice([0, 0, 0.6]) * np.exp(-((_X + 0.25) ** 2 + (_Y + 0.2) ** 2) / 0.03)
    surface = surface * light[..., None] + gloss[..., None]
    return np.dstack([surface.clip(0, 1), mask]).astype(np.float32)


def _marking(kind: Generator, own: Generator) -> np.ndarray:
    """Where a second colour goes: one end, a band, a circle, a label, print, stripes, a spot."""
    size, shift = kind.uniform(0.15, 0.6), own.normal(0, 0.05)
    markings = (
        lambda: shift < _X,
        lambda: np.abs((_X if kind.random() < 0.5 else _Y) + shift) < size / 2,
        lambda: np.abs(_RADIUS - kind.uniform(0, 0.9)) < size / 2,
        lambda: _superellipse((_X + shift) / size, _Y * 2 / size, 6),
        lambda: (
            _superellipse((_X + shift) / 0.6, _Y * 2 / size, 6)
            & (cv2.resize(kind.random((9, 20), np.float32), (SIDE, SIDE)) > 0.5)
        ),
        lambda: np.sin(_X * 4 / size + shift * 20) > 0,
        lambda: np.hypot(_X - own.normal(0, 0.3), _Y - own.normal(0, 0.3)) < size,
    )
    return markings[kind.integers(len(markings))]()
