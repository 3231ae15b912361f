"""A flight's mosaic, and the place on it of every object that was counted."""

import math
from dataclasses import dataclass, field
from itertools import pairwise

import cv2
import numpy as np

from cac_edge.result import Result
from cac_edge.tracking import motion, tracks
from cac_edge.tracking.census import Census
from cac_edge.tracking.table import Table

MOST_PIXELS, MOST_SIDE = 40_000_000, 16_000
GAP = 0.05  # Between pieces, as a share of a frame's height.


@dataclass(frozen=True, eq=False)
class Survey:
    mosaic: np.ndarray = field(repr=False)
    """BGR, and black where the camera never looked."""
    objects: Result
    """Every object in the total, in pixels of the mosaic."""
    ids: np.ndarray = field(repr=False)
    pieces: int
    """Stretches that could not be joined lie one below another. Any overlap is counted twice."""
    first_frame: np.ndarray = field(repr=False)
    """The 3x3 matrix from pixels of the first frame to those of the mosaic."""


def make_survey(census: Census, names: list[str]) -> Survey:
    ground, to_sketch = census.camera.ground, census.camera.to_sketch
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * ground.size
    places, top = ground.places.copy(), 0.0
    pieces = [np.flatnonzero(ground.pieces == piece) for piece in dict.fromkeys(ground.pieces)]
    for members in pieces:
        flat = _flattened(places[members], corners)
        outline = motion.project(flat, corners).reshape(-1, 2)
        left, highest = outline.min(axis=0)
        places[members] = np.array([[1, 0, -left], [0, 1, top - highest], [0, 0, 1]]) @ flat
        top += np.ptp(outline[:, 1]) + GAP * ground.size[1]

    extent = motion.project(places, corners).reshape(-1, 2).max(axis=0)
    sharpest = min(1 / to_sketch[0, 0], 1280 / ground.size.max())
    scale = min(sharpest, math.sqrt(MOST_PIXELS / extent.prod()), MOST_SIDE / extent.max())
    places = np.diag([scale, scale, 1]) @ places
    size = np.ceil(extent * scale).astype(int)
    mosaic = np.zeros((size[1], size[0], 3), np.uint8)
    centrality = np.zeros(mosaic.shape[:2], np.uint8)
    for view, place in zip(ground.views, places, strict=True):
        assert view.photo is not None
        _paint(mosaic, centrality, view.photo, place, corners)

    stored = [(view, view.objects) for view in ground.views]
    parts = [*stored, *ground.share_out(tracks.as_last_seen(census.tracks), to_sketch)]
    place_of = dict(zip(ground.views, places, strict=True))
    rows = Table.join([part for _, part in parts])
    points = np.vstack([motion.project(place_of[view], part["position"]) for view, part in parts])
    order = np.flatnonzero(rows["counted"])[np.argsort(rows["id"][rows["counted"]])]
    rows, points = rows[order], points[order].clip(0, size - 0.5)
    halves = rows["sides"] * to_sketch[0, 0] * scale / 2
    objects = Result(
        dict(zip(names, np.bincount(rows["label"], minlength=len(names)).tolist(), strict=True)),
        points.astype(np.float32),
        rows["score"].copy(),
        np.hstack([points - halves, points + halves]).astype(np.float32),
        rows["label"].astype(int),
    )
    return Survey(mosaic, objects, rows["id"].copy(), len(pieces), places[0] @ to_sketch)


def _flattened(places: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """The views on one plane: the first's, or else the ground's, as seen by a tilted camera."""
    flat = np.linalg.inv(places[0]) @ places
    flat /= np.cbrt(np.linalg.det(flat))[:, None, None]
    rays = np.vstack([corners.T, np.ones(4)])
    # The ground's plane is the one on which views from one height have one area.
    middles = flat @ rays.mean(axis=1)
    caution = np.diag([*(0.1 * corners[2]), 0])
    wanted = np.append(np.ones(len(flat)), np.zeros(3))
    horizon = np.linalg.lstsq(np.vstack([middles, caution]), wanted, rcond=None)[0]
    for plane, most_keystone in ((flat, 1.2), (np.vstack([np.eye(3)[:2], horizon]) @ flat, 4)):
        depths = (plane @ rays)[:, 2]
        even = depths.max(axis=1) < most_keystone * depths.min(axis=1)
        if even.all() and depths.max() < 8 * depths.min():
            return np.asarray(plane)
    return _end_to_end(places, corners)


def _end_to_end(places: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """For views that reach the horizon or have drifted far: each only turned and shifted."""
    chain, middle = [np.eye(3)], corners / 2 + corners.mean(axis=0) / 2
    for earlier, later in pairwise(places):
        moved = motion.project(np.linalg.inv(earlier) @ later, middle)
        starts, ends = middle @ [1, 1j], moved @ [1, 1j]
        turn = np.exp(1j * np.angle(np.vdot(starts - starts.mean(), ends)))
        shift = ends.mean() - turn * starts.mean()
        step = [[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag], [0, 0, 1]]
        chain.append(chain[-1] @ step)
    return np.array(chain)


def _paint(
    mosaic: np.ndarray,
    centrality: np.ndarray,
    packed: np.ndarray,
    place: np.ndarray,
    corners: np.ndarray,
) -> None:
    """Each pixel comes from the view that had it nearest its middle, so nothing is ghosted."""
    photo = np.asarray(cv2.imdecode(packed, cv2.IMREAD_COLOR))
    left, top, width, height = cv2.boundingRect(motion.project(place, corners).astype(np.float32))
    left, top = max(left, 0), max(top, 0)
    part, best = (each[top : top + height, left : left + width] for each in (mosaic, centrality))
    if not part.size:
        return
    matrix = np.array([[1, 0, -left], [0, 1, -top], [0, 0, 1]]) @ place
    matrix = matrix @ np.diag([*(corners[2] / photo.shape[1::-1]), 1])
    down, across = (1 - abs(np.linspace(-1, 1, side)) for side in photo.shape[:2])
    weights = (1 + 254 * np.sqrt(down[:, None] * across)).astype(np.uint8)
    size = best.shape[::-1]
    weights = cv2.warpPerspective(weights, matrix, size, flags=cv2.INTER_NEAREST)
    warped = cv2.warpPerspective(photo, matrix, size, borderMode=cv2.BORDER_REPLICATE)
    np.copyto(part, warped, where=(weights > best)[..., None])
    np.maximum(best, weights, out=best)
