"""Tables that are filled along their diagonals."""

import math
import runpy

import numpy as np
import pytest

import tangential as tg
from support.cpython import assert_same_outcome
from support.passes import assert_gradient, assert_same_error, count_runs
from tangential._optimize import wavefronts

TEMPLATE = """
import math
import numpy as np

def fill(x):
    n, m = x.shape
    table = np.full((n + 6, m + 6{depth}), 0.3)
    for i in {rows}:
        for j in {columns}:
            table[i + 3, j + 3{last}] = math.log(1.0 + math.exp(x[i, j] - {terms})) + math.tanh(x[i, j])
    return np.sum(table**2)
"""


@pytest.mark.parametrize("seed", range(10))
def test_any_neighbours_in_any_direction(seed, tmp_path, monkeypatch):
    random, runs = np.random.default_rng(seed), count_runs(wavefronts._Skewing, monkeypatch)
    depth, last = (", 2", ", 1") if seed % 3 == 0 else ("", "")
    places = [(3, 2), *random.integers(1, 6, (3, 2))]
    terms = " - ".join(f"0.{at + 1} * table[i + {i}, j + {j}{last}]" for at, (i, j) in enumerate(places))
    columns = "range(m - 1, -1, -1)" if seed % 2 else "range(m)"
    text = TEMPLATE.format(depth=depth, last=last, terms=terms, rows="range(n)", columns=columns)
    (tmp_path / "table.py").write_text(text)
    fill = runpy.run_path(str(tmp_path / "table.py"), run_name=f"table{seed}")["fill"]
    for shape in ((9, 70), (33, 10), (64, 41)):
        assert_gradient(fill, random.normal(size=shape))
    assert runs


def aligned(scores, first, second):
    table = np.zeros((len(first) + 1, len(second) + 1))
    for i in range(1, len(first) + 1):
        for j in range(1, len(second) + 1):
            paths = math.exp(table[i - 1, j] - 3) + math.exp(table[i, j - 1] - 3)
            table[i, j] = 0.5 * math.log(paths + scores[first[i - 1], second[j - 1]])
    return table.sum()


def test_the_error_is_that_of_the_earliest_cell(monkeypatch):
    runs, scores = count_runs(wavefronts._Skewing, monkeypatch), np.random.default_rng(0).uniform(1, 2, (4, 4))
    first, second = np.zeros(40, int), np.zeros(50, int)
    first[3], first[5], second[2], second[45] = 1, 2, 3, 2
    assert_gradient(aligned, scores, first, second)
    assert runs
    # On the diagonals, the second of these would come first.
    scores[1, 2], scores[2, 3] = -9.0, 1e308
    first[6] = 2
    assert assert_same_error(aligned, scores, first, second) is ValueError
    first[20] = 4
    assert assert_same_error(aligned, scores, first, second) is ValueError
    first[1] = 4
    assert assert_same_error(aligned, scores, first, second) is IndexError


def test_the_reverse_pass_of_a_table_with_values_for_its_rows_and_columns(monkeypatch):
    def warped(x):
        cost, row = np.zeros((len(x) + 1, len(x) + 1)), np.sin(x)
        for i in range(len(x)):
            for j in range(len(x)):
                paths = math.exp(-cost[i, j + 1]) + math.exp(-cost[i + 1, j]) + math.exp(-cost[i, j])
                cost[i + 1, j + 1] = (x[i] - row[j]) ** 2 - math.log(paths) + 1.0
        return cost[-1, -1]

    tables, write = [], wavefronts._Waves.write
    monkeypatch.setattr(wavefronts._Waves, "write", lambda self: tables.append(self) or write(self))
    assert_gradient(warped, np.random.default_rng(0).normal(size=45))
    assert len(tables) == 2


def test_a_sweep_in_place_has_the_same_bits(monkeypatch):
    def relax(u):
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                u[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])

    runs = count_runs(wavefronts._Skewing, monkeypatch)
    assert_same_outcome(relax, np.random.default_rng(0).normal(size=(70, 45)), tolerance=0)
    assert runs


def test_rows_that_run_into_each_other_are_left_in_order():
    def overlapping(x, width):
        flat = np.ones(len(x) * 40)
        for i in range(len(x)):
            for j in range(len(x)):
                flat[i * width + j + 1] = np.log(1 + np.exp(x[j] - flat[i * width + j])) + np.tanh(x[i])
        return np.sum(flat**2)

    for width in (3, 19, 20, 21, 22, 39):
        assert_gradient(overlapping, np.linspace(-1, 1, 20), width)


def test_a_failure_leaves_the_callers_table_as_python_would():
    def fill(table):
        for i in range(1, len(table)):
            for j in range(1, len(table)):
                table[i, j] = math.log(math.exp(table[i - 1, j]) + math.exp(table[i, j - 1]) + table[i, j])

    ours = np.ones((40, 40))
    ours[4, 20] = -1e30
    theirs = ours.copy()
    for function, table in ((tg.compiled(fill), ours), (fill, theirs)):
        with pytest.raises(ValueError, match=r"math domain|expected a positive"):
            function(table)
    np.testing.assert_allclose(ours, theirs, 1e-12)
