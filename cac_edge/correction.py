"""From a person's clicks on a counted photo to new exemplars."""

from collections.abc import Callable, Sequence

import numpy as np

from cac_edge.boxes import boxes_round, centres, distances_in_sides, mean_size, sides_of, written
from cac_edge.errors import InputError
from cac_edge.exemplars import REACH, Example, Exemplars, cut_example, fingerprint, places
from cac_edge.result import Result

SAME_PLACE = 0.25  # Points nearer than this, in the sides of a box, mean one object.
NEIGHBOUR_SHARE = 0.6  # A correction reaches at most this share of the way to another object.
NEIGHBOURS = 5  # A missed object takes the usual shape of so many counted ones round it.
LEAST_SIDE = 2  # Pixels.


def corrected(
    exemplars: Exemplars,
    frame: np.ndarray,
    result: Result,
    add: np.ndarray,
    remove: np.ndarray,
    box_at: Callable[[np.ndarray], np.ndarray | None],
) -> Exemplars:
    """`result` is what the exemplars count in the frame. If that is nothing, `box_at` is asked."""
    origin, usual = fingerprint(frame), exemplars.usual_sizes
    # Near the border a box is clipped, and so no longer centred on its point.
    counted = models = boxes_round(result.points, sides_of(result.boxes).clip(LEAST_SIDE))
    if not len(counted):
        found = box_at(add[0]) if len(add) and origin not in usual else None
        side = usual.get(origin, exemplars.size)
        models = np.array([[0, 0, side, side] if found is None else found])
    size = usual.get(origin) or mean_size(models)

    def cut(box: np.ndarray) -> Example:
        others = distances_in_sides(centres(counted), box)
        reach = min(REACH, NEIGHBOUR_SHARE * others[others > SAME_PLACE].min(initial=np.inf))
        example = cut_example(frame, box.clip(0, frame.shape[1::-1] * 2), size, origin)
        return example._replace(place=box, corrected=True, reach=float(reach), usual_size=size)

    # A second click on a removed object must not take its neighbour.
    known = np.vstack([counted, places(exemplars.negatives, origin)])
    added = [cut(_new_box(point, models)) for point in add]
    removed = [cut(_clicked_box(point, known, models)) for point in remove]
    for example in added:
        if len(_without(removed, example)) < len(removed):
            raise InputError(
                f"the object at {written(example.centre)} is both added and removed; choose one"
            )
    objects, negatives = [e for e in exemplars.examples if e.corrected], [*exemplars.negatives]
    for examples, kind in ((added, objects), (removed, negatives)):
        for example in examples:
            objects[:], negatives[:] = _without(objects, example), _without(negatives, example)
            kind.append(example)
    return Exemplars((*exemplars.drawn, *objects), exemplars.name, tuple(negatives))


def _new_box(point: np.ndarray, models: np.ndarray) -> np.ndarray:
    """A box round the point, shaped as the one that it is in, or else as those nearby."""
    nearest = models[np.argsort(np.hypot(*(centres(models) - point).T))[:NEIGHBOURS]]
    if distances_in_sides(point, nearest[0]) < SAME_PLACE:
        nearest = nearest[:1]
    return boxes_round(point, np.median(sides_of(nearest), axis=0).clip(LEAST_SIDE))


def _clicked_box(point: np.ndarray, known: np.ndarray, models: np.ndarray) -> np.ndarray:
    """The nearest of the known boxes that hold the point, or else a new one."""
    holding = known[((known[:, :2] <= point) & (point <= known[:, 2:])).all(axis=1)]
    if not len(holding):
        return _new_box(point, models)
    return np.asarray(holding[np.hypot(*(centres(holding) - point).T).argmin()])


def _without(examples: Sequence[Example], correction: Example) -> list[Example]:
    """The examples that are not on the correction's object."""
    here = [index for index, each in enumerate(examples) if each.origin == correction.origin]
    distances = correction.distances(centres(places(examples, correction.origin)))
    same = {index for index, gap in zip(here, distances, strict=True) if gap <= SAME_PLACE}
    return [each for index, each in enumerate(examples) if index not in same]
