"""From the frames of a stream to results, with the small model and its teacher."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from functools import partial
from typing import NamedTuple

import numpy as np

from cac_edge.decoding import Settings
from cac_edge.detection import Detector, Foresight
from cac_edge.doubts import lowest_score
from cac_edge.embedding import Embedder, Target
from cac_edge.exemplars import Exemplars
from cac_edge.looking import Sighting
from cac_edge.pixels import Pixels
from cac_edge.result import Result
from cac_edge.runtime.backend import Backend
from cac_edge.scaling import resize
from cac_edge.teaching.agreement import Verdict
from cac_edge.teaching.lessons import Course, Lesson
from cac_edge.teaching.schedule import Schedule
from cac_edge.teaching.teacher import Teacher
from cac_edge.tracking.tally import Tally
from cac_edge.zoom import Moment

MARGIN = 0.4  # In object sizes. Nearer to a window's edge, objects are cut and not judged.


class Teaching(NamedTuple):
    """What one stream is taught with."""

    teacher: Teacher
    embedder: Embedder  # The small model's.
    tally: Tally
    live: bool  # Whether frames must not wait for a lesson.


class Outcome(NamedTuple):
    found: bool  # Whether the teacher saw the target.
    lesson: Lesson | None


class Student:
    """The teaching of one target. Targets share no budget, so that none affects another."""

    def __init__(
        self, teaching: Teaching, exemplars: Exemplars, target: Target, settings: Settings
    ) -> None:
        self._teaching, self._exemplars, self._ignored = teaching, exemplars, settings.ignored
        self._course = Course(teaching.embedder, exemplars, target, settings.threshold)
        self._object_size = teaching.embedder.spec.object_size
        self._schedule = Schedule()
        self._pending: Future[Outcome | None] | None = None
        self._usual = self._threshold = self._course.untaught.threshold

    @property
    def floor(self) -> float:
        """The lowest of the network's scores that can still matter after `calibrated`."""
        return lowest_score(self._usual) * self._threshold / self._usual

    def calibrated(self, sighting: Sighting) -> Sighting:
        """With scores in which the taught threshold has moved to the usual one."""
        if self._threshold == self._usual:
            return sighting
        scores = sighting.peaks.scores
        moved = np.interp(scores, [0, self._threshold, 1], [0, self._usual, 1])
        return sighting._replace(peaks=sighting.peaks._replace(scores=moved.astype(scores.dtype)))

    def study(self, frame: Pixels, moment: Moment, sighting: Sighting) -> Lesson | None:
        """Take in a frame's sighting. Gives the lesson that applies from this frame on, if any."""
        teacher, scale = self._teaching.teacher, self._object_size / sighting.size
        self._ignored = self._ignored.placed(frame)
        self._schedule.earn(frame.shape[0] * frame.shape[1] * scale**2)
        due = teacher.working and not self._pending and self._schedule.is_due(moment.time)
        if due and (task := self._task(frame, moment, sighting)):
            self._pending = teacher.run(task, wait=not self._teaching.live)
        if not (self._pending and self._pending.done()):
            return None
        outcome, self._pending = self._pending.result(), None
        if outcome is None:
            return None
        self._schedule.note(outcome.found)
        self._threshold = outcome.lesson.threshold if outcome.lesson else self._threshold
        return outcome.lesson

    def _task(
        self, frame: Pixels, moment: Moment, sighting: Sighting
    ) -> Callable[[], Outcome] | None:
        """The work of a lesson on this frame, if it is worth one. It holds none of its memory."""
        size, scale = frame.shape[1::-1], self._object_size / sighting.size
        ignored = partial(self._ignored.holds, size=size)
        peaks, least = self.calibrated(sighting).peaks, lowest_score(self._usual)
        points, _, scores = peaks.subset((peaks.scores > least) & ~ignored(peaks.points))
        total = self._teaching.tally.totals.get(self._exemplars.name, 0)
        unsure = scores < 2 * self._usual - least
        if not (part := self._schedule.window(frame, scale, moment.time, points, unsure, total)):
            return None
        scaled, factors = resize(frame[part], scale)
        window, corner = np.array(scaled), [part[1].start, part[0].start]

        def covers(points: np.ndarray) -> np.ndarray:
            room = np.minimum(points, window.shape[1::-1] - points).min(axis=1)
            return (room > MARGIN * self._object_size) & ~ignored(points / factors + corner)

        # Smaller objects cost more to look for, and the user has agreed only to the examples'.
        least_zoom = min(self._exemplars.size * moment.resolution / sighting.size, 1)
        return partial(self._learn, window, covers, least_zoom)

    def _learn(
        self, window: np.ndarray, covers: Callable[[np.ndarray], np.ndarray], least_zoom: float
    ) -> Outcome:
        teacher = self._teaching.teacher
        objects = teacher.judge(window, self._object_size, self._exemplars)
        verdict = Verdict(window, objects, covers)
        lesson = self._course.learn(teacher.trial_backend(), verdict, least_zoom)
        return Outcome(bool((objects.scores == 1).any()), lesson)


class TaughtDetector:
    """A detector that takes the lessons of its targets."""

    def __init__(
        self,
        backend: Backend,
        exemplars: Sequence[Exemplars],
        targets: Sequence[Target],
        settings: Settings,
        teaching: Teaching,
    ) -> None:
        self._detector, pairs = (
            Detector(backend, targets, settings),
            zip(exemplars, targets, strict=True),
        )
        self._students = [Student(teaching, *pair, settings) for pair in pairs]

    def foresee(self, frame: Pixels, pool: Executor) -> Foresight | None:
        return self._detector.foresee(frame, pool)

    def __call__(self, frame: Pixels, moment: Moment, early: Foresight | None = None) -> Result:
        detector = self._detector
        sightings = detector.sight(frame, moment, early)
        for index, student in enumerate(self._students):
            if lesson := student.study(frame, moment, sightings[index]):
                detector.learn(index, lesson.slots, student.floor, lesson.zoom, moment)
                sightings[index] = detector.sight(frame, moment)[index]
        pairs = zip(self._students, sightings, strict=True)
        return detector.decode(frame, [student.calibrated(each) for student, each in pairs])
