"""Holds a derivative to what central differences of the plain function give."""

import numpy as np

import tangential as tg


def differences(function, x, step=1e-3):
    """Central, and of the fourth order, with the shape `function(x).shape + x.shape`."""
    x = np.asarray(x, float)
    columns = []
    for unit in np.eye(x.size):
        at = [np.asarray(function((x + k * step * unit.reshape(x.shape))[()])) for k in (-2, -1, 1, 2)]
        columns.append((at[0] - 8 * at[1] + 8 * at[2] - at[3]) / (12 * step))
    return np.stack(columns, axis=-1).reshape(columns[0].shape + x.shape)


def assert_close(found, expected, tolerance=1e-7):
    scale = 1 + np.max(np.abs(expected))
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * scale, equal_nan=False)


def assert_right(function, x, expected=None, tolerance=1e-7):
    """The gradient, beside the value that the plain function has."""
    value, gradient = tg.value_with_gradient(function)(x)
    assert_close(value, function(x), 1e-12)
    assert_close(gradient, differences(function, x) if expected is None else expected, tolerance)
