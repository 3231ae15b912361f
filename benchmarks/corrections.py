"""A simulated person, who corrects a count one click at a time."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from cac_edge import Counter, Exemplars, Result

CORRECTIONS = 5


def corrected(
    counter: Counter, frame: np.ndarray, exemplars: Exemplars, true: np.ndarray
) -> Result:
    """The result after the corrections. No place is clicked twice."""
    radius, clicked = exemplars.size / 2, np.zeros((0, 2))
    result = counter.count(frame, exemplars)
    for _ in range(CORRECTIONS):
        errors = [
            (gap, action, point)
            for gap, action, point in errors_of(result.points, true, radius)
            if not (cdist([point], clicked) < radius).any()
        ]
        if not errors:
            break
        _, action, point = max(errors)
        clicked = np.vstack([clicked, point])
        inside = np.clip(point, 0, np.subtract(frame.shape[1::-1], 1))  # Labels may lie outside.
        exemplars = counter.correct(exemplars, frame, **{action: [tuple(inside.tolist())]})
        result = counter.count(frame, exemplars)
    return result


def errors_of(found: np.ndarray, true: np.ndarray, radius: float) -> list[tuple[float, str, list]]:
    """Each missed object and false point: its gap to the other side, its remedy and its place."""
    gaps = cdist(true, found)
    rows, columns = linear_sum_assignment(np.where(gaps <= radius, gaps, 1e9))
    matched = gaps[rows, columns] <= radius
    sides = ("add", true, rows, gaps), ("remove", found, columns, gaps.T)
    return [
        (table[index].min(initial=np.inf), action, points[index].tolist())
        for action, points, paired, table in sides
        for index in np.setdiff1d(np.arange(len(points)), paired[matched])
    ]
