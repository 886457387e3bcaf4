"""What recursive calls store for their derivatives."""

import math

import numpy as np
import pytest

import tangential as tg
from support.numeric import assert_close, assert_derivatives, slopes


def minors(a):
    if len(a) == 1:
        return a[0, 0]
    total = 0.0
    for j in range(len(a)):
        total += (-1) ** j * a[0, j] * minors(np.delete(a[1:], j, axis=1))
    return total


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


def test_a_determinant_by_minors():
    a = np.random.default_rng(0).normal(size=(6, 6))
    assert_close(tg.gradient(minors)(a), np.linalg.det(a) * np.linalg.inv(a).T, 1e-10)
    single = tg.gradient(minors)(a.astype(np.float32))
    assert single.dtype == np.float32
    assert_close(single, np.linalg.det(a) * np.linalg.inv(a).T, 1e-4)


@pytest.mark.parametrize("function", [lambda x: branching(x, len(x) // 4), repeated])
def test_every_mode(function):
    x = np.random.default_rng(1).uniform(0.1, 0.9, 12)
    assert_derivatives(function, x)
    pullback = tg.pullback(function)(x)
    for weight in (1.0, -2.0):
        assert_close(pullback(weight), weight * slopes(function, x))
    twice = tg.gradient(lambda y: np.sum(tg.gradient(function)(y) ** 2))(x)
    assert_close(twice, 2 * tg.hessian(function)(x) @ slopes(function, x), 1e-5)
