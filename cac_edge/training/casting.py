"""Inventing the kinds of object for a scene."""

from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from cac_edge.training import figures, shapes
from cac_edge.training.kinds import Kind, bend, colour_mix, make_kind, recolour
from cac_edge.training.material import Material, cached_cutout, cached_image, pick

ROAMING, PLANTED = (0.62, 0.16, 0, 0.2, 0.02), (0.12, 0.2, 0, 0, 0.68)  # Odds of the layouts.
ORIGINS = (0.36, 0.17, 0.39, 0.08)  # Shapes, figures, cut-outs, and objects out of labelled photos.


def invent_kind(rng: Generator, material: Material, size: float, individuals: int = 6) -> Kind:
    origin = rng.choice(len(ORIGINS), p=ORIGINS)
    if origin == 0:
        texture = cv2.resize(cached_image(pick(rng, material.backgrounds)), (160, 160))
        outline = pick(rng, shapes.OUTLINES)
        sprites = shapes.draw_family(rng, outline, texture.astype(np.float32) / 255, individuals)
        kind = make_kind(rng, sprites, size, outline.__name__)
        return replace(kind, layouts=PLANTED, angle_spread=3) if outline is shapes.rosette else kind
    if origin == 1:
        figure = pick(rng, figures.FIGURES)
        sprites = figures.draw_figures(rng, figure, 2 * individuals)
        kind = make_kind(rng, sprites, size, figure.draw.__name__, figure.upright)
        layouts = ROAMING if figure.roams else ()
        return replace(kind, size_spread=min(kind.size_spread, 0.15), layouts=layouts)
    if origin == 2 or not material.photos:
        files = pick(rng, material.cutouts)
        family = files[0].parent.name
        sprites = [cached_cutout(file).astype(np.float32) / 255 for file in files[:individuals]]
        if individuals > 1 and rng.random() < 0.45:
            strength = rng.uniform(0.02, 0.05)
            sprites = [bend(rng, pick(rng, sprites), strength) for _ in range(individuals)]
    else:
        family, sprites = _photographed(rng, material, 2 * individuals)
    upright = origin == 2 and rng.random() < 0.15
    return make_kind(rng, recolour(rng, sprites), size, family, upright)


def sibling(rng: Generator, kind: Kind) -> Kind | None:
    """The same things in a plainly different colour, if they all had one."""
    colours = np.array([replace(kind, sprites=[sprite]).colour for sprite in kind.sprites])
    mix = colour_mix(rng)
    other = replace(kind, sprites=[cv2.transform(sprite, mix) for sprite in kind.sprites])
    change = other.colour - kind.colour
    return other if colours.std(axis=0).max() < 0.06 and np.ptp(change) > 0.3 else None


def camouflaged(kind: Kind, model: Kind) -> Kind:
    """The kind in the other's mean colour, so that only shape and texture tell them apart."""
    gains = ((model.colour + 0.03) / (kind.colour + 0.03)).clip(0.2, 3)
    mix = np.diag(np.append(gains, np.float32(1)))
    return replace(kind, sprites=[cv2.transform(sprite, mix) for sprite in kind.sprites])


def _photographed(rng: Generator, material: Material, count: int) -> tuple[str, list[np.ndarray]]:
    """The ovals in some boxes of one photo."""
    photo = pick(rng, pick(rng, material.photos))
    image, sprites = cached_image(photo.path), []
    boxes = max(photo.boxes.values(), key=len)
    boxes = boxes.clip(0, image.shape[1::-1] * 2).round().astype(int)
    largest = np.argsort(-(boxes[:, 2:] - boxes[:, :2]).min(axis=1))[: max(len(boxes) // 2, 1)]
    for left, top, right, bottom in boxes[rng.permutation(largest)[:count]]:
        part = image[top : max(bottom, top + 1), left : max(right, left + 1)]
        factor = 44 / np.sqrt(part.shape[0] * part.shape[1])
        sprite = cv2.cvtColor(cv2.resize(part, None, fx=factor, fy=factor), cv2.COLOR_BGR2BGRA)
        down, across = (np.linspace(-1.12, 1.12, side) for side in sprite.shape[:2])
        sprite[..., 3] = 255 * (np.hypot(down[:, None], across) < 1)
        sprites.append(sprite.astype(np.float32) / 255)
    return photo.family, sprites
