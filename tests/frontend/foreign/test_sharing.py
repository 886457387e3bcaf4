"""What foreign objects hand out and keep is shared as in Python, against CPython and central differences."""

import collections
import types

import numpy as np
import pandas as pd
import pytest
from scipy import interpolate, sparse, spatial

from support.tiers import assert_right_with_arguments

POINT = np.array([0.3, 0.8])


class Node:
    def __init__(self):
        self.level = 1.0


def objects(items):
    table = np.empty(len(items), object)
    table[:] = items
    return table


def an_item(x, holder):
    holder[0][0] = 3.0
    return holder[0][0] * x[0] * x[1]


def a_field(x, holder):
    holder[0].level += 2.0
    return holder[0].level * x[0] * x[1]


def an_item_of_a_row(x, holder):
    rows = list(holder)
    rows[0][0] = 3.0
    return holder[0][0] * x[0] * x[1]


def a_listed_dict(x, holder, rows):
    holder[0]["level"] = 3.0
    return sum(row["level"] for row in rows) * x[0] * x[1]


def a_memory_view(x, view, array):
    view[0] = 3.0
    return array[0] * x[0] * x[1]


def a_kept_dict(x):
    table = {"level": 1.0}
    view = types.MappingProxyType(table)
    table["level"] = x[0]
    return view["level"] * x[1]


def a_kept_array(x):
    values = np.ones(3)
    curve = interpolate.interp1d(np.arange(3.0), values, copy=False, assume_sorted=True)
    values[0] = x[0]
    return curve(np.zeros(1))[0] * x[1]


def a_series_on_an_array(x):
    values = np.ones(3)
    series = pd.Series(values, copy=False)
    values[0] = x[0]
    return series[0] * x[1]


def a_matrix_on_a_listed_array(x):
    rows = [np.ones(2) for _ in range(30)]
    matrix = sparse.csr_array((rows[0], np.arange(2), np.array([0, 2])))
    for at in np.array([0, 1, 0]):
        rows[at][0] *= x[0]
    return (matrix @ np.ones(2))[0] * x[1]


def dicts():
    rows = [{"level": 1.0} for _ in range(30)]
    return collections.deque(rows[:2]), rows


CASES = [
    (an_item, lambda: [collections.deque([np.ones(2)])]),
    (an_item, lambda: [collections.UserList([[1.0, 1.0]])]),
    (an_item, lambda: [pd.Series(objects([np.ones(2), np.ones(3)]))]),
    (an_item_of_a_row, lambda: [collections.deque([np.ones(2)])]),
    (a_field, lambda: [objects([Node(), Node()])]),
    (a_listed_dict, dicts),
    (a_memory_view, lambda: (memoryview(array := np.ones(3)), array)),
    (a_matrix_on_a_listed_array, tuple),
    (a_kept_dict, tuple),
    (a_kept_array, tuple),
    (a_series_on_an_array, tuple),
]


@pytest.mark.filterwarnings("ignore:.*general-tier")
@pytest.mark.parametrize("function, arguments", CASES)
def test_the_write_is_seen(function, arguments, monkeypatch):
    monkeypatch.delenv("TANGENTIAL_TIER")
    assert_right_with_arguments(function, POINT, arguments)


def test_reading_what_is_lent_compiles():
    def function(x, nodes):
        chosen = list(nodes)
        chosen.append(Node())
        return sum(node.level for node in chosen) * x[0] * x[1]

    assert_right_with_arguments(function, POINT, lambda: [collections.deque([Node(), Node()])])


def test_an_array_may_change_once_the_object_that_holds_it_is_done_with():
    def function(x, start):
        places = start.copy()
        count = len(spatial.cKDTree(places).query_pairs(1.5))
        places += x * count
        return np.sum(places**2)

    assert_right_with_arguments(function, POINT, lambda: [np.array([[0.0, 0.0], [1.0, 0.0], [3.0, 1.0]])])
