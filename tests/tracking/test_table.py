import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from cac_edge.tracking.matching import assign
from cac_edge.tracking.table import Table

COLUMNS = [("id", np.int64), ("place", np.float32, 2), ("on", bool), ("none", np.int8, 0)]


@given(st.lists(st.booleans(), min_size=1), st.booleans())
def test_it_behaves_as_a_structured_array(mask, by_index):
    rows = np.flatnonzero(mask)[::-1] if by_index else np.array(mask)
    table = Table.of(COLUMNS).zeros(len(mask))
    array = np.zeros(len(mask), [(name, kind, tuple(width)) for name, kind, *width in COLUMNS])
    for each in (table, array):
        each["id"], each["on"] = np.arange(len(mask)) - 3, mask
        each["place"] += each["id"][:, None] * [0.5, 2]
        part = each[rows]
        part["place"][:, 0] = -1
        each[rows] = part
    table, array = Table.join([table, table[rows]]), np.concatenate([array, array[rows]])
    assert all(np.array_equal(table[name], array[name]) for name in table.names)


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5), st.floats(0, 0.99)), min_size=1))
def test_the_shortcuts_of_assigning_find_the_cheapest_choice(pairs):
    dense = np.hstack([np.full((6, 6), 99.0), np.ones((6, 6))])
    rows, columns, costs = map(np.array, zip(*pairs, strict=True))
    np.minimum.at(dense, (rows, columns), costs)
    left, right = assign(rows, columns, costs)
    assert len({*left}) == len({*right}) == len(left)
    best = dense[linear_sum_assignment(dense)].sum()
    assert abs(dense[left, right].sum() + 6 - len(left) - best) < 1e-9
