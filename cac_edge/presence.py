"""Whether a target is in a scene at all. Asked for what is absent, the network offers its like."""

from collections.abc import Iterator

import numpy as np

from cac_edge.embedding import Embedder, Target
from cac_edge.peaks import Peaks, whole_boxes
from cac_edge.pixels import Pixels

MARGIN = 0.1  # By which the surest object must pass the threshold.
CHECKED = 5
BEYOND_DOUBT = 0.85  # Three objects with this mean score need no check.


def is_present(
    embedder: Embedder, target: Target, frame: Pixels, peaks: Peaks, threshold: float
) -> bool:
    if peaks.scores.max(initial=0) <= min(threshold + MARGIN, (1 + threshold) / 2):
        return False
    if np.sort(peaks.scores)[-3:].sum() > 3 * BEYOND_DOUBT:
        return True
    spec = embedder.spec
    least = spec.likeness - max(spec.threshold - threshold, 0)  # A lower threshold eases both.
    return least <= 0 or any(each >= least for each in likenesses(embedder, target, frame, peaks))


def likenesses(embedder: Embedder, target: Target, frame: Pixels, peaks: Peaks) -> Iterator[float]:
    """For each of the surest few objects, embedded as an example: the cosine to the nearest one."""
    boxes = whole_boxes(peaks.subset(np.argsort(-peaks.scores)[: 4 * CHECKED]), frame)[:CHECKED]
    known = _units(np.vstack([target.slots[:, :-1], target.blurred()]))
    for vector in embedder.in_frame(frame, boxes):
        yield float((known @ _units(vector)).max())


def _units(vectors: np.ndarray) -> np.ndarray:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-9))
