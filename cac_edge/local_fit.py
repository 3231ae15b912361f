"""Bending a photo's scores towards what a person has said about it.

Where an example scores too low or a negative too high, Gaussian process regression spreads the
difference to the candidates that look like it, and a little of it to all the others.
"""

import numpy as np

SURE_LOGIT = 2  # An example should score at least this, and a negative at most minus this.
LIKELY_LOGIT = -1  # The candidates above this say how much the photo's objects differ.
REACH = 1.5  # Of a correction, in units of that difference.
SHARED_VARIANCE, NOISE_VARIANCE = 0.2, 0.15  # Against 1 for look-alikes.


def fitted_logits(
    logits: np.ndarray, vectors: np.ndarray, known: np.ndarray, wanted: np.ndarray, here: np.ndarray
) -> np.ndarray:
    """`vectors` are the candidates', and `known` those of the examples and negatives.

    For each of these, `wanted` says which it is, and `here` whether it is from this photo.
    """
    vectors, known = (each / np.linalg.norm(each, axis=1)[:, None] for each in (vectors, known))
    distances = 1 - vectors @ known.T
    twins = distances.argmin(axis=0)
    # A negative may be absent, and its nearest candidate is then more like the examples.
    mistaken = distances.min(axis=0) < distances[twins][:, wanted].min(axis=1)
    signs = np.where(wanted, 1, -1)
    shortfalls = (SURE_LOGIT - signs * logits[twins]).clip(0) * np.where(wanted, here, mistaken)
    if not shortfalls.any():
        return logits
    anchors = np.where((here | (shortfalls > 0))[:, None], vectors[twins], known)
    distances = 1 - vectors @ anchors.T
    likely = logits >= min(LIKELY_LOGIT, logits.max())
    reach = REACH * max(np.median(distances[likely]), 1e-3)

    def covariance(apart: np.ndarray) -> np.ndarray:
        return np.asarray(SHARED_VARIANCE + np.exp(-apart / reach))

    among = covariance(1 - anchors @ anchors.T) + NOISE_VARIANCE * np.eye(len(anchors))
    return np.asarray(logits + covariance(distances) @ np.linalg.solve(among, signs * shortfalls))
