"""The table of samples through the compiler: values against NumPy and SciPy, and derivatives in both modes.

To keep this short, each sample takes one of its variants, through one mode. Set TANGENTIAL_FULL_TABLE=1 for them all.
"""

import os

import numpy as np
import pytest

import tangential as tg
from support.library_checks import assert_close, check, quietly
from support.samples import arguments_of, table, variants_of

FULL = bool(os.environ.get("TANGENTIAL_FULL_TABLE"))
MODES = ("forward", "reverse")
STEPS = (1e-5, 1e-6, 1e-4, 1e-7, 1e-3)


def is_inexact(value):
    return isinstance(value, (float, complex, np.ndarray, np.generic)) and np.asarray(value).dtype.kind in "fc"


def cases(with_variants):
    for turn, (topic, place, sample) in enumerate(table()):
        if not with_variants:
            yield pytest.param(sample, id=f"{topic}-{place}")
            continue
        pairs = [(variant, mode) for mode in MODES for variant in variants_of(sample)]
        for variant, mode in pairs if FULL or not pairs else [pairs[turn % len(pairs)]]:
            yield pytest.param(sample, variant, mode, id=f"{topic}-{place}-{variant}-{mode}")


def has_derivative(sample):
    return sample.differentiable and any(map(is_inexact, sample.arguments))


def taking_a_tuple(function):
    return lambda arguments: function(*arguments)


def random_tangent(value, seed):
    vector, unflatten = tg.flatten(tg.zero_tangent_vector(value))
    return unflatten(np.random.default_rng(seed).uniform(-1.0, 1.0, len(vector)))


def numbers(value, tangent):
    """The tangent's numbers in the order of the value's leaves, whose shapes and dtypes it must have."""
    parts = [np.zeros(0)]
    for path in tg.key_paths((value,)):
        leaf, part = np.asarray(path.get((value,))), np.asarray(path.get((tangent,)))
        assert (part.shape, part.dtype) == (leaf.shape, leaf.dtype), path
        parts += [part.real.ravel(), part.imag.ravel()]
    return np.concatenate(parts).astype(np.float64)


def in_float64(value):
    return value.astype(np.result_type(value, np.float64)) if isinstance(value, np.ndarray) else value


def differences(sample, variant, direction):
    """Central differences of NumPy's own result, in float64, over a sweep of steps."""

    def result_at(step):
        arguments = enumerate(arguments_of(sample, variant))
        moved = [in_float64(x) + step * in_float64(direction[k]) if is_inexact(x) else x for k, x in arguments]
        result = sample.function(*moved)
        return numbers(result, result)

    return ((result_at(step) - result_at(-step)) / (2 * step) for step in STEPS)


def assert_among(found, estimates, tolerance):
    """Where the function is not finite, differences say nothing."""
    for estimate in estimates:
        finite = np.isfinite(estimate)
        try:
            return assert_close(found[finite], estimate[finite], tolerance)
        except AssertionError as error:
            failure = error
    raise failure


def linear_map(sample, variant, mode):
    """The value and the map, once the value is checked, or None where NumPy raises."""
    operator = tg.value_with_differential if mode == "forward" else tg.value_with_pullback
    pairs = []

    def run(*arguments):
        pairs.append(operator(taking_a_tuple(sample.function))(arguments))
        return pairs[0].value

    return pairs[0] if check(sample, variant, run) else None


@pytest.mark.parametrize("sample", list(cases(False)))
def test_value(sample):
    check(sample, None, tg.compiled(sample.function))


@pytest.mark.parametrize("sample", [case for case in cases(False) if has_derivative(case.values[0])])
def test_derivatives(sample):
    arguments = arguments_of(sample)
    direction = random_tangent(arguments, 0)
    value, differential = linear_map(sample, None, "forward")
    _, pullback = linear_map(sample, None, "reverse")
    with quietly():
        pushed = numbers(value, differential(direction))
        assert_among(pushed, differences(sample, None, direction), max(sample.tolerance or 0.0, 1e-6))
        weights = random_tangent((value,), 1)[0]
        pulled = numbers(arguments, pullback(weights))
    terms = numbers(value, weights) * pushed
    assert abs(pulled @ numbers(arguments, direction) - terms.sum()) <= 1e-9 * (1.0 + np.abs(terms).sum())


@pytest.mark.parametrize(("sample", "variant", "mode"), list(cases(True)))
def test_variant(sample, variant, mode):
    if not has_derivative(sample):
        check(sample, variant, tg.compiled(sample.function))
        return
    if (pair := linear_map(sample, variant, mode)) is None:
        return
    (value, linear), arguments = pair, arguments_of(sample, variant)
    direction, tolerance = random_tangent(arguments, 0), 1e-2 if variant == "float32" else 1e-5
    with quietly():
        estimates = differences(sample, variant, direction)
        if mode == "forward":
            found = numbers(value, linear(direction))
        else:
            weights = random_tangent((value,), 1)[0]
            found = np.array([numbers(arguments, linear(weights)) @ numbers(arguments, direction)])
            estimates = (np.array([numbers(value, weights) @ estimate]) for estimate in estimates)
        assert_among(found, estimates, tolerance)
