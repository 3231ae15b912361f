"""Who is who: the objects in view, those left on the map, and how many there have been."""

from functools import partial

import numpy as np

from cac_edge.pixels import Pixels
from cac_edge.tracking import matching, motion, tracks
from cac_edge.tracking.camera import Camera
from cac_edge.tracking.table import Table

GAP_SECONDS = 1.5  # After a longer gap between frames, nothing is assumed to be where it was.
PASS_SECONDS = 1  # About how long a flight has a place in view.
MAP_REACH_SIZES = 0.7
DOUBLE_SECONDS = 0.15
REST_SIZES = 0.1  # Parts on a slow belt wander further, and leave by one place.
MOST_TARGETS = 256


class Census:
    """Lengths are in pixels of the first frame."""

    def __init__(self, size: np.ndarray, nothing: Table, survey: bool) -> None:
        self.size, self._survey = size, survey
        self.camera = Camera(size, nothing, survey)
        self.tracks = nothing
        self.totals = np.zeros(MOST_TARGETS, int)
        self._next_id, self._clock = 0, 0.0

    def update(self, frame: Pixels, found: Table, step: float, gap: bool) -> np.ndarray:
        """Take in one frame's objects, `step` seconds after the last, and give their identities.

        A `gap` comes before the first frame of each clip.
        """
        self._clock += step
        last_seen = self.tracks["position"][self.tracks["unseen"] == 0]
        hint = partial(matching.usual_shift, last_seen, found["position"])
        ground_step = self.camera.advance(frame, not gap and step < GAP_SECONDS, hint)
        rows, columns, guesses, carried = self._associate(found, ground_step, step)
        if ground_step is None and (gap or not self._carries_on(found, rows, columns, guesses)):
            self._put_away(~tracks.is_moving(self.tracks) | gap)
            rows, columns, guesses, carried = self._associate(found, None, step)
        joined = self.camera.observe(frame, ground_step is not None, gap)

        self._book(self.tracks, -1)
        self._move(found, rows, columns, guesses, carried, step)
        places = np.full(len(found), -1)
        places[columns] = rows
        self._admit(found, places, rows, shown=gap or ground_step is None)
        hit = np.zeros(len(self.tracks), bool)
        hit[places] = True
        self.tracks["last"][hit] = self._clock
        clearly = self._clearly(self.tracks["position"], self.tracks["sides"])
        tracks.weigh(self.tracks, hit, clearly * (hit | self.camera.registered), step)
        if joined:
            self._merge_pieces()
        self._meet_the_map(hit | joined, step)
        tracks.judge(self.tracks, gap, self.camera.registered)
        self._book(self.tracks, 1)
        return np.asarray(self.tracks["id"][places])

    def carried(self, frame: Pixels, seconds: float) -> Table | None:
        """Copies of the tracks, moved on by so long to a frame that is not searched for objects.

        None if the camera's motion is unknown.
        """
        if (ground_step := self.camera.glide(frame)) is None:
            return None
        moved = self.tracks.copy()
        own = moved["velocity"] * (seconds * tracks.is_moving(moved))[:, None]
        moved["position"] = motion.project(ground_step, moved["position"]) + own
        return moved

    def refit(self, nothing: Table, kept_lines: dict[int, int]) -> None:
        """Make room in every table for other lines and zones."""
        self.tracks = tracks.refit(self.tracks, nothing, kept_lines)
        self.camera.ground.no_objects = nothing
        for view in self.camera.ground.views:
            view.objects = tracks.refit(view.objects, nothing, kept_lines)

    def in_view(self, points: np.ndarray) -> np.ndarray:
        (x, y), (width, height) = points.T, self.size.tolist()
        return np.asarray((x >= 0) & (x < width) & (y >= 0) & (y < height))

    @property
    def leaving(self) -> np.ndarray:
        return np.asarray((self.tracks["unseen"] > 0) & ~self.in_view(self.tracks["position"]))

    def tidy(self) -> None:
        """End the frame: leave on the map what has passed out of view, and drop what is gone."""
        self._put_away(self.leaving & ~tracks.is_moving(self.tracks))
        gone = tracks.is_forgotten(self.tracks)
        if self._survey:  # They get a place on the mosaic, but nothing will be taken for them.
            self.tracks["last"][gone] = np.inf
            self._leave(tracks.as_last_seen(self.tracks[gone & self.tracks["counted"]]))
        if gone.any():
            self.tracks = self.tracks[~gone]

    def _clearly(self, points: np.ndarray, sides: np.ndarray) -> np.ndarray:
        """1 for an object wholly in view, a little for one cut by the edge, and 0 outside."""
        sides = np.minimum(sides, self.size / 2)  # Or one as long as the frame is never clear.
        room = np.minimum(*(np.minimum(points, self.size - points) / sides).T)
        return np.where(room > 0.55, 1, tracks.EDGE_WEIGHT * (room > 0))

    def _associate(
        self, found: Table, ground_step: np.ndarray | None, step: float
    ) -> tuple[np.ndarray, ...]:
        known = self.tracks
        ahead = min(step, GAP_SECONDS)
        across = known["position"] + known["drift"] * ahead
        if ground_step is None:
            carried = across - known["velocity"] * ahead
        else:
            carried = motion.project(ground_step, known["position"]).astype(np.float32)
        guesses = np.stack([(carried + known["velocity"] * ahead).T, across.T]).swapaxes(1, 2)
        guesses[1] = np.where(known["unseen"][:, None] > 0, *guesses)
        outside = ~self.in_view(guesses[0])
        return *tracks.associate(known, guesses, found, outside, ahead), guesses, carried

    def _carries_on(
        self, found: Table, rows: np.ndarray, columns: np.ndarray, guesses: np.ndarray
    ) -> bool:
        """Whether the objects say that this is no cut, though the ground cannot be followed."""
        misses = np.linalg.norm(guesses[:, rows] - found["position"][columns], axis=2).min(axis=0)
        close = np.count_nonzero(misses < 0.3 * tracks.sizes(self.tracks[rows]))
        return bool(close >= 0.6 * np.count_nonzero(self.tracks["unseen"] == 0))

    def _move(
        self,
        found: Table,
        rows: np.ndarray,
        columns: np.ndarray,
        guesses: np.ndarray,
        carried: np.ndarray,
        step: float,
    ) -> None:
        known, matched, seen = self.tracks, self.tracks[rows], found[columns]
        first, second, moved = (each.T.take(rows, axis=1).T for each in (*guesses, carried))
        misses = [tracks.lengths(each - seen["position"]) for each in (first, second)]
        guess = np.where((misses[1] < misses[0])[:, None], second, first)
        whole = self._clearly(seen["position"], matched["sides"]) == 1
        corrected = tracks.correct(matched, seen, guess, moved, whole, step)
        # A still object's velocity is only noise, which must not carry it off while it is missed.
        coasts = (tracks.is_moving(known) | ~self.in_view(guesses[0]))[:, None]
        known["position"] = np.where(coasts, guesses[0], carried)
        known["velocity"] *= coasts
        known[rows] = corrected

    def _admit(self, found: Table, places: np.ndarray, matched: np.ndarray, shown: bool) -> None:
        """Give a track to each object that has no place in the table yet."""
        new = found[places < 0]
        if not len(new):
            return
        new["id"] = self._next_id + np.arange(len(new))
        new["born"], new["shown"] = self._clock, shown
        on_sketch = motion.project(self.camera.to_sketch, new["position"])
        new["overlooked"] = PASS_SECONDS * self.camera.ground.earlier_passes(on_sketch)
        if len(matched):  # On a belt it will move as the others do.
            new["drift"] = np.median(self.tracks["drift"][matched], axis=0)
        places[places < 0] = len(self.tracks) + np.arange(len(new))
        self.tracks = Table.join([self.tracks, new])
        self._next_id += len(new)

    def _meet_the_map(self, asks: np.ndarray, step: float) -> None:
        """A track that lies on an object seen before it began is that object."""
        ground = self.camera.ground
        views = [index for index in ground.near if len(ground.views[index].objects)]
        if not views:
            return
        left, owners, points = self._gather(views)
        self._book(left, -1)
        asking = np.flatnonzero(asks & ~tracks.is_moving(self.tracks) & self._among(points))
        in_view = self.in_view(points)
        rows, columns = self._same(self.tracks[asking], left, points, in_view)
        if len(rows):
            self.tracks[asking[rows]] = tracks.merge(self.tracks[asking[rows]], left[columns])
        missed = in_view & np.isfinite(left["last"])
        look = missed * self._clearly(points, left["sides"]) * min(step, tracks.LONGEST_LOOK)
        left["watched"] += look
        left["unseen"] += look
        left["counted"] &= (look == 0) | tracks.stays_counted(left)
        keep = np.ones(len(left), bool)
        keep[columns] = False
        self._book(left[keep], 1)
        expired = left["unseen"] > tracks.FORGET_STILL_SECONDS
        left["last"][expired] = np.inf
        keep &= ~expired | (left["counted"] & self._survey)
        for index in np.unique(owners[missed | ~keep]).tolist():
            ground.views[index].objects = left[keep & (owners == index)]

    def _among(self, points: np.ndarray) -> np.ndarray:
        """Which tracks are in reach of the box round these points, which is often only an edge."""
        places, reach = tracks.places(self.tracks), MAP_REACH_SIZES * tracks.sizes(self.tracks)
        beyond = np.maximum(points.min(axis=0) - places, places - points.max(axis=0))
        return np.asarray(np.maximum(*beyond.T) < reach)

    def _merge_pieces(self) -> None:
        """Ground that was mapped twice while the way was lost has its objects twice."""
        ground = self.camera.ground
        views = np.flatnonzero(ground.pieces == ground.piece).tolist()
        left, owners, points = self._gather(views)
        placed = left.copy()
        placed["position"] = points
        later, earlier = self._same(placed, left, points, np.ones(len(left), bool))
        chained = np.isin(later, earlier)
        later, earlier = later[~chained], earlier[~chained]
        self._book(left, -1)
        left[later] = tracks.merge(left[later], left[earlier])
        kept = np.delete(np.arange(len(left)), earlier)
        left, owners = left[kept], owners[kept]
        self._book(left, 1)
        parts = np.split(np.arange(len(left)), np.searchsorted(owners, views[1:]))
        for index, rows in zip(views, parts, strict=True):
            ground.views[index].objects = left[rows]

    @staticmethod
    def _same(
        later: Table, earlier: Table, points: np.ndarray, in_view: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        reach = MAP_REACH_SIZES * tracks.sizes(later)
        rows, columns, distances = matching.near_pairs(tracks.places(later), points, reach)
        if not len(rows):
            return rows, columns
        usable = later["born"][rows] > earlier["last"][columns]
        # Or the map has it twice, and this is the entry that nothing in view answers to.
        missed = (earlier["unseen"] > DOUBLE_SECONDS) & np.isfinite(earlier["last"])
        at_rest = np.hypot(*later["wander"].T) < REST_SIZES * tracks.sizes(later)
        flown_past = np.hypot(*(earlier["drift"] - earlier["velocity"]).T) > tracks.sizes(earlier)
        doubled = missed[columns] & (at_rest[rows] | flown_past[columns])
        usable |= doubled & (distances < 0.5 * reach[rows])
        usable &= later["label"][rows] == earlier["label"][columns]
        # One that should be out of view is more likely a new object's neighbour.
        usable &= in_view[columns] | (distances < 0.4 * reach[rows])
        costs = 0.8 * (distances / reach[rows]) ** 2
        return matching.assign(rows[usable], columns[usable], costs[usable])

    def _gather(self, views: list[int]) -> tuple[Table, np.ndarray, np.ndarray]:
        """The objects left in these views, the view of each, and where each is in the frame."""
        ground = self.camera.ground
        parts = [ground.views[index].objects for index in views]
        left = Table.join(parts)
        owners = np.repeat(views, [len(part) for part in parts])
        to_frames = self.camera.from_sketch @ ground.places[views]
        points = (motion.project(m, p["position"]) for m, p in zip(to_frames, parts, strict=True))
        return left, owners, np.concatenate([*points])

    def _put_away(self, chosen: np.ndarray) -> None:
        if chosen.any():
            away, self.tracks = self.tracks[chosen], self.tracks[~chosen]
            away["unseen"] = 0
            self._leave(away)

    def _leave(self, objects: Table) -> None:
        for view, part in self.camera.ground.share_out(objects, self.camera.to_sketch):
            view.objects = Table.join([view.objects, part])

    def _book(self, objects: Table, sign: int) -> None:
        counted = objects["label"][objects["counted"]]
        self.totals += sign * np.bincount(counted, minlength=MOST_TARGETS)
