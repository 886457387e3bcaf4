"""Derivatives by central differences of the function as CPython runs it, and every way to take ours."""

import numpy as np

import tangential as tg


def slopes(function, x, step=1e-5):
    """The Jacobian, of shape `result.shape + x.shape`."""
    if np.ndim(x) == 0:
        return (np.asarray(function(x + step)) - function(x - step)) / (2 * step)
    units = np.eye(x.size).reshape(x.size, *x.shape)
    columns = [(np.asarray(function(x + step * unit)) - function(x - step * unit)) / (2 * step) for unit in units]
    return np.stack(columns, -1).reshape(np.shape(columns[0]) + x.shape)


def curvatures(function, x):
    return slopes(lambda y: slopes(function, y, 2e-4), x, 2e-4)


def assert_close(found, expected, tolerance=1e-6):
    assert np.shape(found) == np.shape(expected)
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


def assert_derivatives(function, x, modes=("reverse", "forward", "second"), like=None):
    """For a scalar result. The reference is `like`, if a rule says something else than the function's body."""
    reference, fresh = like or function, lambda: x.copy() if np.ndim(x) else x
    expected = slopes(reference, x)
    if "reverse" in modes:
        value, gradient = tg.value_with_gradient(function)(fresh())
        assert_close(value, function(fresh()), 1e-12)
        assert_close(gradient, expected)
    if "forward" in modes:
        direction = np.cos(np.arange(np.size(x))).reshape(np.shape(x))[()]
        assert_close(tg.differential(function)(fresh())(direction), np.sum(expected * direction))
    if "second" in modes:
        assert_close(tg.hessian(function)(fresh()), curvatures(reference, x), 1e-4)
