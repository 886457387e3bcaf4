"""What recursive calls store for their derivatives."""

import itertools
import math

import numpy as np
import pytest

import tangential as tg
from support.numeric import assert_close, assert_derivatives, slopes


def matchings(weights):
    """The hafnian: a sum over the ways to pair off the rows."""
    if len(weights) == 2:
        return weights[0, 1]
    rest = weights[1:, 1:]
    return sum(weights[0, j + 1] * matchings(np.delete(np.delete(rest, j, 0), j, 1)) for j in range(len(rest)))


def branching(x, depth):
    """Its loops store floats, bools and arrays, and one of them stops early."""
    total = math.sin(x[depth])
    for i in range(depth):
        for j in range(2):
            part = other(np.tanh(x * total) + j, i)
            total += part * total if part > 0.2 else math.cos(part)
    turns = 0
    while turns < depth - 1:
        total, turns = math.atan(total * branching(x, turns)), turns + 1
    return total


def other(x, depth):
    return 0.3 * branching(x, depth) * x[-1]


def repeated(x):
    total = 0.5
    for step in range(len(x) // 2):
        total = math.sin(total * branching(x, step % 3))
    return total


def test_a_recursion_on_smaller_arrays():
    weights, expected = np.random.default_rng(0).normal(size=(8, 8)), np.zeros((8, 8))
    for pair in itertools.combinations(range(8), 2):
        expected[pair] = matchings(np.delete(np.delete(weights, pair, 0), pair, 1))
    assert_close(tg.gradient(matchings)(weights), expected, 1e-10)
    single = tg.gradient(matchings)(weights.astype(np.float32))
    assert single.dtype == np.float32
    assert_close(single, expected, 1e-4)


@pytest.mark.parametrize("function", [lambda x: branching(x, len(x) // 4), repeated])
def test_every_mode(function):
    x = np.random.default_rng(1).uniform(0.1, 0.9, 12)
    assert_derivatives(function, x)
    pullback = tg.pullback(function)(x)
    for weight in (1.0, -2.0):
        assert_close(pullback(weight), weight * slopes(function, x))
    twice = tg.gradient(lambda y: np.sum(tg.gradient(function)(y) ** 2))(x)
    assert_close(twice, 2 * tg.hessian(function)(x) @ slopes(function, x), 1e-5)
