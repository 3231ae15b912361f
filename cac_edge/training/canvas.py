"""Pastes objects over one another and keeps track of what stays visible."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator
from scipy import ndimage

LEAST_VISIBLE = 0.33
GREY = 115  # What lies beyond an image.


@dataclass(frozen=True)
class Scene:
    """An image with one row per labelled object."""

    image: np.ndarray
    boxes: np.ndarray
    kinds: np.ndarray
    visible: np.ndarray  # The share of each object that can be seen.


class Canvas:
    def __init__(self, rng: Generator, background: np.ndarray) -> None:
        """`background` is square, float32 BGR in 0-1."""
        self.image: np.ndarray = cv2.cvtColor(background, cv2.COLOR_BGR2BGRA)
        self._owners = np.zeros(background.shape[:2], np.int32)
        self._kinds: list[int] = []
        self._areas: list[float] = []
        self._shadow_offset = rng.normal(0, 2.2, 2)
        self._shadow_strength = rng.choice([0, 0.3, 0.5, 0.75])
        self._shadow_blur = int(rng.choice([2, 5, 9]))

    def label(self, box: np.ndarray, kind: int) -> None:
        """Record an object that the background already shows."""
        left, top, right, bottom = box.round().astype(int)
        self._claim(kind, (right - left) * (bottom - top))
        self._owners[max(top, 0) : max(bottom, 0), max(left, 0) : max(right, 0)] = len(self._kinds)

    def paste(self, sprite: np.ndarray, centre: np.ndarray, kind: int) -> None:
        """Lay a premultiplied sprite and its shadow down. A negative kind gets no label."""
        alpha = cv2.extractChannel(sprite, 3)
        if self._shadow_strength:
            blur, edge = self._shadow_blur, self._shadow_blur // 2
            shadow = cv2.copyMakeBorder(alpha, edge, edge, edge, edge, cv2.BORDER_CONSTANT)
            shadow = 1 - float(self._shadow_strength) * cv2.blur(shadow, (blur, blur))
            there, part = self._overlap(shadow, centre + self._shadow_offset)
            self.image[there] *= cv2.merge([shadow] * 4)[part]
        there, part = self._overlap(alpha, centre)
        self.image[there] *= cv2.merge([1 - alpha] * 4)[part]
        self.image[there] += sprite[part]
        solid = alpha > 0.4
        self._claim(kind, int(np.count_nonzero(solid)))
        self._owners[there][solid[part]] = len(self._kinds)

    def scene(self) -> Scene:
        """Boxes enclose what can be seen of each object, as a person would draw them."""
        count = len(self._kinds)
        visible = np.bincount(self._owners.ravel(), minlength=count + 1)[1:] / np.array(self._areas)
        kinds = np.array(self._kinds, int)
        keep = np.flatnonzero((visible >= LEAST_VISIBLE) & (kinds >= 0))
        spans = ndimage.find_objects(self._owners, count)
        boxes = [(x.start, y.start, x.stop, y.stop) for y, x in (spans[i] for i in keep)]
        image = cv2.cvtColor(self.image, cv2.COLOR_BGRA2BGR)
        return Scene(image, np.array(boxes, np.float32).reshape(-1, 4), kinds[keep], visible[keep])

    def _claim(self, kind: int, area: float) -> None:
        self._kinds.append(kind)
        self._areas.append(max(area, 1))

    def _overlap(self, patch: np.ndarray, centre: np.ndarray) -> tuple[tuple[slice, ...], ...]:
        """The slices of the canvas and of a patch centred on it where the two meet."""
        there, part = [], []
        for middle, length in zip(centre[::-1].tolist(), patch.shape, strict=True):
            start = round(middle - length / 2)
            first = max(start, 0)
            last = max(min(start + length, len(self.image)), first)
            there.append(slice(first, last))
            part.append(slice(first - start, last - start))
        return tuple(there), tuple(part)
