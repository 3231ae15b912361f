"""Flights and belts whose objects are known exactly."""

from itertools import pairwise

import cv2
import numpy as np

from cac_edge import Result

SIZE = 20
VIEW = np.array([240, 160])
BLANK = np.full((160, 240, 3), 90, np.uint8)


def found(points, score=1.0, labels=None, names=("object",)):
    points = np.reshape(points, (-1, 2)).astype(np.float32)
    labels = np.zeros(len(points), int) if labels is None else np.asarray(labels)
    counts = dict(zip(names, np.bincount(labels, minlength=len(names)).tolist(), strict=True))
    boxes = np.hstack([points - SIZE / 2, points + SIZE / 2])
    return Result(counts, points, np.full(len(points), score, np.float32), boxes, labels)


def in_view(points):
    return ((points >= 0) & (points < VIEW)).all(axis=1)


def texture(rng, width, height):
    noise = cv2.resize(rng.normal(110, 35, (height // 6, width // 6)), (width, height))
    return cv2.cvtColor(noise.clip(0, 255).astype(np.uint8), cv2.COLOR_GRAY2BGR)


class Field:
    def __init__(self, seed=0):
        rng = np.random.default_rng(seed)
        self.image = texture(rng, 720, 480)
        places = np.mgrid[20:700:34, 20:460:34].reshape(2, -1).T
        self.points = (places + rng.uniform(-7, 7, places.shape))[rng.random(len(places)) < 0.5]
        self.seen = np.zeros(len(self.points), bool)

    def view(self, x, y, degrees=0, zoom=1, keystone=0):
        """A frame and its true objects, which are noted in `seen`."""
        turn = np.vstack([cv2.getRotationMatrix2D((0, 0), degrees, zoom), [0, 0, 1]])
        turn[:2, 2] = -turn[:2, :2] @ [x, y]
        matrix = [[1, 0, VIEW[0] / 2], [0, 1, VIEW[1] / 2], [0, 0, 1]] @ (
            [[1, 0, 0], [0, 1, 0], [0, keystone, 1]] @ turn
        )
        points = cv2.perspectiveTransform(self.points[None], matrix)[0]
        self.seen |= in_view(points)
        return cv2.warpPerspective(self.image, matrix, VIEW.tolist()), found(
            points[in_view(points)]
        )

    def fly(self, *stops, keystone=0):
        legs = pairwise(stops)
        route = [np.linspace(a, b, int(np.hypot(*np.subtract(a, b)) / 9) + 1) for a, b in legs]
        return [
            self.view(*place, 10 * np.sin(i / 17), 1 + 0.08 * np.sin(i / 23), keystone)
            for i, place in enumerate(np.vstack(route))
        ]


def play(tally, views, fps=25):
    return [tally.update(*view, time=index / fps) for index, view in enumerate(views)]
