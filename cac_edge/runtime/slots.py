"""Fitting any number of examples into an engine's fixed input."""

import numpy as np


def fill_slots(vectors: np.ndarray, slots: int) -> np.ndarray:
    """Rows of a vector followed by the share of the examples that it stands for.

    Too few examples repeat with no share, which changes neither their mean nor their best match.
    Too many are averaged with their most similar fellows.
    """
    groups = np.arange(len(vectors))
    if slots == 1:
        groups = np.zeros_like(groups)
    elif len(vectors) > slots:
        from scipy.cluster.hierarchy import cut_tree, ward  # Slow to import, and rarely needed.

        groups = cut_tree(ward(vectors), slots)[:, 0]
    sizes = np.bincount(groups, minlength=slots)
    means = [vectors[groups == group].mean(axis=0) for group in np.flatnonzero(sizes)]
    repeated = np.resize(means, (slots, vectors.shape[1]))
    return np.column_stack([repeated, sizes / len(vectors)]).astype(np.float32)
