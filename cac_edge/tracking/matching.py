"""Pairing two sets of points, in time that grows with their number and not with its square."""

import numpy as np
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.spatial import KDTree

NEIGHBOURS = 4


def near_pairs(
    first: np.ndarray, second: np.ndarray, reach: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows of `first`, the nearest few of `second` within each one's reach, and their distances."""
    if not len(first) or not len(second):
        return np.zeros(0, int), np.zeros(0, int), np.zeros(0)
    tree, found = _tree(second), []
    # A short reach is quick to search, and most have one.
    far = reach > 1.25 * reach.mean()
    for group in (np.flatnonzero(~far), np.flatnonzero(far)):
        if len(group):
            limits = reach[group, None]
            distances, columns = tree.query(
                first[group], NEIGHBOURS, distance_upper_bound=limits.max()
            )
            near = np.flatnonzero(distances < limits)
            found.append((group[near // NEIGHBOURS], columns.take(near), distances.take(near)))
    rows, columns, distances = map(np.concatenate, zip(*found, strict=True))
    return rows, columns, distances


def usual_shift(first: np.ndarray, second: np.ndarray) -> np.ndarray | None:
    """The median step from each of `first` to the nearest of `second`."""
    if not len(first) or not len(second):
        return None
    sample = first[:: 1 + len(first) // 200]
    return np.asarray(np.median(second[_tree(second).query(sample)[1]] - sample, axis=0))


def assign(
    rows: np.ndarray, columns: np.ndarray, costs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The cheapest one-to-one choice among these pairs. Leaving a row out costs 1."""
    # Most pairs have no rival, and need no solver.
    alone = (np.bincount(rows)[rows] == 1) & (np.bincount(columns)[columns] == 1)
    if alone.all():
        return rows, columns
    rivals = np.flatnonzero(~alone)[np.argsort(costs[~alone])]
    favourites = rivals[np.unique(rows[rivals], return_index=True)[1]]
    if np.bincount(columns[favourites]).max() == 1:  # Nor do rivals that can all have their way.
        alone[favourites[costs[favourites] < 1]] = True
        return rows[alone], columns[alone]
    rivals = rivals[np.unique((rows << 32 | columns)[rivals], return_index=True)[1]]
    (lefts, left), (rights, right) = (
        np.unique(each[rivals], return_inverse=True) for each in (rows, columns)
    )
    spare = np.arange(len(lefts))
    weights = np.append(costs[rivals], np.ones(len(spare))) + 1  # A zero would be no edge.
    graph = csr_matrix((weights, (np.append(left, spare), np.append(right, spare + len(rights)))))
    left, right = min_weight_full_bipartite_matching(graph)
    real = right < len(rights)
    return np.append(rows[alone], lefts[left[real]]), np.append(columns[alone], rights[right[real]])


def _tree(points: np.ndarray) -> KDTree:
    return KDTree(points, 16, compact_nodes=False, balanced_tree=False)  # The quickest to build.
