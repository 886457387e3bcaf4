"""Comparing a function of structs under the operators with the same function in plain Python."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tangential as tg
from support.structures import flat, random_tangent
from tangential._protocols import Fill, is_struct, stored_fields


def assert_alike(found, expected, where="", seen=None):
    """The same classes, dtypes and numbers, and the same objects shared outside tangents."""
    seen = {} if seen is None else seen
    # A variable that is a Python float on one path and NumPy's on another is NumPy's.
    found = float(found) if type(found) is np.float64 and type(expected) is float else found
    assert type(found) is type(expected), f"{where}: {found!r} is not like {expected!r}"
    if isinstance(expected, tg.AdditiveArithmetic):
        seen = {}
    elif isinstance(expected, np.ndarray | list | dict) or (is_struct(type(found)) and not isinstance(found, tuple)):
        assert seen.get(("found", id(found))) == seen.get(("expected", id(expected))), f"{where}: the ties differ"
        if ("found", id(found)) in seen:
            return
        seen["found", id(found)] = seen["expected", id(expected)] = where
    if isinstance(expected, np.ndarray | np.generic | float | complex):
        assert (np.shape(found), np.result_type(found)) == (np.shape(expected), np.result_type(expected)), where
        assert_allclose(
            found, expected, rtol=1e-5 if np.result_type(found).char in "fF" else 1e-6, atol=1e-7, err_msg=where
        )
    elif isinstance(expected, Fill):
        assert repr(found) == repr(expected) or found.value == pytest.approx(expected.value), where
    elif is_struct(type(expected)) or isinstance(expected, list | tuple | dict):
        these, those = _parts(found), _parts(expected)
        assert list(these) == list(those), where
        for key in those:
            inner = {} if isinstance(expected, tg.AdditiveArithmetic) else seen
            assert_alike(these[key], those[key], f"{where}/{key}", inner)
    else:
        assert found == expected, where


def _parts(x):
    return stored_fields(x) if is_struct(type(x)) else dict(x) if isinstance(x, dict) else dict(enumerate(x))


def _makers(arguments):
    return arguments[0] if len(arguments) == 1 and callable(arguments[0]) else lambda: copy.deepcopy(arguments)


def assert_compiles(f, *arguments):
    """Its result and its writes. One callable in place of the arguments makes them, for views that a copy loses."""
    make = _makers(arguments)
    ours, theirs = make(), make()
    assert_alike([tg.compiled(f)(*ours), *ours], [f(*theirs), *theirs])


def assert_fails_alike(f, *arguments):
    make = _makers(arguments)
    with pytest.raises(Exception) as expected:
        f(*make())
    ours = make()
    with pytest.raises(expected.type) as found:
        tg.compiled(f)(*ours)
    assert str(found.value) == str(expected.value)
    assert_alike(ours, make())


def assert_differentiates(f, *arguments):
    """The value, the writes and the gradient's structure, and both modes against a central difference."""
    make = _makers(arguments)
    ours, theirs = make(), make()
    value, gradient = tg.value_with_gradient(f)(*ours)
    assert_alike([float(value), *ours], [float(f(*theirs)), *theirs])
    x = make()[0]
    assert_alike(0.0 * gradient, tg.zero_tangent_vector(x))

    def along(tangent):
        x, *rest = make()
        return f(tg.moved(x, along=tangent), *rest)

    direction = random_tangent(np.random.default_rng(0), x)
    size, tolerance = (1e-6, 1e-6) if flat(x).dtype == float and "float32" not in repr(direction) else (1e-2, 1e-2)
    expected = (along(size * direction) - along(-size * direction)) / (2 * size)
    # Moving changes a tied weight along every path at once.
    total = tg.sum_tied(x, direction)
    assert tg.inner(gradient, total) == pytest.approx(expected, rel=tolerance, abs=tolerance)
    assert tg.differential(f)(*make())(total) == pytest.approx(expected, rel=tolerance, abs=tolerance)
