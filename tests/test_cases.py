"""Small functions with exact gradients, in both modes, with the value and effects of one call in CPython."""

from copy import deepcopy

import numpy as np
import pytest

import tangential as tg
from support.cases import CASES

pytestmark = pytest.mark.parametrize(
    ("function", "arguments", "gradients"), CASES, ids=[row[0].__name__ for row in CASES]
)


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-12)


def call_and_compare(operator, function, arguments):
    """Run an operator that returns (value, derivative), check its value and effects, and return the derivative."""
    ours, theirs = deepcopy(arguments), deepcopy(arguments)
    value, derivative = operator(*ours)
    with np.errstate(all="ignore"):
        assert_close(value, function(*theirs))
    for found, expected in zip(ours, theirs):
        assert_close(found, expected)
    return derivative


def test_compiled(function, arguments, gradients):
    call_and_compare(lambda *copies: (tg.compiled(function)(*copies), None), function, arguments)


def test_reverse_mode(function, arguments, gradients):
    tangents = call_and_compare(tg.value_with_gradient(function, wrt=tg.ALL), function, arguments)
    for found, expected in zip(tangents, gradients, strict=True):
        found = list(found) if isinstance(expected, list) else found
        assert np.shape(found) == np.shape(expected)
        assert_close(found, expected)


def test_forward_mode(function, arguments, gradients):
    differential = call_and_compare(tg.value_with_differential(function, wrt=tg.ALL), function, arguments)
    expected = np.concatenate([np.ravel(gradient) for gradient in gradients])
    _, unflatten = tg.flatten(tg.zero_tangent_vector(arguments))
    assert_close([differential(*unflatten(unit)) for unit in np.eye(len(expected))], expected)
