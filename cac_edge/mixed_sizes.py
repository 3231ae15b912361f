"""Objects much larger or smaller than the others in their frame, as on a road in perspective.

One pass finds objects from about half to twice its size. Cheap trial passes, the scouts, try the
sizes beyond. A size is looked for in full only where and while it finds what the main pass misses.
"""

import math
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from cac_edge.boxes import boxes_round
from cac_edge.looking import Sighting, size_limits, window
from cac_edge.model_file import Spec
from cac_edge.peaks import Peaks, contest
from cac_edge.pixels import Pixels
from cac_edge.runtime.backend import Channel
from cac_edge.size_search import FAINT, NEAR, clarity

# Octaves.
UP, DOWN = 1.75, 1.5  # From one pass to the next coarser and finer ones,
LEAST_SPACING = 0.9  # and between any two.
FINEST = 2.5  # Below the main size. Only the examples' own size may be finer still.
OWN_REACH = 0.6  # Objects this near the main size are left to the main pass.
# Scores.
HINT = 0.05  # An object that is too small for a pass may leave this much, with a small box.
# Each size is another chance of a mistake, so its objects must look about as good as the others.
LEAST_SURE = 0.6  # A size must find one this sure,
SURE_SHARE = 0.7  # and with this share of the main pass's clarity, before its objects count.
COUNT_SHARE = 0.9  # They then need this share of that score.
MARGIN = 0.1  # By which its peak must beat those that overlap it, as its parts or its group.

CHEAP_RATIO = 2.5  # Examples this many times the main size are cheap enough for every frame.
SCOUT_FRAMES = 4  # A stream sends one scout in so many frames.
SCOUT_SHARE = 0.08  # Of the main pass's pixels, for a scout at a finer size,
SCOUT_SIZES = 6  # whose window is at least this many objects across.
HOLD_SECONDS = 5  # A size is looked for where it found something this recently,
PADDING_SIZES = 3  # and this far round,
EIGHTHS = 8  # in whole eighths of the frame, which keep a stream's passes to a few shapes.
ROVING = np.array([0.7549, 0.5698])  # Its multiples, less whole numbers, cover a square evenly.

Region = tuple[int, int, int, int]


class View(NamedTuple):
    """A pass over the region (x1, y1, x2, y2) of a frame, for objects of one size."""

    size: float
    region: Region

    @classmethod
    def whole(cls, size: float, frame: Pixels) -> "View":
        return cls(size, (0, 0, frame.shape[1], frame.shape[0]))

    def part(self, frame: Pixels) -> Pixels:
        """A whole frame is not sliced, since that would convert a lazy one."""
        left, top, right, bottom = self.region
        return frame if self == self.whole(self.size, frame) else frame[top:bottom, left:right]


class Sizes(NamedTuple):
    """What is known of a target's size, in pixels of the frame."""

    main: float  # That of most objects.
    drawn: float  # That of the examples.
    sure: bool  # Whether objects have shown clearly at the main size.

    @property
    def distant(self) -> bool:
        """Whether most objects are so small that the examples' size and larger ones are cheap."""
        return self.drawn > CHEAP_RATIO * self.main

    @property
    def in_doubt(self) -> bool:
        """Whether the examples' size may yet be right, as when only far cars are in view."""
        return not self.sure and abs(round(math.log2(self.drawn / self.main), 3)) <= NEAR


class MixedSizes:
    """One target's other sizes, over the frames of one scene that all have one shape."""

    def __init__(self, spec: Spec) -> None:
        self._spec, self._frames = spec, 0
        # For each of `_ladder`'s places: when it found something, and the box round that.
        self._finds: dict[int, deque[tuple[float, np.ndarray]]] = {}

    def views(self, frame: Pixels, sizes: Sizes) -> dict[int, View]:
        """The passes that each frame now needs beside the main one, by place in the ladder."""
        views = {}
        for place, size in self._ladder(frame, sizes).items():
            finds = self._finds.get(place)
            kept = (size == sizes.drawn and sizes.in_doubt) or (
                size >= sizes.drawn and sizes.distant
            )
            if kept or (finds and size > sizes.main):
                views[place] = View.whole(size, frame)
            elif finds:
                views[place] = View(size, _region(np.array([box for _, box in finds]), size, frame))
        return views

    def add(
        self,
        frame: Pixels,
        sizes: Sizes,
        main: Sighting,
        look: Callable[[View], Sighting],
        time: float,
    ) -> Sighting:
        """The main sighting, with the objects that show better at other sizes."""
        ladder, views, peaks = self._ladder(frame, sizes), self.views(frame, sizes), main.peaks
        sure = max(LEAST_SURE, SURE_SHARE * clarity(main))

        def contested(view: View) -> tuple[Peaks, Peaks]:
            # Over a stream, objects of the examples' own size need no more proof than the others.
            trusted = self._frames and sizes.in_doubt and view.size == sizes.drawn
            least = FAINT if trusted else COUNT_SHARE * sure
            return contest(peaks, _offered(look(view), view, frame, sizes.main, least), MARGIN)

        def joined(place: int, view: View) -> Peaks:
            kept, won = contested(view)
            self._remember(place, won.subset(won.scores >= sure), time)
            _add_heat(main, look(view), view, self._spec.map_stride)
            return Peaks.joined([kept, won])

        for place, size in ladder.items():
            if place in views:
                peaks = joined(place, views[place])
            scout = self._scout(frame, ladder, place, sizes.main, peaks)
            if scout and (contested(scout)[1].scores >= sure).any():
                peaks = joined(place, View.whole(size, frame))
        self._frames += 1
        return main._replace(peaks=peaks)

    def _ladder(self, frame: Pixels, sizes: Sizes) -> dict[int, float]:
        """The sizes that cover a quarter to four times the examples' size and the main one."""
        main, drawn, _ = sizes
        least, most = size_limits(frame, self._spec)
        least, up, down = max(least, min(main / 2**FINEST, drawn)), 2**UP, 2**-DOWN
        ladder: dict[int, float] = {}
        # What comes from the distance passes through every size, so those steps are closer.
        above = [2 * drawn, 4 * drawn] if sizes.distant else [drawn * up, main * up]
        for place, size in enumerate([drawn, *above, drawn * down, main * down]):
            gap = min(abs(math.log2(size / other)) for other in (main, *ladder.values()))
            if gap >= LEAST_SPACING and least <= size <= most:
                ladder[place] = size
        return ladder

    def _scout(
        self, frame: Pixels, ladder: dict[int, float], place: int, main: float, peaks: Peaks
    ) -> View | None:
        """This frame's trial of one size. A first frame tries every size; later they take turns."""
        size, period = ladder[place], SCOUT_FRAMES * len(ladder)
        turn, phase = divmod(self._frames, period)
        if self._frames and phase != SCOUT_FRAMES * [*ladder].index(place):
            return None
        if size > main:
            return View.whole(size, frame)
        small = peaks.sizes < main / 2**OWN_REACH
        hints = peaks.subset(small & (peaks.scores < self._spec.threshold))
        if len(hints.scores) and turn % 3 != 2:
            middle = hints.points[np.argsort(-hints.scores)[turn // 3 % len(hints.scores)]]
        elif self._frames:
            middle = turn * ROVING % 1 * frame.shape[1::-1]
        else:
            return None
        across = math.sqrt(SCOUT_SHARE * frame.shape[0] * frame.shape[1]) / main
        part, corner = window(frame, max(across, SCOUT_SIZES) * size, middle)
        left, top = map(int, corner)
        return View(size, (left, top, left + part.shape[1], top + part.shape[0]))

    def _remember(self, place: int, sure: Peaks, time: float) -> None:
        finds = self._finds.setdefault(place, deque())
        if len(sure.scores):
            boxes = boxes_round(sure.points, sure.sides)
            finds.append((time, np.append(boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0))))
        while finds and finds[0][0] < time - HOLD_SECONDS:
            finds.popleft()


def _region(boxes: np.ndarray, size: float, frame: Pixels) -> Region:
    unit = np.array(frame.shape[1::-1]) / EIGHTHS
    low = np.floor((boxes[:, :2].min(axis=0) - PADDING_SIZES * size) / unit).clip(0, EIGHTHS - 1)
    high = np.ceil((boxes[:, 2:].max(axis=0) + PADDING_SIZES * size) / unit).clip(1, EIGHTHS)
    left, top, right, bottom = map(int, np.append(np.floor(low * unit), np.ceil(high * unit)))
    return left, top, right, bottom


def _offered(sighting: Sighting, view: View, frame: Pixels, main: float, least: float) -> Peaks:
    """A view's peaks above `least`, less those that its edge cuts or that have the main size."""
    peaks, (low, high) = sighting.peaks, np.reshape(view.region, (2, 2))
    peaks = peaks._replace(points=peaks.points + low)
    low = np.where(low > 0, low + view.size, -np.inf)
    high = np.where(high < frame.shape[1::-1], high - view.size, np.inf)
    inside = ((peaks.points > low) & (peaks.points < high)).all(axis=1)
    beyond = np.log2(peaks.sizes / main) * np.sign(view.size - main) > OWN_REACH
    return peaks.subset(inside & beyond & (peaks.scores > least))


def _add_heat(main: Sighting, other: Sighting, view: View, stride: int) -> None:
    """Raise the main sighting's heat, if it has maps, to that of another view."""
    if main.maps.size:
        heat, zoom = main.maps[Channel.HEAT], main.factors / other.factors
        shift = np.array(view.region[:2]) * main.factors / stride + (zoom - 1) / 2
        move = np.column_stack([np.diag(zoom), shift])
        np.maximum(heat, cv2.warpAffine(other.maps[Channel.HEAT], move, heat.shape[::-1]), out=heat)
