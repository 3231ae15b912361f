"""From the teacher's verdicts to the slots, threshold and size that agree with them best."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from cac_edge.boxes import boxes_round, distances_in_sides
from cac_edge.embedding import Embedder, Target
from cac_edge.exemplars import Exemplars
from cac_edge.large_detection import SIZE_TOLERANCE
from cac_edge.looking import Query
from cac_edge.peaks import Peaks, distinct
from cac_edge.rivals import look_with_rivals
from cac_edge.runtime.backend import Backend
from cac_edge.teaching.agreement import MATCH_REACH, Agreement, Verdict, match
from cac_edge.teaching.prototypes import Samples, proposals

SHIFTS = np.linspace(-1, 1.4, 25)  # Of the model's threshold, as logits.
SHIFT_COST = 3  # In errors, for a shift of 1. It keeps a few objects from moving the threshold far.
SLOTS_COST = 1  # In errors. New slots are sure to find the very objects that they were made of.
LEAST_GAIN, LEAST_GAIN_SHARE = 0.5, 0.05  # That is worth a change: in errors, and of all of them.
FEWEST_OBJECTS = 2  # That the teacher is sure of, before anything may make the model count more.
MOST_OBJECTS, MOST_MISTAKES = 16, 8  # That are embedded of a window.
KEPT_PIXELS, KEPT_WINDOWS = 600_000, 12  # Older verdicts are forgotten, as scenes change.
MOST_CORRECTIONS = 16  # The latest added objects, and negatives, that a lesson is tried on.


class Lesson(NamedTuple):
    """How the small model is to look for one target."""

    slots: np.ndarray
    threshold: float
    zoom: float = 1  # By which the size of the objects that it looks for is to grow.


class Course:
    """One target's verdicts in one stream, and the lesson that is in force."""

    def __init__(
        self, embedder: Embedder, exemplars: Exemplars, target: Target, threshold: float | None
    ) -> None:
        """A `threshold` is the user's, and stays."""
        self._embedder, self._exemplars, self._target = embedder, exemplars, target
        self._spec = embedder.spec
        self.untaught = self._lesson = Lesson(target.slots, threshold or self._spec.threshold)
        shifted = expit(logit(self._spec.threshold) + SHIFTS)
        self._thresholds = np.array([threshold]) if threshold else shifted
        self._judged: list[tuple[Verdict, Samples]] = []

    def learn(self, backend: Backend, verdict: Verdict, least_zoom: float) -> Lesson | None:
        """Take in a verdict. Gives a new lesson, if one agrees better than that in force."""
        self._judged.append((verdict, self._samples(backend, verdict)))
        pixels = np.cumsum([each.window[..., 0].size for each, _ in reversed(self._judged)])
        del self._judged[: -min(int((pixels <= KEPT_PIXELS).sum()), KEPT_WINDOWS)]
        for lesson in self._better(backend, least_zoom):
            if not self._undoes_corrections(backend, lesson):
                self._lesson = lesson._replace(zoom=1)
                if lesson.zoom != 1:  # The windows were scaled for the old size.
                    self._judged.clear()
                return lesson
        return None

    def _better(self, backend: Backend, least_zoom: float) -> list[Lesson]:
        """The lessons that beat the one in force, best first."""
        samples = Samples.joined([each for _, each in self._judged])
        present = np.count_nonzero(samples.wanted) >= FEWEST_OBJECTS
        tried, thresholds = [self._lesson], self._thresholds
        if self._lesson.slots is not self.untaught.slots:
            tried.append(self.untaught)
        if present:
            examples = self._embedder.vectors(self._exemplars)
            proposed = proposals(examples, samples, self._spec.slots)
            tried += [self._lesson._replace(slots=each) for each in proposed]
            tried += [self._lesson._replace(zoom=each) for each in self._zooms(least_zoom)]
        else:
            thresholds = thresholds.clip(min(self._lesson.threshold, self.untaught.threshold))
        agreements = [
            [Agreement.of(peaks, verdict) for peaks in self._look(backend, verdict.window, tried)]
            for verdict, _ in self._judged
        ]
        pooled = [Agreement.joined(list(each)) for each in zip(*agreements, strict=True)]
        cost = self._costs(tried[0], pooled[0], np.array([self._lesson.threshold]))[0]
        costs = np.array(
            [self._costs(*pair, thresholds) for pair in zip(tried, pooled, strict=True)]
        )
        # The tracker is following what is in the latest window, so that must not get worse.
        latest = np.array([[each.errors(t) for t in thresholds] for each in agreements[-1]])
        costs[latest > agreements[-1][0].errors(self._lesson.threshold)] = np.inf
        return [
            tried[row]._replace(threshold=float(thresholds[costs[row].argmin()]))
            for row in np.argsort(costs.min(axis=1), kind="stable")
            if costs[row].min() < (1 - LEAST_GAIN_SHARE) * cost - LEAST_GAIN
        ]

    def _costs(self, lesson: Lesson, agreement: Agreement, thresholds: np.ndarray) -> np.ndarray:
        shifts = logit(thresholds) - logit(self.untaught.threshold)
        daring = SHIFT_COST * shifts**2 + SLOTS_COST * (lesson.slots is not self.untaught.slots)
        return np.asarray(agreement.costs(thresholds) + daring)

    def _zooms(self, least: float) -> list[float]:
        """The zoom that the teacher's boxes call for, if they are far from the size."""
        objects = Peaks.joined([verdict.objects for verdict, _ in self._judged])
        sizes = objects.sizes[objects.scores == 1] / self._spec.object_size
        zoom = max(float(np.median(sizes)), least) if len(sizes) >= FEWEST_OBJECTS else 1
        return [zoom] if max(zoom, 1 / zoom) > SIZE_TOLERANCE else []

    def _samples(self, backend: Backend, verdict: Verdict) -> Samples:
        """Objects, from the hardest to the easiest, and the small model's surest mistakes."""
        window, objects, covers = verdict
        found = self._look(backend, window, [self._lesson])[0]
        owners, scores = match(found, objects), np.zeros(len(objects.scores))
        scores[owners[owners >= 0]] = found.scores[owners >= 0]
        sure = np.flatnonzero((objects.scores == 1) & covers(objects.points))
        sure = sure[np.argsort(scores[sure], kind="stable")][:: len(sure) // MOST_OBJECTS + 1]
        wrong = (owners < 0) & covers(found.points) & (found.scores > self._lesson.threshold / 2)
        mistakes = found.subset(np.flatnonzero(wrong)[:MOST_MISTAKES])
        chosen = Peaks.joined([objects._replace(scores=scores).subset(sure), mistakes])
        vectors = self._embedder.vectors_in(window, boxes_round(chosen.points, chosen.sides))
        return Samples(vectors, chosen.scores, np.arange(len(vectors)) < len(sure))

    def _undoes_corrections(self, backend: Backend, lesson: Lesson) -> bool:
        """Whether it misjudges an added object or a negative that the untaught model gets right."""
        exemplars, both = self._exemplars, [self.untaught, lesson._replace(zoom=1)]
        added = self._embedder.views(exemplars)
        added = [v for v, each in zip(added, exemplars.examples, strict=True) if each.corrected]
        for wanted, views in ((True, added), (False, self._embedder.views(exemplars, True))):
            for crop, box in views[-MOST_CORRECTIONS:]:
                before, after = (
                    (peaks.scores[_on(box, peaks.points)] > each.threshold).any()
                    for each, peaks in zip(both, self._look(backend, crop, both), strict=True)
                )
                if before == wanted and after != wanted:
                    return True
        return False

    def _look(self, backend: Backend, window: np.ndarray, lessons: Sequence[Lesson]) -> list[Peaks]:
        """What the small model finds with each lesson, surest first."""
        spec, rival = self._spec, self._target.rival
        queries = [Query(each.slots, spec.object_size * each.zoom, rival) for each in lessons]
        sightings = look_with_rivals(backend, window, queries, 0.7 * self._thresholds.min())
        return [each.peaks.subset(distinct(each.peaks, spec.merge_distance)) for each in sightings]


def _on(box: np.ndarray, points: np.ndarray) -> np.ndarray:
    return distances_in_sides(points, box) <= MATCH_REACH
