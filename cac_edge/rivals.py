"""Negatives for a model that knows only examples: they are matched as a rival target."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from cac_edge.boxes import boxes_round
from cac_edge.looking import Query, Sighting, look
from cac_edge.peaks import Peaks
from cac_edge.pixels import Pixels
from cac_edge.runtime.backend import Backend

SAME_OBJECT = 0.4  # Peaks nearer than this, in object sizes, claim one object.
# The rival must score higher by a margin, or a negative just like the examples would take half of
# the objects. Low scores say little about which is the better match, so the margin grows there.
LEAST_MARGIN, DOUBT_MARGIN = 0.02, 0.3


def look_with_rivals(
    backend: Backend, frame: Pixels, queries: Sequence[Query], threshold: float, maps: bool = False
) -> list[Sighting]:
    """What `look` gives, less the peaks that a query's rival wins. Rivals share the pass."""
    rivals = [Query(query.rival, query.size) for query in queries if query.rival is not None]
    sightings = look(backend, frame, [*queries, *rivals], threshold, maps)
    theirs, stride = iter(sightings[len(queries) :]), backend.spec.map_stride
    return [
        ours if query.rival is None else _unbeaten(ours, next(theirs).peaks, stride)
        for query, ours in zip(queries, sightings, strict=False)
    ]


def _unbeaten(ours: Sighting, rival: Peaks, stride: int) -> Sighting:
    points, sides, scores = ours.peaks
    sizes = np.sqrt(sides.prod(axis=1))
    claims = KDTree(rival.points).query_ball_point(points, SAME_OBJECT * sizes)
    best = np.array([rival.scores[near].max(initial=0) for near in claims])
    beaten = best > scores + LEAST_MARGIN + DOUBT_MARGIN * (1 - scores) ** 2
    cells = boxes_round(points, 2 * SAME_OBJECT * sides)[beaten] * np.tile(ours.factors / stride, 2)
    for left, top, right, bottom in cells.round().clip(0).astype(int):
        ours.maps[:, top:bottom, left:right] = 0
    return ours._replace(peaks=ours.peaks.subset(~beaten))
