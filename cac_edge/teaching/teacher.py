"""The large model, as the streams of one counter share it."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from typing import TypeVar

import numpy as np

from cac_edge.decoding import Settings
from cac_edge.doubts import lowest_score
from cac_edge.embedding import Embedder
from cac_edge.exemplars import Exemplars
from cac_edge.key_map import KeyMaps
from cac_edge.large_detection import LargeDetector
from cac_edge.model_file import Model
from cac_edge.peaks import Peaks, distinct
from cac_edge.runtime.backend import Backend
from cac_edge.runtime.selection import BackendFactory

log = logging.getLogger(__name__)

STUDENT, TEACHER = "edge", "edge-large"
MOST_SHOWN = 6  # Of the drawn examples, the added ones and the negatives. Each is slow to embed.

Outcome = TypeVar("Outcome")


class Teacher:
    """Loads at its first lesson. Any number of threads may use it."""

    def __init__(self, student: Model, open_backend: BackendFactory) -> None:
        self._student, self._open_backend = student, open_backend
        self._backends: dict[str, Backend] = {}
        self._large: tuple[KeyMaps, Embedder] | None = None
        self._thread = ThreadPoolExecutor(1, "cac-edge teacher")
        self._lock = threading.RLock()
        self.working = True  # Until it fails or is closed.

    def knows_student(self) -> bool:
        """Only the shipped model is taught. An adapted one may know its objects better already."""
        if self._student.spec.name != STUDENT:
            return False
        ours, shipped = self._student, _shipped_student()
        same = (
            np.array_equal(ours.weights.get(name, ()), w) for name, w in shipped.weights.items()
        )
        return ours.spec == shipped.spec and all(same)

    def run(self, lesson: Callable[[], Outcome], wait: bool) -> Future[Outcome | None]:
        """The lesson's outcome, or None if it fails. Those not waited for share one thread."""
        outcome: Future[Outcome | None] = Future()
        try:
            if not wait:
                return self._thread.submit(self._attempt, lesson)
        except RuntimeError:  # The counter is closed, or the main thread has ended.
            self.working = False
        outcome.set_result(self._attempt(lesson))
        return outcome

    def judge(self, window: np.ndarray, size: float, exemplars: Exemplars) -> Peaks:
        """The objects of about `size` pixels. Their scores are 1 where it is sure."""
        with self._lock:
            if self._large is None:
                model = Model.load(TEACHER)
                backend = self._backends[TEACHER] = self._open_backend(model)
                self._large = KeyMaps(backend, remembered_pixels=0), Embedder(model)
            key_maps, embed = self._large
        target, spec = embed(_fewer(exemplars)), embed.spec
        found = LargeDetector(key_maps, [target], Settings()).look(window, target, size).peaks
        found = found.subset(distinct(found, spec.merge_distance))
        least = lowest_score(spec.threshold)
        found = found.subset(found.scores > least)
        beliefs = np.interp(found.scores, [least, 2 * spec.threshold - least], [0, 1])
        return found._replace(scores=beliefs)

    def trial_backend(self) -> Backend:
        """The small model again, so that no live frame has to queue behind a lesson's trials."""
        with self._lock:
            if STUDENT not in self._backends:
                self._backends[STUDENT] = self._open_backend(self._student)
            return self._backends[STUDENT]

    def close(self) -> None:
        self.working = False
        self._thread.shutdown()
        with self._lock:
            for backend in self._backends.values():
                backend.close()

    def _attempt(self, lesson: Callable[[], Outcome]) -> Outcome | None:
        try:
            return lesson() if self.working else None
        except Exception as error:  # Whatever went wrong, the small model can count alone.
            if self.working:
                log.warning("%s failed, so counting goes on without teaching: %s", TEACHER, error)
            self.working = False
            return None


@cache
def _shipped_student() -> Model:
    return Model.load(STUDENT)


def _fewer(exemplars: Exemplars) -> Exemplars:
    """Drawn examples from all over the list, and the latest corrections."""
    drawn = exemplars.drawn[:: -(-len(exemplars.drawn) // MOST_SHOWN)]
    examples = drawn + tuple(each for each in exemplars.examples if each.corrected)[-MOST_SHOWN:]
    return replace(exemplars, examples=examples, negatives=exemplars.negatives[-MOST_SHOWN:])
