"""Updates in place, and stores that only look like them, whether or not the two indices meet."""

import numpy as np
import pytest

from support.agreement import assert_differentiates


def eliminates(x, i, j):
    x[i] -= x[0] * x[j]


def adds_on_the_left(x, i, j):
    x[i] = np.sin(x[j]) + x[i]


def subtracts_the_old_value(x, i, j):
    x[i] = np.sin(x[j]) - x[i]


def doubles(x, i, j):
    x[i] += x[i]


def uses_both_values_again(x, i, j):
    old = x[i]
    new = old + x[j] ** 2
    x[i] = new
    x[0] = old * new


def is_overwritten_meanwhile(x, i, j):
    old = x[i]
    x[j] = np.cos(x[0])
    x[i] = old + x[1]


def is_overwritten_in_a_branch(x, i, j):
    old = x[i]
    if x[0] > 0:
        x[j] = np.cos(x[0])
    x[i] = old - x[1]


def lands_elsewhere(x, i, j):
    x[j] = x[i] + x[1] ** 2


@pytest.mark.parametrize(
    "step",
    [
        eliminates,
        adds_on_the_left,
        subtracts_the_old_value,
        doubles,
        uses_both_values_again,
        is_overwritten_meanwhile,
        is_overwritten_in_a_branch,
        lands_elsewhere,
    ],
)
def test_the_gradient_of_an_update(step):
    def function(start, pairs):
        x = start.copy()
        for i, j in pairs:
            step(x, i, j)
        return np.sum(np.sin(x))

    assert_differentiates(function, np.linspace(0.2, 0.9, 12), np.array([(3, 3), (3, 5), (5, 3), (1, 1), (9, 0)] * 2))
