"""Slots to try, made of the user's examples and of what the teacher has judged."""

from typing import NamedTuple

import numpy as np

from cac_edge.runtime.slots import fill_slots

GROUPS, GROUPED_VALUES = 8, 128  # A vector of `edge` starts with groups of unit length.
HARD_SHARE = 1 / 3  # Of the objects, those that the small model scored lowest.
REPULSION = 0.5  # The step away from the mistakes, as a share of the distance to them.


class Samples(NamedTuple):
    """Places in judged windows, as the small model saw them."""

    vectors: np.ndarray
    scores: np.ndarray
    wanted: np.ndarray  # True for an object, and False for what was mistaken for one.

    @classmethod
    def joined(cls, parts: list["Samples"]) -> "Samples":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def proposals(examples: np.ndarray, samples: Samples, slots: int) -> list[np.ndarray]:
    """`examples` are the user's vectors. They keep up to half of the slots."""
    vectors, scores, wanted = samples
    objects = vectors[wanted][np.argsort(scores[wanted], kind="stable")]
    own = fill_slots(examples, min(len(examples), slots // 2))
    proposed = []
    for chosen in (objects, objects[: int(HARD_SHARE * len(objects)) + 1]):
        parts = own, fill_slots(chosen, slots - len(own))
        shares = [part[:, -1] * np.count_nonzero(part[:, -1]) for part in parts]
        proposed.append(_slots(np.vstack(parts)[:, :-1], np.concatenate(shares)))
    if not wanted.all():
        mistaken = np.average(vectors[~wanted], axis=0, weights=scores[~wanted])
        proposed += [_repelled(each, mistaken) for each in proposed]
    return proposed


def _repelled(slots: np.ndarray, mistaken: np.ndarray) -> np.ndarray:
    """Moved away from a negative. A rival target would cost every frame another pass."""
    vectors, shares = slots[:, :-1].copy(), slots[:, -1]
    vectors[:, :GROUPED_VALUES] += REPULSION * (shares @ vectors - mistaken)[:GROUPED_VALUES]
    return _slots(vectors, shares)


def _slots(vectors: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Averaging shortens a vector's groups, which weakens every match, so restore their length."""
    groups = vectors[:, :GROUPED_VALUES].reshape(len(vectors), GROUPS, -1)
    units = groups / np.linalg.norm(groups, axis=2, keepdims=True).clip(1e-6)
    columns = units.reshape(len(vectors), -1), vectors[:, GROUPED_VALUES:], shares / shares.sum()
    return np.column_stack(columns).astype(np.float32)
