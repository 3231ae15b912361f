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
    distances, columns = KDTree(second).query(first, NEIGHBOURS, distance_upper_bound=reach.max())
    rows, places = np.nonzero(distances < reach[:, None])
    return rows, columns[rows, places], distances[rows, places]


def usual_shift(first: np.ndarray, second: np.ndarray) -> np.ndarray | None:
    """The median step from each of `first` to the nearest of `second`."""
    if not len(first) or not len(second):
        return None
    return np.asarray(np.median(second[KDTree(second).query(first)[1]] - first, axis=0))


def assign(
    rows: np.ndarray, columns: np.ndarray, costs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The cheapest one-to-one choice among these pairs. Leaving a row out costs 1."""
    order = np.lexsort((costs, columns, rows))
    _, cheapest = np.unique((rows << 32 | columns)[order], return_index=True)
    rows, columns, costs = (each[order[cheapest]] for each in (rows, columns, costs))
    # Most pairs have no rival, and need no solver.
    alone = (np.bincount(rows)[rows] == 1) & (np.bincount(columns)[columns] == 1)
    if alone.all():
        return rows, columns
    (lefts, left), (rights, right) = (
        np.unique(each[~alone], return_inverse=True) for each in (rows, columns)
    )
    spare = np.arange(len(lefts))
    weights = np.append(costs[~alone], np.ones(len(spare))) + 1  # A zero would be no edge.
    graph = csr_matrix((weights, (np.append(left, spare), np.append(right, spare + len(rights)))))
    left, right = min_weight_full_bipartite_matching(graph)
    real = right < len(rights)
    return np.append(rows[alone], lefts[left[real]]), np.append(columns[alone], rights[right[real]])
