"""Finding how large objects are when their labels are only points."""

import logging
from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from cac_edge.boxes import mean_size
from cac_edge.counter import Counter
from cac_edge.errors import InputError
from cac_edge.evaluation import count_matches
from cac_edge.labels import LabelledImage, with_size
from cac_edge.media.images import read_image

log = logging.getLogger(__name__)

SIZES = np.geomspace(5, 320, 13)
WINDOW_SIZES = 16  # A trial looks at a window this many objects across.
MOST_IMAGES = 4


def sized(images: Sequence[LabelledImage], size: float | None) -> list[LabelledImage]:
    """The images, each with examples if it has objects. `size` is in pixels, or None to find it."""
    need_points(images)
    bare = [image for image in images if len(image.points) and not len(image.examples)]
    if bare and not size:
        size = _find_size(bare[:: -(-len(bare) // MOST_IMAGES)])
        log.info("the labels have no boxes; the objects look about %.0f pixels across", size)
    return with_size(images, size) if size else list(images)


def need_points(images: Sequence[LabelledImage]) -> None:
    if counted := [image for image in images if image.tally is not None]:
        raise InputError(
            f"the label of {counted[0].path} is only a count, which suits gcnet; this model needs "
            "points or boxes"
        )


def _find_size(images: Sequence[LabelledImage]) -> float:
    """The size at which the default model finds the points best, and sees boxes of that size."""
    frames = [read_image(image.path) for image in images]
    with Counter() as counter:
        trials = [
            np.mean(
                [
                    _trial(counter, *each, size)
                    for each in zip(frames, with_size(images, size), strict=True)
                ],
                axis=0,
            )
            for size in SIZES
        ]
    f1, seen = np.array(trials).T
    if f1.max() < 0.3:
        raise InputError("cannot tell how large the labelled objects are; give --object-size")
    # The smallest of the best, since the model puts up with loose examples and copies their slack.
    return float(seen[np.argmax(f1 >= 0.95 * f1.max())])


def _trial(
    counter: Counter, frame: np.ndarray, image: LabelledImage, size: float
) -> tuple[float, float]:
    """The F1 round one example, and the size of what was found."""
    example = image.examples[0]
    reach = np.array([-1, -1, 1, 1]) * WINDOW_SIZES / 2 * size
    left, top, right, bottom = (example + reach).clip(0, frame.shape[1::-1] * 2).astype(int)
    window, points = frame[top:bottom, left:right], image.points - [left, top]
    points = points[((points >= 0) & (points < window.shape[1::-1])).all(axis=1)]
    box = (example - [left, top] * 2).clip(0, window.shape[1::-1] * 2)
    if not len(points) or (box[2:] - box[:2]).min() < size / 2:
        return 0, size
    found = counter.count(window, boxes=box)
    gap = np.median(KDTree(image.points).query(image.points, [2])[0])
    matched = count_matches(found.points, points, min(size, gap) / 2)
    # A window with a single object says little, however well it is found.
    f1 = 2 * matched / (found.count + len(points) + 4)
    return f1, mean_size(found.boxes) if found.count else size
