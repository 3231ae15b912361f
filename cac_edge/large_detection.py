"""From frames and targets to results, with a model that has keys and a verifier."""

import math
from collections.abc import Sequence
from concurrent.futures import Executor

import numpy as np

from cac_edge.boxes import centres
from cac_edge.decoding import Decoder, Settings
from cac_edge.detection import Foresight
from cac_edge.embedding import Target
from cac_edge.exemplars import fingerprint
from cac_edge.key_map import KeyMap, KeyMaps
from cac_edge.looking import Sighting
from cac_edge.peaks import Peaks, distinct
from cac_edge.pixels import Pixels
from cac_edge.result import Result
from cac_edge.runtime.slots import fill_slots
from cac_edge.scaling import resize
from cac_edge.verifying import Known, verify
from cac_edge.zoom import Moment

LEAST_HEAT = 0.12  # Fainter peaks are so rarely objects that judging them is not worth the time.
SURE = 0.85  # An object with this score may serve as an example, and says what size is right.
FOUND_EXAMPLES = 3
PLAIN, FEWEST_PLAIN = 0.92, 2  # Another size needs so many objects with this score.
FEWEST_ACROSS = 3  # How many of the largest objects that are searched for would span the frame.
SIZE_TOLERANCE = 1.35  # Sure objects within this factor of the size asked for confirm it.
SIZE_STEP = 3  # One pass finds objects within about the square root of this of its size.
MOST_SEARCH_PIXELS = 1_000_000  # Of a scaled frame that is tried on a guess.
FIRST_LOOK_FACTOR = 0.7  # The first look may have twice those pixels.
MOST_ENLARGEMENT = 1.3  # A small photo with its own examples is seen larger, which is more exact,
ENLARGED_PIXELS = 500_000  # while its scaled frame stays within this.
LEAST_SIZE = 5  # Pixels. Nothing smaller is searched for.


class LargeDetector:
    """Counts in one photo, or in the frames of one scene, where it remembers the objects' sizes."""

    def __init__(self, key_maps: KeyMaps, targets: Sequence[Target], settings: Settings) -> None:
        self._key_maps, self._targets, self._spec = key_maps, targets, key_maps.head.spec
        self._decode = Decoder(self._spec, targets, settings)
        self._sizes = [target.size for target in targets]
        self._scene: tuple[int, ...] = ()

    def foresee(self, frame: Pixels, pool: Executor) -> None:
        """One frame keeps every core busy, so none is looked at early."""

    def __call__(self, frame: Pixels, moment: Moment, early: Foresight | None = None) -> Result:
        if moment.resolution == 1 and frame.shape != self._scene:  # Another photo.
            self._sizes, self._scene = [target.size for target in self._targets], frame.shape
        origin, sightings = fingerprint(frame), []
        for index, target in enumerate(self._targets):
            if origin in target.sizes_at_home:
                sighting = self._look_at_home(frame, target, target.sizes_at_home[origin])
            else:
                sighting = self._search(frame, target, self._sizes[index] * moment.resolution)
            self._sizes[index] = sighting.size / moment.resolution
            sightings.append(sighting)
        return self._decode(frame, sightings)

    def _look_at_home(self, frame: Pixels, target: Target, size: float) -> Sighting:
        pixels = frame.shape[0] * frame.shape[1] * (self._spec.object_size / size) ** 2
        enlargement = min(max(math.sqrt(ENLARGED_PIXELS / pixels), 1), MOST_ENLARGEMENT)
        return self.look(frame, target, size / enlargement)._replace(size=size)

    def _search(self, frame: Pixels, target: Target, size: float) -> Sighting:
        """The sighting at the size that the objects have here, starting from a guess."""
        side = math.sqrt(frame.shape[0] * frame.shape[1])
        affordable = self._spec.object_size * side / math.sqrt(MOST_SEARCH_PIXELS)
        least, most = min(max(affordable, LEAST_SIZE), size), side / FEWEST_ACROSS
        # Tiny examples from elsewhere are no reason to enlarge a large photo many times over.
        size = max(size, min(FIRST_LOOK_FACTOR * affordable, self._spec.object_size))
        best = self.look(frame, target, size)
        if not (best.peaks.scores > SURE).any():
            others = (size * SIZE_STEP**steps for steps in (1, 2, -1, -2))  # The cheapest first.
            trials = (
                self.look(frame, target, each, again=False)
                for each in others
                if least <= each <= most
            )
            best = next((trial for trial in trials if _is_plain(trial.peaks)), best)
        if not _is_plain(best.peaks):
            return best
        found = max(float(np.median(best.peaks.sizes[best.peaks.scores > SURE])), least)
        return (
            best
            if 1 / SIZE_TOLERANCE < found / size < SIZE_TOLERANCE
            else self.look(frame, target, found)
        )

    def look(self, frame: Pixels, target: Target, size: float, again: bool = True) -> Sighting:
        """With `again`, the surest objects join examples from elsewhere for a second pass."""
        assert target.known is not None
        scaled, factors = resize(frame, self._spec.object_size / size)
        keys, origin = self._key_maps.of(scaled), fingerprint(frame)
        known = _read_in_place(target.known, keys, origin, factors)
        peaks, maps = self._judge(keys, known, origin)
        if again and origin not in target.sizes_at_home and (peaks.scores > SURE).any():
            sure = peaks.subset(peaks.scores > SURE)
            sure = sure.subset(distinct(sure, self._spec.merge_distance)[:FOUND_EXAMPLES])
            peaks, maps = self._judge(
                keys, known.with_examples(keys.embed(sure), sure.sides), origin
            )
        points, sides, scores = peaks
        return Sighting(size, Peaks(points / factors, sides / factors, scores), maps, factors)

    def _judge(self, keys: KeyMap, known: Known, origin: int) -> tuple[Peaks, np.ndarray]:
        maps = keys.maps(fill_slots(known.vectors[known.wanted], self._spec.slots))
        candidates = keys.peaks(maps, LEAST_HEAT)
        if not len(candidates.scores):
            return candidates, maps
        vectors = keys.describe(candidates)
        return verify(self._key_maps.head.verify, candidates, vectors, known, origin), maps


def _read_in_place(known: Known, keys: KeyMap, origin: int, factors: np.ndarray) -> Known:
    """Examples from this very frame are taken from its keys, which match better than a crop's."""
    if not (here := known.origins == origin).any():
        return known
    boxes = known.places[here] * np.tile(factors, 2)
    vectors, sides = known.vectors.copy(), known.sides.copy()
    sides[here] = boxes[:, 2:] - boxes[:, :2]
    points = centres(boxes).clip(0, [keys.width - 0.5, keys.height - 0.5])
    vectors[here] = keys.embed(Peaks(points, sides[here], np.ones(len(boxes))))
    return known._replace(vectors=vectors, sides=sides)


def _is_plain(peaks: Peaks) -> bool:
    """Whether the target is beyond doubt. Each size that is tried is another chance to err."""
    return bool(np.count_nonzero(peaks.scores > PLAIN) >= FEWEST_PLAIN)
