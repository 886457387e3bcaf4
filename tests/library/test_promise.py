"""The conventions of the contract at awkward points, for each spelling of a function and in both modes."""

import math

import numpy as np
import pytest

import tangential as tg


def extremes(x):
    return (
        (max(x[0], x[1], x[2]), min(x[0], x[1], x[2]), max(x), min(list(x)), max(v for v in x)),
        (np.max(x), x.min(), np.nanmax(x), np.maximum.reduce(x), np.linalg.norm(x, np.inf)),
        np.max(np.outer(np.ones(70), x)),
        np.min(np.outer(x, np.ones(70)), 0)[5],
    )


def pairs(x):
    return np.maximum(x[0], x[1]), np.minimum(x, x[::-1])[0], np.fmax(x[0], x[1]), max(x[0], x[1])


def sizes(x):
    return (
        (abs(x[0]), np.sum(np.abs(x)), math.fabs(x[0]), abs(complex(x[0], x[1])), np.sum(np.abs(x * (1 + 1j)))),
        (np.hypot(x[0], x[1]), math.hypot(x[0], x[1]), math.hypot(*x), math.dist(x, (0.0, 0.0))),
        (np.linalg.norm(x), np.linalg.norm(x, 1), np.linalg.norm(x, 3), np.linalg.norm(x, np.inf)),
        (np.linalg.norm(np.diag(x)), np.linalg.norm(np.diag(x), 2), np.linalg.norm(np.tile(x, 50))),
    )


def steps(x):
    return (
        (np.floor(x[0]), np.ceil(x[0]), np.round(x[0], 1), np.rint(x[0]), np.trunc(x[0]), np.sign(x[0]), np.fix(x[0])),
        (math.floor(x[0]), math.ceil(x[0]), round(x[0]), round(x[0], 1), x[0] // x[1], float(x[0]) // 0.5),
        (x[0] > x[1], np.sum(np.floor(x).astype(int)), np.heaviside(x[0], 0.5), np.sum(x.astype(bool))),
    )


def powers(x):
    zero = np.floor(x[1] / 9)
    return x[0] ** 0, x[0] ** 0.0, x[0] ** zero, 0 ** x[1], 0.0 ** x[1], x[0] ** x[1], math.pow(x[0], x[1])


def products(x):
    return np.prod(x), math.prod(x), np.cumprod(x)[-1], np.prod(np.append(x, np.ones(70))), np.linalg.det(np.diag(x))


def discarded(x):
    roots, large = np.sqrt(x), np.zeros((40, 40))
    large[:3, :3] = np.diag([1.0, 0.0, 0.0])
    return (
        np.sum(np.where(x > 0, 2 * roots, 0.0)),
        2 * np.sum(roots[x > 0]),
        np.sum(np.where(x > 0, np.log(x), 0.0)),
        np.sum(np.where(x > 0, -1 / x, 0.0)),
        2 * (np.diag([1.0, 0.0, 0.0]) @ np.sqrt(x * x * (x >= 0)) ** 0.5)[0],
        2 * (large @ np.pad(np.sqrt(np.abs(x)), (0, 37))[:, None] @ np.ones((1, 40)))[0, 0],
    )


CASES = {
    "ties among three": (extremes, [2.0, 2.0, 2.0], [1 / 3, 1 / 3, 1 / 3]),
    "ties between two": (pairs, [2.0, 2.0], [0.5, 0.5]),
    "sizes at zero": (sizes, [0.0, 0.0], [0.0, 0.0]),
    "steps": (steps, [3.0, 1.5], [0.0, 0.0]),
    "powers of zero": (powers, [0.0, 2.0], [0.0, 0.0]),
    "products with a zero": (products, [2.0, 0.0, 3.0], [0.0, 6.0, 0.0]),
    "products with two zeros": (products, [2.0, 0.0, 0.0], [0.0, 0.0, 0.0]),
    "what a mask discards": (discarded, [1.0, 0.0, -1.0], [1.0, 0.0, 0.0]),
    "the square of a root at zero": (lambda x: (np.sqrt(x[0]) ** 2,), [0.0], [1.0]),
}


def flattened(values):
    return tuple(y for x in values for y in (x if isinstance(x, tuple) else (x,)))


@pytest.mark.filterwarnings("ignore::tangential.DifferentiationWarning")
@pytest.mark.parametrize("name", CASES)
def test_every_spelling_has_the_same_derivative(name):
    function, point, expected = CASES[name]

    def results(x):
        return np.array(flattened(function(x)), float)

    value, differential = tg.value_with_differential(results)(np.array(point))
    pullback = tg.pullback(results)(np.array(point))
    expected = np.tile(expected, (len(value), 1))
    np.testing.assert_allclose([pullback(unit) for unit in np.eye(len(value))], expected, atol=1e-14)
    np.testing.assert_allclose([differential(unit) for unit in np.eye(len(point))], expected.T, atol=1e-14)


def test_the_gradient_at_a_complex_number():
    z = np.array([1.0 + 2.0j, -0.5j], np.complex64)
    found = tg.gradient(lambda z: np.sum(3 * z.real + z.imag**2 + np.abs(z) ** 2))(z)
    np.testing.assert_allclose(found, 3 + 2j * z.imag + 2 * z, rtol=1e-6, strict=True)
