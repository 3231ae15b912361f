"""Drawn vehicles, people, animals and bottles: what cameras count most, and cut-outs lack.

A figure takes the kind's random numbers and the individual's, as an outline does.
"""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from cac_edge.training.shapes import random_colour

SIDE = 80
_TURN = np.exp(1j * np.linspace(0, 2 * np.pi, 28, endpoint=False))


class Pen:
    """Draws on a clear sprite. Places are x + yj, from -1 to 1."""

    def __init__(self) -> None:
        self.image = np.zeros((SIDE, SIDE, 4), np.uint8)

    def polygon(self, corners: np.ndarray, colour: np.ndarray) -> None:
        pixels = (np.column_stack([corners.real, corners.imag]) + 1) * SIDE * 8
        ink = [*(colour.clip(0, 1) * 255).tolist(), 255]
        cv2.fillPoly(self.image, [pixels.astype(np.int32)], ink, shift=4)

    def oval(self, middle: complex, half: complex, colour: np.ndarray, power: float = 2) -> None:
        """Higher powers are squarer."""
        edge = _TURN / (abs(_TURN.real) ** power + abs(_TURN.imag) ** power) ** (1 / power)
        self.polygon(middle + edge.real * half.real + 1j * edge.imag * half.imag, colour)

    def limb(self, start: complex, end: complex, radius: float, colour: np.ndarray) -> None:
        along = (end - start) / (abs(end - start) + 1e-6)
        self.polygon(np.where(_TURN.real > 0, end, start) + radius * along * _TURN, colour)


def _grey(level: float) -> np.ndarray:
    return np.full(3, level)


def _paint(own: Generator) -> np.ndarray:
    """Cars and coats are mostly white, grey or nearly black."""
    level = (own.uniform(0.8, 1), own.uniform(0.3, 0.8), own.uniform(0.05, 0.3))[own.integers(3)]
    if own.random() < 0.65:
        return level + own.normal(0, 0.025, 3)
    return own.random(3) ** 2 * own.uniform(0.3, 1) + 0.08


def _vehicle(pen: Pen, kind: Generator, own: Generator) -> None:
    paint, glass = _paint(own), own.uniform(0.05, 0.35) * np.array([1.2, 1.05, 0.9])
    lean = 1j * kind.choice([0, 0.06, 0.16]) + kind.normal(0, 0.02)  # Seen from aside.
    length = own.uniform(0.72, 0.98)
    width = kind.uniform(0.31, 0.38) * own.uniform(0.93, 1.07)
    for end in (-0.6, 0.6):
        pen.oval(end * length + 1j * width + lean * 0.6, 0.14 + 0.04j + lean / 3, _grey(0.06))
    pen.oval(lean * 0.5, length + 1j * width, paint * 0.55, 5)
    pen.oval(0, length + 0.95j * width, paint, own.uniform(3.5, 6))
    pen.oval(0.66 * length, 0.26 * length + 0.7j * width, paint * own.uniform(0.85, 1.2), 4)
    style = own.choice(4, p=[0.45, 0.37, 0.12, 0.06])  # Saloon, hatchback, van, pick-up.
    front = length * ((0.5, 0.5, 0.72, 0.55)[style] + own.normal(0, 0.04))
    back = length * ((-0.7, -0.92, -0.1, -0.15)[style] + own.normal(0, 0.03))
    pen.oval((front + back) / 2 - lean / 3, (front - back) / 2 + 0.84j * width, glass, 3.5)
    if style == 3:
        pen.oval(-0.58 * length, 0.34 * length + 0.75j * width, paint * 0.45, 10)
    start, stop = front - own.uniform(0.22, 0.36), back + (0.22, 0.13, -0.7, 0.06)[style]
    roof = paint * own.uniform(0.95, 1.15) + own.uniform(0, 0.12)
    half = (start - stop) / 2 + 1j * width * (0.85 if style == 2 else own.uniform(0.62, 0.76))
    pen.oval((start + stop) / 2 - lean * 0.7, half, roof, 7)
    if own.random() < 0.15:
        pen.oval(start - 0.17 - lean * 0.7, 0.09 + 0.4j * width, glass, 8)
    for hand in (1j, -1j):
        pen.oval(front - 0.2 + hand * width, 0.03 + 0.06j, paint * 0.8)
        pen.oval(-0.94 * length + 0.65 * hand * width, 0.03 + 0.07j, np.array([0.1, 0.1, 0.5]))


def _person(pen: Pen, kind: Generator, own: Generator) -> None:
    squat, uniform = kind.uniform(1, 1.5), kind.random() < 0.15  # Squat when seen from above.
    top, legs = _paint(kind if uniform else own), _paint(own) * own.choice([0.3, 0.5, 1])
    top = top * own.choice([0.35, 1])
    skin = np.array([0.5, 0.6, 0.8]) * own.uniform(0.35, 1.1)
    facing, stride = own.random(), own.uniform(0, 0.4) * squat  # 1 faces the camera.
    broad = (0.05 + 0.07 * facing) * squat * own.uniform(0.85, 1.2)
    stoop, hips = own.normal(0, 0.04), 1j * own.uniform(0, 0.12)
    for hand in (-1, 1):
        swing = hand * stride * (1 - 0.8 * facing)
        hip, shoulder = hips + hand * 0.6 * broad * facing, stoop - 0.55j + hand * broad * 1.4
        knee = hip + 0.42j + swing / 2 + own.normal(0, 0.03)
        foot = hip.real + swing + 1j * (0.9 - abs(own.normal(0, 0.07)))
        pen.limb(hip, knee, 0.085 * squat, legs * own.uniform(0.8, 1.1))
        pen.limb(knee, foot, 0.06 * squat, skin if own.random() < 0.08 else legs)
        pen.oval(foot + 0.03j, 0.08 + 0.04j, _grey(own.choice([0.08, 0.08, 0.8])))
        wrist = shoulder - swing * 0.6 + hand * 0.03 + 1j * own.uniform(0.3, 0.6)
        pen.limb(shoulder, wrist, 0.055 * squat, top * own.uniform(0.7, 1.1))
        pen.oval(wrist + 0.06j, 0.04 + 0.05j, skin)
    hem = own.uniform(0.36, 0.5)
    pen.oval(stoop / 2 + 1j * (hem - 0.66), broad + 0.08 * squat + 1j * hem, top, 3.5)
    if own.random() < 0.4:
        place = own.normal(0, 0.1) + 1j * own.uniform(-0.4, 0.1)
        pen.oval(place, own.uniform(0.04, 0.12) + 1j * own.uniform(0.08, 0.2), _paint(own), 4)
    head = 1.3 * stoop - 0.8j
    pen.oval(head, (0.095 + 0.125j) * squat, skin * own.uniform(0.1, 0.6))
    if own.random() < 0.65:
        pen.oval(head + own.normal(0, 0.03) + 0.05j, (0.065 + 0.08j) * squat, skin)


def _animal(pen: Pen, kind: Generator, own: Generator) -> None:
    """Livestock, from above."""
    coats = [_grey(kind.uniform(0.75, 1)), _grey(0.1), np.array([0.2, 0.35, 0.55])]
    usual, mixed, girth = kind.integers(3), kind.choice([0, 0.1, 0.7]), kind.uniform(0.22, 0.4)
    coat = coats[own.integers(3) if own.random() < mixed else usual] * own.uniform(0.75, 1.1)
    reach = 1j * kind.choice([0, 0.25])
    for place in (-0.7, -0.55, 0.15, 0.3):
        pen.limb(place, place + own.normal(0, 0.06) + 1j * girth * 0.6 + reach, 0.05, coat * 0.5)
    head = 0.35 + 0.42 * np.exp(1j * own.normal(0, 0.5))
    pen.limb(0.25, head, girth * 0.4, coat * 0.9)
    pen.limb(head, head + (head - 0.35) * 0.25, girth * 0.38, coat * kind.choice([0.3, 0.9]))
    pen.oval(-0.2, 0.66 + 1j * girth * own.uniform(0.85, 1.15), coat, 2.7)
    for _ in range(kind.choice([0, 0, 3])):
        spot = own.uniform(-0.6, 0.2) + 1j * own.uniform(-0.1, 0.1)
        pen.oval(spot, complex(*own.uniform(0.08, 0.2, 2)), coats[own.integers(2)])


def _bird(pen: Pen, kind: Generator, own: Generator) -> None:
    plumage = random_colour(kind) * kind.choice([0.2, 1])
    tips, breadth = plumage * kind.choice([0.2, 1]), kind.uniform(0.07, 0.16)
    flap = own.uniform(-1.1, 1.1)
    for hand in (-1, 1):
        elbow = hand * 0.42 * np.exp(1j * hand * (flap + own.normal(0, 0.15)))
        tip = elbow * (1 + np.exp(1j * hand * own.normal(0.3, 0.4)))
        pen.limb(elbow, tip, breadth * 0.6, tips)
        pen.limb(0, elbow, breadth, plumage * own.uniform(0.7, 1))
    heading = np.exp(1j * own.normal(kind.uniform(0, 6.3), 0.3))
    pen.limb(-0.35 * heading, kind.uniform(0.3, 0.6) * heading, 0.05, plumage)
    pen.limb(-0.15 * heading, 0.15 * heading, 0.13, plumage)


def _bottle(pen: Pen, kind: Generator, own: Generator) -> None:
    """Jars, cans and pens too. The contents may differ where the caps are alike."""
    width, shoulder = kind.uniform(0.15, 0.55), kind.uniform(-0.7, 0.1)
    cap, body, label = (random_colour(kind) for _ in range(3))
    varied = kind.choice(4)
    cap = random_colour(own) if varied == 1 else cap
    body = random_colour(own) if varied > 1 else body
    middle, half = 0.5j * (shoulder + 0.95), width + 0.5j * (0.95 - shoulder)
    pen.oval(middle, half, body, kind.uniform(2.5, 9))
    neck = width * kind.uniform(0.35, 0.95)
    pen.oval(0.5j * (shoulder - 0.85), neck + 0.5j * (shoulder + 1.05), cap, 6)
    if kind.random() < 0.6:
        size = width * kind.uniform(0.5, 1) + 1j * half.imag * kind.uniform(0.15, 0.6)
        pen.oval(middle + own.normal(0, 0.03), size, label * own.uniform(0.8, 1.1), 8)
    pen.limb(middle - width / 2 - 0.2j, middle - width / 2 + 0.1j, 0.025, body + 0.4)


class Figure(NamedTuple):
    draw: Callable[[Pen, Generator, Generator], None]
    upright: bool
    roams: bool


FIGURES = [
    *[Figure(_vehicle, upright=False, roams=True)] * 4,
    *[Figure(_person, upright=True, roams=True)] * 2,
    Figure(_animal, upright=False, roams=False),
    Figure(_bird, upright=False, roams=True),
    *[Figure(_bottle, upright=True, roams=False)] * 2,
]


def draw_figures(rng: Generator, figure: Figure, size: int) -> list[np.ndarray]:
    """`size` individuals of one new kind, as sprites like those of `shapes`."""
    seed, sprites = rng.integers(2**32), []
    for _ in range(size):
        figure.draw(pen := Pen(), np.random.default_rng(seed), rng)
        mottle = cv2.resize(rng.normal(1, 0.1, (12, 12)).astype(np.float32), (SIDE, SIDE)) / 255
        scale = cv2.merge([mottle] * 3 + [np.full_like(mottle, 1 / 255)])
        sprites.append(np.minimum(pen.image * scale, 1))
    return sprites
