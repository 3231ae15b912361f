"""Unfamiliar ground with no objects on it, made from the labelled photos themselves.

A model tuned on a few photos learns that whatever stands out from their ground is an object.
"""

import cv2
import numpy as np
from numpy.random import Generator

from cac_edge.training import effects, shapes
from cac_edge.training.canvas import Canvas
from cac_edge.training.kinds import make_kind
from cac_edge.training.lighting import Lighting


def without_objects(image: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """The image with each box, and a little round it, smeared over."""
    mask = np.zeros(image.shape[:2], np.uint8)
    margins = 0.15 * np.tile(boxes[:, 2:] - boxes[:, :2], 2) * [-1, -1, 1, 1]
    for left, top, right, bottom in (boxes + margins).clip(0).round().astype(int):
        mask[top:bottom, left:right] = 1
    return cv2.copyTo(cv2.blur(image, (61, 61)), mask, image.copy())


def strange_ground(rng: Generator, ground: np.ndarray, side: int, size: float) -> np.ndarray:
    """A square of it at other scales, slants and colours, with things of about `size` on it."""
    image = _view(rng, ground, side)
    for _ in range(rng.integers(4)):
        effects.inlay(rng, image, _view(rng, ground, side))
    if rng.random() < 0.4:
        image = effects.paint_clutter(rng, image)
    canvas = Canvas(image, Lighting.draw(rng))
    outline = shapes.OUTLINES[rng.integers(len(shapes.OUTLINES))]
    sprites = shapes.draw_family(rng, outline, _view(rng, ground, 160), 2)
    kind = make_kind(rng, sprites, size * rng.uniform(0.45, 1.2))
    for centre in rng.uniform(0, side, (rng.integers(1 + int((side / size) ** 2 / 5)), 2)):
        canvas.paste(
            kind.individual(rng, kind.sizes(rng, 1)[0], rng.uniform(0, 2 * np.pi)), centre, -1
        )
    return effects.photograph(rng, canvas.scene().image, effects.camera_colours(rng))


def _view(rng: Generator, ground: np.ndarray, side: int) -> np.ndarray:
    scale, squash = np.exp(rng.uniform(-1.2, 0.6)), rng.uniform(0.5, 1)
    linear = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360), scale)[:, :2] * [[1], [squash]]
    move = np.column_stack([linear, side / 2 - linear @ rng.uniform(0, ground.shape[1::-1])])
    view = cv2.warpAffine(ground, move, (side, side), borderMode=cv2.BORDER_REFLECT)
    view = view.astype(np.float32) / 255
    mean = float(view[::8, ::8].mean())
    return ((view - mean) * float(rng.uniform(1, 2)) + mean + float(rng.uniform(-0.1, 0.2))).clip(
        0, 1
    )
