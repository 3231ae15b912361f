"""Why a count is in doubt, as sentences with a remedy.

No sentence holds a figure that changes from frame to frame, so that a stream can show each once.
"""

import numpy as np

from cac_edge.embedding import Target

NEAR = 1 / 3  # A score is near the threshold within this share of its distance to 0 or 1.
NEAR_RATIO = 0.42  # More such scores than this for each counted object are many,
FEWEST = 3  # if there are at least so many.
TRACE = 0.3  # Beside a count of zero, one score above this share of the threshold is a doubt.
MOST_SIZE_RATIO = 4  # Between the examples of one image.


def lowest_score(threshold: float) -> float:
    """The score down to which `doubts` needs the candidates."""
    return threshold - NEAR * min(threshold, 1 - threshold)


def doubts(target: Target, scores: np.ndarray, threshold: float) -> list[str]:
    """The warnings for one target, from the scores of its distinct candidates, counted or not."""
    name, near = repr(target.name), abs(scores - threshold) < threshold - lowest_score(threshold)
    passed = scores > threshold
    counted, unsure, rejected = map(np.count_nonzero, (passed, near & passed, near & ~passed))
    warnings = []
    many = unsure + rejected >= FEWEST and unsure + rejected > NEAR_RATIO * counted
    if not counted and (scores > TRACE * threshold).any():
        warnings.append(
            f"No {name} was counted, but something here looks like the examples. If it should "
            "count, add an example from this image, or lower the threshold."
        )
    elif many and rejected > unsure:
        warnings.append(
            f"Many look-alikes of {name} were found but not counted, so the count may be too low. "
            "Add a missed object as an example, or lower the threshold."
        )
    elif many:
        warnings.append(
            f"Many scores of {name} are near the threshold, so the count may be far off. "
            "Check the points, and correct a few wrong ones or add examples from this image."
        )
    if target.size_ratio > MOST_SIZE_RATIO:
        warnings.append(
            f"One example of {name} is {target.size_ratio:.0f} times as large as another, so "
            "objects may be missed. Check the boxes, or make a target of each size."
        )
    return warnings
