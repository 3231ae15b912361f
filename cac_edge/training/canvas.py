"""Pastes objects over one another and keeps track of what stays visible."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator
from scipy import ndimage

from cac_edge.training.kinds import Kind
from cac_edge.training.lighting import Lighting

# People count an object that peeps out of a heap sooner than one that the frame cuts off.
LEAST_VISIBLE = 0.28
LEAST_IN_FRAME = 0.5
LEAST_PIXELS = 14
UNLABELLED = -1
MOST_SCALE = 4.2  # Against the kind's mean size.
GREY = 115  # What lies beyond an image.


@dataclass(frozen=True)
class Scene:
    """An image with one row per labelled object."""

    image: np.ndarray
    boxes: np.ndarray
    kinds: np.ndarray
    visible: np.ndarray  # The share of each object that can be seen.
    families: tuple[str, ...] = ()  # Of kinds 0 and 1, and then of whatever else is in view.
    scale: float = 1  # How large its objects are, against the size that examples are given.
    zoom: float = 1  # That size, against the model's.
    least_size: float = 0  # Pixels. Smaller objects may be unlabelled.


class Canvas:
    def __init__(self, background: np.ndarray, lighting: Lighting) -> None:
        """`background` is square, float32 BGR in 0-1."""
        self.image: np.ndarray = cv2.cvtColor(background, cv2.COLOR_BGR2BGRA)
        self._lighting = lighting
        self._owners = np.zeros(background.shape[:2], np.uint16)
        self._kinds: list[int] = []
        self._areas: list[float] = []
        self._photographed = 0  # The first owners are in the background, shadows and all.

    def label(self, box: np.ndarray, kind: int) -> None:
        """Record an object that the background already shows, before any is pasted."""
        left, top, right, bottom = box.round().astype(int)
        there = self._owners[max(top, 0) : max(bottom, 0), max(left, 0) : max(right, 0)]
        self._claim(kind, (right - left) * (bottom - top), there.size)
        there[:] = self._photographed = len(self._kinds)

    def paste(self, sprite: np.ndarray, centre: np.ndarray, kind: int) -> None:
        """Lay a premultiplied sprite down. A negative kind gets no label."""
        alpha = cv2.extractChannel(sprite, 3)
        there, part = self._overlap(alpha, centre)
        under = self.image[there]
        under *= cv2.merge([1 - alpha] * 4)[part]
        under += sprite[part]
        solid = alpha > 0.4
        self._claim(kind, int(np.count_nonzero(solid)), int(np.count_nonzero(solid[part])))
        self._owners[there][solid[part]] = len(self._kinds)

    def lay(self, rng: Generator, kind: Kind, places: np.ndarray, label: int) -> None:
        """Paste an individual of the kind at each place of a layout."""
        for place in places:
            scale, angle, light = place[2:].tolist()
            self.paste(kind.individual(rng, min(scale, MOST_SCALE), angle, light), place[:2], label)

    def stain(self, points: np.ndarray, radius: float, colour: np.ndarray) -> None:
        """Colour the ground round the points, as the depths of a heap do."""
        mask = np.zeros(self._owners.shape, np.uint8)
        for point in points.astype(int).tolist():
            cv2.circle(mask, point, int(radius), 220, -1)
        share = cv2.blur(mask, (5, 5)).astype(np.float32) / 255
        tint = cv2.merge([share * float(level) for level in (*colour, 1)])
        self.image = cv2.multiply(self.image, cv2.merge([1 - share] * 4)) + tint

    def scene(self) -> Scene:
        """Boxes enclose what can be seen of each object, as a person would draw them."""
        count = len(self._kinds)
        pixels = np.bincount(self._owners.ravel(), minlength=count + 1)[1:]
        visible, kinds = pixels / np.array(self._areas), np.array(self._kinds, int)
        keep = np.flatnonzero((visible >= LEAST_VISIBLE) & (pixels >= LEAST_PIXELS) & (kinds >= 0))
        spans = ndimage.find_objects(self._owners, count)
        boxes = [(x.start, y.start, x.stop, y.stop) for y, x in (spans[i] for i in keep)]
        image = cv2.cvtColor(self.image, cv2.COLOR_BGRA2BGR)
        if count > self._photographed:
            image = self._lighting.apply(image, self._owners * (self._owners > self._photographed))
        return Scene(image, np.array(boxes, np.float32).reshape(-1, 4), kinds[keep], visible[keep])

    def _claim(self, kind: int, area: float, in_frame: float) -> None:
        self._kinds.append(kind if in_frame >= LEAST_IN_FRAME * area else -1)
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
