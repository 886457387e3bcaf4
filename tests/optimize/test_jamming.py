"""Rows whose sums are taken together."""

import math

import numpy as np
import pytest

import tangential as tg
from support.cpython import assert_gradient_agrees, assert_same_outcome
from support.passes import count_runs
from support.samples import floats
from tangential._optimize import jamming


def product(a, x, out):
    for i in range(len(a)):
        total = 0.1
        for k in range(len(x)):
            total += a[i, k] * x[k]
        out[i] = total


def kernel(a):
    energy = 0.0
    for i in range(len(a)):
        for j in range(i + 1, len(a)):
            square, overlap = 0.0, 1.0
            for k in range(a.shape[1]):
                square += (a[i, k] - a[j, k]) ** 2
                overlap -= a[j, k]
            energy += overlap * math.exp(-square / 20)
    return energy


def substitution(a, x):
    for i in range(len(a)):
        total = 0.0
        for k in range(len(x)):
            total += a[i, k] * x[k]
        x[i % len(x)] = math.tanh(total)


def chosen_rows(a, rows, out):
    for i in range(len(rows)):
        row, total = rows[i], 0.0
        for k in range(a.shape[1]):
            total += a[row, k]
        out[i] = total


@pytest.fixture
def runs(monkeypatch):
    return count_runs(jamming._Jamming, monkeypatch)


def test_each_sum_keeps_its_order(runs):
    for count in (9, 64, 131):
        assert_same_outcome(product, floats(count, 21), floats(21), np.zeros(count), tolerance=0)
    assert runs


def test_a_triangle_of_pairs(runs):
    assert_gradient_agrees(kernel, floats(70, 11))
    assert runs


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (substitution, (floats(30, 21), floats(21))),
        (product, (floats(30, 21), floats(25), np.zeros(30))),
        (product, (floats(30, 21), floats(21), np.zeros(18))),
        (chosen_rows, (floats(30, 21), np.arange(25, 45), np.zeros(20))),
    ],
)
def test_a_row_waits_for_the_writes_and_failures_before_it(function, arguments):
    assert_same_outcome(function, *arguments)


def test_a_result_that_overlaps_its_operand():
    ours, theirs = floats(30, 21), floats(30, 21)
    tg.compiled(product)(ours, ours[0], ours[:, 1])
    product(theirs, theirs[0], theirs[:, 1])
    assert ours.tolist() == theirs.tolist()
