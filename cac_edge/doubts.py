"""Why a count is in doubt, as sentences with a remedy.

No sentence holds a figure that changes from frame to frame, so that a stream can show each once.
"""

import numpy as np

from cac_edge.embedding import Target

NEAR = 1 / 3  # A score is near the threshold within this share of its distance to 0 or 1.
REJECTED_RATIO = 1.0  # More near misses than this for each counted object are many,
UNSURE_SHARE = 0.5  # and so is a greater share of the counted objects that passed narrowly,
FEWEST = 3  # if there are at least so many. Beside a count of zero, one near miss is enough.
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
    if rejected and not counted:
        warnings.append(
            f"No {name} was counted, but something here looks like the examples. If it should "
            "count, add an example from this image, or lower the threshold."
        )
    elif rejected >= FEWEST and rejected > REJECTED_RATIO * counted:
        warnings.append(
            f"Many look-alikes of {name} were found but not counted, so the count may be too low. "
            "Add a missed object as an example, or lower the threshold."
        )
    elif unsure >= FEWEST and unsure > UNSURE_SHARE * counted:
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
