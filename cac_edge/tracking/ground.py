"""The map: views of the ground, each with the objects left on it and its place in the frame.

There is no world frame to drift or overflow. Every view is held relative to the current frame, and
is checked against it while they overlap.
"""

from dataclasses import dataclass, field

import cv2
import numpy as np

from cac_edge.pixels import Pixels
from cac_edge.scaling import resize
from cac_edge.tracking import motion, tracks
from cac_edge.tracking.table import Table

NEW_VIEW_BELOW = 0.65  # The share of the frame that the likest view covers.
LEAST_OVERLAP = 0.15
CHECK_EVERY = 3  # Frames,
RELAXED_EVERY, RIGHT_PX = 8, 0.4  # and so many after a view was found this near its place.
STALE_AFTER = 40  # Frames out of sight, after which a view's place is in doubt.
MOST_BYTES = 10 * 2**20  # Beyond this the oldest views are forgotten.
VIEW_BYTES = 2500  # What one costs beside its picture and objects.
MOST_TRIES, FIRST_TRIES = 24, 2000  # Views to search for a lost place: live, and for a survey.


@dataclass(eq=False)
class View:
    packed: np.ndarray
    objects: Table  # Rows of `tracks`, with positions in the sketch.
    returns: int = 0  # How often it has come back into sight.
    photo: np.ndarray | None = None  # A JPEG for the mosaic.
    features: motion.Features | None = field(default=None, repr=False)

    @property
    def sketch(self) -> np.ndarray:
        return np.asarray(cv2.imdecode(self.packed, cv2.IMREAD_GRAYSCALE))


class Ground:
    """Views that are known to adjoin form a piece. Losing the way starts a new one."""

    def __init__(self, size: tuple[int, int], no_objects: Table, survey: bool) -> None:
        self.size, self.no_objects, self._survey = np.array(size), no_objects, survey
        self.views: list[View] = []
        self.places = np.zeros((0, 3, 3))  # From each view to its piece's last frame.
        self.pieces = np.zeros(0, int)
        self.piece = 0
        self.near: list[int] = []
        self._checked = np.zeros(0, int)
        self._frame = self._tried = self._last_check = 0
        self._was_right = False
        self._grid = (np.indices((6, 6)).reshape(2, -1).T + 0.5) / 6 * self.size

    def move(self, step: np.ndarray) -> None:
        self._shift(self.pieces == self.piece, step)

    def skip_frame(self) -> None:
        self._frame += 1

    def lose(self) -> None:
        self.piece, self.near = self.piece + 1, []

    def observe(self, sketch: np.ndarray, frame: Pixels) -> bool:
        """Check the views in sight, and add one on new ground. Says whether pieces were joined."""
        self._frame += 1
        overlaps = self._overlaps()
        in_sight = np.flatnonzero(overlaps > LEAST_OVERLAP)
        if len(in_sight):
            index = int(in_sight[self._checked[in_sight].argmin()])
            age = self._frame - self._checked[index]
            stale, waited = age > STALE_AFTER, self._frame - self._last_check
            relaxed = self._was_right and age < STALE_AFTER / 2
            if stale or waited >= (RELAXED_EVERY if relaxed else CHECK_EVERY):
                self._last_check, self._was_right = self._frame, False
                self._check(index, sketch, overlaps[index], stale)
        if overlaps.max(initial=0) >= NEW_VIEW_BELOW:
            return False
        self._add(sketch, frame)
        joined = self._rejoin(sketch, first=not overlaps.any())
        self._overlaps()
        return joined

    def earlier_passes(self, points: np.ndarray) -> np.ndarray:
        """How often the camera has been over each point of the sketch, and left."""
        known = [index for index in self.near if self.views[index].returns]
        if not known:
            return np.zeros(len(points))
        there = motion.project(np.linalg.inv(self.places[known]), points)
        covered = (np.abs(there / self.size - 0.5) < 0.42).all(axis=2)
        returns = np.array([self.views[index].returns for index in known])
        return np.asarray((covered * returns[:, None]).max(axis=0, initial=0))

    def forget_newest(self) -> None:
        self._keep(slice(-1))

    def share_out(self, objects: Table, to_sketch: np.ndarray) -> list[tuple[View, Table]]:
        """Copies of objects in the frame, each with its nearest view and its position there."""
        if not len(objects) or not (self.near or self._survey):
            return []
        points = motion.project(to_sketch, tracks.places(objects))
        # With the way lost, a survey still owes them a mark: near where it was lost.
        among = np.array(self.near or [len(self.views) - 1])
        middles = motion.project(self.places[among], self.size[None] / 2)
        owners = among[np.linalg.norm((middles - points) / self.size, axis=2).argmin(axis=0)]
        objects = objects.copy()
        back = np.linalg.inv(self.places[owners])
        objects["position"] = motion.project(back, points[:, None])[:, 0]
        objects["to_place"] = 0
        objects["last"][not self.near] = np.inf
        return [(self.views[index], objects[owners == index]) for index in np.unique(owners)]

    def _overlaps(self) -> np.ndarray:
        """The share that each view and the frame have in common. Also notes which are near."""
        points = motion.project(self.places, self._grid)
        diagonals = points[:, [35, 5]] - points[:, [0, 30]]
        areas = np.linalg.det(diagonals) / (2 * self.size.prod() * (5 / 6) ** 2)
        usable = (self.pieces == self.piece) & (areas > 1 / 25) & (areas < 25)
        reach = np.abs(points / self.size - 0.5).max(axis=2)
        self.near = np.flatnonzero(usable & (reach.min(axis=1) < 1.1)).tolist()
        return (reach < 0.5).mean(axis=1) * areas.clip(0, 1) * usable

    def _check(self, index: int, sketch: np.ndarray, overlap: float, stale: bool) -> None:
        known, believed = self.views[index].sketch, self.places[index].copy()
        place = motion.follow(known, sketch, believed, rigid=overlap < 0.4)
        if stale and (place is None or motion.likeness(known, sketch, place) < 0.6):
            place = motion.recognise(known, sketch, *map(motion.describe, (known, sketch)))
        if place is None:  # A stale one is tried again soon, as more of it may show by then.
            self._checked[index] = self._frame - stale * (STALE_AFTER - 2 * CHECK_EVERY)
            return
        drift = np.diff(motion.project(np.array([believed, place]), self._grid), axis=0)
        self._was_right = bool(abs(drift).max() < RIGHT_PX)
        self.views[index].returns += stale
        if stale:  # Those taken at about the same time are out by about as much.
            numbers = np.arange(len(self.views))
            fresh = self._frame - self._checked <= STALE_AFTER - 2 * CHECK_EVERY
            nearer = np.abs(numbers[:, None] - numbers[fresh]).min(axis=1, initial=len(numbers))
            along = (np.abs(numbers - index) < nearer) & (self.pieces == self.piece)
            self._shift(along, place @ np.linalg.inv(believed))
        self.places[index], self._checked[index] = place, self._frame

    def _add(self, sketch: np.ndarray, frame: Pixels) -> None:
        view = View(_jpeg(sketch, 65), self.no_objects)
        if self._survey:
            scale = min(1280 / max(frame.shape), 1)
            view.photo = _jpeg(resize(frame, scale)[0], 88)
            view.features = motion.describe(sketch)
        costs = [len(each.packed) + each.objects.nbytes + VIEW_BYTES for each in self.views[::-1]]
        first = 0 if self._survey else np.count_nonzero(np.cumsum(costs) > MOST_BYTES)
        self._keep(slice(first, None))
        self.views.append(view)
        self.places = np.append(self.places, [np.eye(3)], axis=0)
        self.pieces = np.append(self.pieces, self.piece)
        self._checked = np.append(self._checked, self._frame)

    def _keep(self, part: slice) -> None:
        self.views, self.places, self.near = self.views[part], self.places[part], []
        self.pieces, self._checked = self.pieces[part], self._checked[part]

    def _rejoin(self, sketch: np.ndarray, first: bool) -> bool:
        """Look for this ground in other pieces: in their newest views, and the rest by turns."""
        others = np.flatnonzero(self.pieces != self.piece)[::-1]
        if not len(others):
            return False
        most = MOST_TRIES * 4 if self._survey else MOST_TRIES
        most = (FIRST_TRIES if self._survey else most) if first else most // 4
        newest = most // 2 if first else 0
        self._tried += most - newest
        seen = motion.describe(sketch)
        for index in [*others[:newest], *np.roll(others[newest:], -self._tried)][:most]:
            view = self.views[index]
            known = view.sketch
            place = motion.recognise(known, sketch, view.features or motion.describe(known), seen)
            if place is not None:
                piece = self.pieces == self.pieces[index]
                self._shift(piece, place @ np.linalg.inv(self.places[index]))
                self.pieces[piece], self._checked[piece] = self.piece, -STALE_AFTER
                self._checked[index] = self._frame
                return True
        return False

    def _shift(self, chosen: np.ndarray, step: np.ndarray) -> None:
        moved = step @ self.places[chosen]
        self.places[chosen] = moved / np.linalg.norm(moved, axis=(1, 2), keepdims=True)


def _jpeg(picture: np.ndarray, quality: int) -> np.ndarray:
    return np.asarray(cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, quality])[1])
