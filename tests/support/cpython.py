"""A function against CPython for its value and its effects, and against central differences for its gradient."""

import copy
import dataclasses

import numpy as np
import pytest

import tangential as tg
from tangential._protocols import stored_fields


def assert_same(found, expected, tolerance=1e-11):
    if isinstance(expected, dict):
        assert list(found) == list(expected)
        found, expected = list(found.values()), list(expected.values())
    if isinstance(expected, list | tuple):
        assert type(found) is type(expected) and len(found) == len(expected), (found, expected)
        for these in zip(found, expected):
            assert_same(*these, tolerance)
    elif isinstance(expected, np.ndarray) and expected.dtype.kind not in "fc":
        np.testing.assert_array_equal(found, expected)
    elif isinstance(expected, np.ndarray | float | complex | np.number):
        assert np.shape(found) == np.shape(expected)
        np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)
    elif dataclasses.is_dataclass(expected) or (hasattr(expected, "__dict__") and not callable(expected)):
        assert type(found) is type(expected)
        if type(expected).__module__.partition(".")[0] not in ("numpy", "pandas", "scipy"):
            assert_same(stored_fields(found), stored_fields(expected), tolerance)
    elif not callable(expected) and not isinstance(expected, np.random.Generator):
        assert found == expected


def slope_along(function, point, rest, direction, step):
    def at(distance):
        return function(tg.moved(copy.deepcopy(point), along=distance * direction), *copy.deepcopy(rest))

    return (8 * (at(step) - at(-step)) - (at(2 * step) - at(-2 * step))) / (12 * step)


def assert_gradient_agrees(function, point, *rest, step=1e-5, tolerance=1e-6):
    """With respect to the first argument, along two random directions."""
    ours, theirs = copy.deepcopy((point, *rest)), copy.deepcopy((point, *rest))
    value, gradient = tg.value_with_gradient(function)(*ours)
    assert_same((value, *ours), (function(*theirs), *theirs), 1e-9)
    vector, unflatten = tg.flatten(tg.zero_tangent_vector(point))
    for numbers in np.random.default_rng(0).standard_normal((2, len(vector))):
        direction = unflatten(numbers)
        expected = slope_along(function, point, rest, direction, step)
        assert tg.inner(gradient, direction) == pytest.approx(
            expected, rel=tolerance, abs=tolerance * (1e-3 + abs(value))
        )


def assert_value_agrees(function, *arguments):
    ours, theirs = copy.deepcopy(arguments), copy.deepcopy(arguments)
    assert_same((tg.compiled(function)(*ours), ours), (function(*theirs), theirs))


def assert_identical(found, expected, tolerance):
    """Unlike `assert_same`, it tells the classes of numbers apart."""
    assert type(found) is type(expected), (found, expected)
    if dataclasses.is_dataclass(expected) or (hasattr(expected, "__dict__") and not isinstance(expected, list | dict)):
        found, expected = stored_fields(found), stored_fields(expected)
    if isinstance(expected, dict):
        found, expected = list(found.items()), list(expected.items())
    if isinstance(expected, list | tuple):
        assert len(found) == len(expected), (found, expected)
        for these in zip(found, expected):
            assert_identical(*these, tolerance)
    elif isinstance(expected, np.ndarray | float | complex | np.inexact):
        np.testing.assert_allclose(found, expected, rtol=tolerance, atol=1e-300 * bool(tolerance), strict=True)
    else:
        assert found == expected


def assert_same_outcome(function, *arguments, operator=tg.compiled, tolerance=1e-12, messages=True):
    """The result or the exception, and what the arguments hold afterwards. An `operator` must return the value."""

    def outcome(run):
        given = copy.deepcopy(arguments)
        try:
            with np.errstate(all="ignore"):
                return run(*given), given
        except tg.DifferentiationError:
            raise
        except Exception as error:
            # Python 3.14 quotes the operand of a `math` function.
            return (type(error).__name__, str(error).partition(", got")[0] * messages), given

    try:
        assert_identical(outcome(operator(function)), outcome(function), tolerance)
    except AssertionError as error:
        error.add_note(f"with the arguments {arguments}")
        raise


def differentiated_at(*arguments):
    """Makes a test of a function, which is differentiated with respect to its first parameter."""

    def make(function):
        def test():
            assert_gradient_agrees(function, *arguments)

        return test

    return make


def evaluated_at(*calls):
    """Makes a test of a function's value, for each tuple of arguments."""

    def make(function):
        def test():
            for arguments in calls:
                assert_value_agrees(function, *arguments)

        return test

    return make
