"""Finding examples of whatever repeats in an image, at any size."""

import math

import numpy as np

from cac_edge.embedding import Embedder
from cac_edge.exemplars import Exemplars
from cac_edge.looking import Query, Sighting, look, window
from cac_edge.peaks import Peaks, distinct, whole_boxes
from cac_edge.pixels import Pixels
from cac_edge.runtime.backend import Backend, slots_shape

STEP = 0.75  # Octaves between the sizes that are tried.
LEAST_SIZE = 7  # Pixels.
FEWEST_ACROSS, MOST_ACROSS = 3.5, 150  # How many objects would span the image.
WINDOW_SIZES = 36  # Small sizes are tried on a window that is this many objects across.
FAINT, LIKELY = 0.18, 0.3  # Scores. With no examples to match, a real object may be faint.
CANDIDATES, PROPOSALS, EXAMPLES = 4, 10, 3
LEAST_REPEATS = 2
SIZE_POWER = 1.4


def discover(backend: Backend, embedder: Embedder, frame: Pixels) -> Exemplars | None:
    """The network proposes objects at each size; the likeliest are tried out as examples."""
    side = math.sqrt(frame.shape[0] * frame.shape[1])
    least, most = max(side / MOST_ACROSS, LEAST_SIZE), side / FEWEST_ACROSS
    anything = np.zeros(slots_shape(backend.spec), np.float32)
    sizes = most * 2 ** -np.arange(0, max(math.log2(most / least), 0), STEP)
    seen = [_look(backend, frame, Query(anything, size)) for size in sizes]
    best, best_merit = None, 0.0
    for sighting in sorted(seen, key=_merit, reverse=True)[:CANDIDATES]:
        if not (exemplars := _alike(embedder, frame, sighting)):
            continue
        target = embedder(exemplars)
        trial = _look(backend, frame, Query(target.slots, target.size))
        repeats = np.count_nonzero(trial.peaks.scores > backend.spec.threshold)
        if repeats >= LEAST_REPEATS and (merit := _merit(sighting, trial)) > best_merit:
            best, best_merit = exemplars, merit
    return best


def _look(backend: Backend, frame: Pixels, query: Query) -> Sighting:
    """Its peaks are distinct, surest first, and in pixels of the frame."""
    part, corner = window(frame, WINDOW_SIZES * query.size)
    sighting = look(backend, part, [query], FAINT)[0]
    points, sides, scores = sighting.peaks.subset(
        distinct(sighting.peaks, backend.spec.merge_distance)
    )
    return sighting._replace(peaks=Peaks(points + corner, sides, scores))


def _fit(sighting: Sighting, floor: float = FAINT) -> np.ndarray:
    """For each peak: how sure it is, and how near the size that was asked for."""
    octaves = np.log2(sighting.peaks.sides.prod(axis=1) / sighting.size**2) / 2
    return np.asarray((sighting.peaks.scores - floor).clip(0) ** 2 * np.exp(-2 * octaves**2))


def _merit(proposed: Sighting, trial: Sighting | None = None) -> float:
    """Fine texture repeats more than the objects that it is on, so size counts too."""
    fit, size = _fit(proposed).sum(), proposed.size
    if trial:
        fit, size = fit**0.3 * _fit(trial, LIKELY).sum() ** 0.7, trial.size
    return float(fit * size**SIZE_POWER)


def _alike(embedder: Embedder, frame: Pixels, sighting: Sighting) -> Exemplars | None:
    """The few among the best proposals that most resemble the others."""
    boxes = whole_boxes(sighting.peaks.subset(np.argsort(-_fit(sighting))[:PROPOSALS]), frame)
    if len(boxes) < LEAST_REPEATS:
        return None
    proposals = Exemplars.cut(frame, boxes)
    vectors = embedder.vectors(proposals)
    typical = np.argsort(np.linalg.norm(vectors[:, None] - vectors, axis=2).sum(axis=1))
    return Exemplars.cut(frame, boxes[typical[:EXAMPLES]])
