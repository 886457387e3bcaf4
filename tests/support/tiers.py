"""Checks for the general tier, whose values are CPython's own."""

import numpy as np

import tangential as tg


def flat(result):
    """Every real number in a result, as one array."""
    if isinstance(result, tuple | list):
        return np.concatenate([np.zeros(0), *map(flat, result)])
    numbers = np.ravel(np.asarray(result.toarray() if hasattr(result, "toarray") else result))
    return np.concatenate([numbers.real, numbers.imag]) if np.iscomplexobj(numbers) else numbers.astype(float)


def assert_right(function, x, tolerance=1e-6, may_be_constant=False, rounding=0.0):
    """The value is Python's, and both modes agree with central differences. NaN results do not count."""
    x, random = np.array(x, float), np.random.default_rng(1)
    value, pull_back = tg.value_with_pullback(lambda x: flat(function(x)))(x.copy())
    np.testing.assert_allclose(value, flat(function(x.copy())), rtol=rounding)
    counts, direction, step = ~np.isnan(value), random.normal(size=x.shape), 1e-4
    near, far = (flat(function(x + k * step * direction)) - flat(function(x - k * step * direction)) for k in (1, 2))
    expected = ((8 * near - far) / (12 * step))[counts]
    found = tg.differential(lambda x: flat(function(x)))(x.copy())(direction)[counts]
    assert may_be_constant or np.any(expected)
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance * np.abs(expected).max(initial=1e-4))
    weights = random.normal(size=value.shape) * counts
    terms = weights[counts] * found
    np.testing.assert_allclose(np.sum(pull_back(weights) * direction), terms.sum(), atol=1e-8 * np.abs(terms).sum())


def named(**cases):
    """Arguments for `pytest.mark.parametrize`."""
    return {"argnames": "function", "argvalues": list(cases.values()), "ids": list(cases)}


def assert_right_with_arguments(function, point, arguments):
    """Twice, against CPython and central differences. Each call has new `arguments()` after the point."""
    steps = [[function(point + sign * step, *arguments()) for sign in (1, -1)] for step in 1e-6 * np.eye(len(point))]
    expected = [function(point, *arguments()), *((up - down) / 2e-6 for up, down in steps)]
    operator = tg.value_with_gradient(function, 0)
    for _ in range(2):
        value, gradient = operator(point, *arguments())
        np.testing.assert_allclose([value, *gradient], expected, 1e-6)
