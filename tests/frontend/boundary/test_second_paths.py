"""A write is seen by every path that leads to what was written, against CPython and central differences."""

import collections

import numpy as np
import pytest

from support.tiers import assert_right_with_arguments

POINT, ORDER = np.array([0.3, 0.8]), np.array([0, 1, 0])


class Node:
    def __init__(self):
        self.level = 1.0


def array_and(hold):
    array = np.ones(3)
    return array, hold(array)


def nodes_and(hold):
    nodes = [Node() for _ in range(30)]
    return nodes, hold(nodes)


def dict_and_view():
    table = {"level": 1.0}
    return table, table.values()


def rows_and(hold):
    rows = [[1.0, 1.0] for _ in range(30)]
    return rows, hold(rows)


def records_and_batch():
    table = np.zeros(20, [("x", float), ("group", int)])
    table["x"] = np.arange(20)
    return table, table[:5]


def chosen_from_a_tuple(x):
    rows = np.ones(2), np.ones(2), np.ones(2), np.ones(2)
    for at in ORDER:
        rows[at][0] *= x[0]
    return rows[0][0] * x[1]


def chosen_by_key(x, table):
    for key in range(len(table)):
        table[key][0] *= x[0]
    return table[0][0] * x[1]


def by_number(x, nodes, index):
    for at in range(len(nodes)):
        index[at].level *= x[0]
    return nodes[0].level * x[1]


def by_name(x, nodes, index):
    index["n3"].level = x[0]
    return sum(node.level for node in nodes) * x[1]


def through_a_set(x, nodes, chosen):
    nodes[0].level = x[0]
    return sum(node.level for node in chosen) * x[1]


def through_a_mask(x, array, masked):
    array[:] = x[0]
    return masked.sum() * x[1]


def through_a_queue(x, array, queue):
    array[0] = x[0]
    return queue[0][0] * x[1]


def through_a_view(x, table, values):
    table["level"] = x[0]
    return sum(values) * x[1]


def through_a_row(x, rows, first):
    for at in ORDER:
        rows[at][0] *= x[0]
    return first[0] * x[1]


def through_objects(x, nodes, table):
    nodes[0].level = x[0]
    return table[0].level * x[1]


def shuffled(x, table, batch):
    np.random.default_rng(0).shuffle(table)
    return np.sum(batch["x"]) * x[0] * x[1]


CASES = [
    (chosen_from_a_tuple, tuple),
    (chosen_by_key, lambda: [{key: np.ones(2) for key in range(17)}]),
    (by_number, lambda: nodes_and(lambda nodes: dict(enumerate(nodes)))),
    (by_number, lambda: nodes_and(list)),
    (by_name, lambda: nodes_and(lambda nodes: {f"n{at}": node for at, node in enumerate(nodes)})),
    (through_a_set, lambda: nodes_and(lambda nodes: {nodes[0]})),
    (through_a_mask, lambda: array_and(lambda array: np.ma.masked_array(array, [0, 1, 0]))),
    (through_a_queue, lambda: array_and(lambda array: collections.deque([array]))),
    (through_a_view, dict_and_view),
    (through_a_queue, lambda: array_and(lambda array: (array,))),
    (through_a_row, lambda: rows_and(lambda rows: rows[0])),
    (through_objects, lambda: nodes_and(np.array)),
    (shuffled, records_and_batch),
]


@pytest.mark.filterwarnings("ignore:.*general-tier")
@pytest.mark.parametrize("function, arguments", CASES)
def test_the_write_is_seen(function, arguments, monkeypatch):
    monkeypatch.delenv("TANGENTIAL_TIER")
    assert_right_with_arguments(function, POINT, arguments)
