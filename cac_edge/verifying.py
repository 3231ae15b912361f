"""Judging candidate objects with a large model's verifier."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cac_edge.candidates import MOST_CANDIDATES, Fact
from cac_edge.local_fit import fitted_logits
from cac_edge.peaks import Peaks
from cac_edge.runtime.onnx_cpu import Session
from cac_edge.stages import stage

SUREST = 16  # So many of the frame's surest candidates join every group, for comparison.
MOST_KNOWN = 16  # Of examples, and of negatives. The latest are taken.


class Known(NamedTuple):
    """Examples and negatives, a row for each."""

    vectors: np.ndarray
    sides: np.ndarray  # In pixels of the scaled frame.
    wanted: np.ndarray  # False for a negative.
    origins: np.ndarray  # The fingerprint of each one's image, or -1.
    places: np.ndarray  # Its box in that image.

    def with_examples(self, vectors: np.ndarray, sides: np.ndarray) -> "Known":
        more = (
            vectors,
            sides,
            np.ones(len(sides), bool),
            np.full(len(sides), -1),
            np.zeros((len(sides), 4)),
        )
        return Known(*map(np.concatenate, zip(self, more, strict=True)))


@stage("network")
def verify(
    verifier: Session, candidates: Peaks, vectors: np.ndarray, known: Known, origin: int
) -> Peaks:
    """The candidates with their final scores. `vectors` describe them, in the image `origin`."""
    number, heat = len(vectors), candidates.scores.clip(1e-4, 1 - 1e-4)
    facts = np.zeros((number + len(known.wanted), len(Fact)), np.float32)
    facts[:, Fact.USED], facts[:number, Fact.PLACED] = 1, 1
    facts[:number, Fact.LOGIT] = np.log(heat / (1 - heat))
    facts[:number, [Fact.X, Fact.Y]] = candidates.points
    facts[:, [Fact.WIDTH, Fact.HEIGHT]] = np.vstack([candidates.sides, known.sides])
    facts[number:, Fact.LABEL] = np.where(known.wanted, 1, -1)
    vectors = np.vstack([vectors, known.vectors[:, : vectors.shape[1]]])
    latest = [np.flatnonzero(known.wanted == each)[-MOST_KNOWN:] for each in (True, False)]
    surest = np.argsort(-heat, kind="stable")[:SUREST]
    logits = np.empty(number, np.float32)
    for group in _neighbourhoods(candidates.points, np.arange(number)):
        rows = np.concatenate([group, np.setdiff1d(surest, group), number + np.concatenate(latest)])
        verdicts = verifier(vectors=vectors[None, rows], facts=facts[None, rows])
        logits[group] = verdicts[0, : len(group)]
    here = known.origins == origin
    fitted = fitted_logits(logits, vectors[:number], vectors[number:], known.wanted, here)
    return candidates._replace(scores=(1 + np.tanh(fitted / 2, dtype=np.float32)) / 2)


def _neighbourhoods(points: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Halve the rows across their longer extent, until each part is few enough to judge at once."""
    if len(rows) <= MOST_CANDIDATES - SUREST:
        yield rows
        return
    along = points[rows, np.ptp(points[rows], axis=0).argmax()]
    for half in np.array_split(rows[np.argsort(along, kind="stable")], 2):
        yield from _neighbourhoods(points, half)
