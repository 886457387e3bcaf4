"""Seeded random calls of the functions with many cases, in CPython, against NumPy and SciPy."""

import itertools
import math

import numpy as np
import pytest
from scipy import optimize, signal

from tangential import _library
from tangential._intrinsics.registry import FUNCTIONS
from tangential._library.numpy import cumulative, indexing, polynomials, reshaping
from tangential._library.scipy import signal as scipy_signal


def random_view(generator):
    shape = generator.integers(1, 5, generator.integers(1, 5))
    array = generator.normal(size=shape)[tuple(slice(None, None, generator.choice([1, 1, 2, -1])) for _ in shape)]
    return array.transpose(generator.permutation(len(shape))) if generator.random() < 0.4 else array


def random_shape(size, generator):
    shape = []
    for _ in range(generator.integers(4)):
        shape.append(generator.choice([n for n in range(1, size + 1) if size % n == 0]))
        size //= shape[-1]
    return (*shape, size)


def random_index(shape, generator):
    items = []
    for extent in shape[: generator.integers(1, len(shape) + 1)]:
        choices = [slice(None), slice(1, None), -1, generator.random(extent) < 0.6]
        choices += [generator.integers(-extent, extent, size) for size in (2, (3, 1), 1)]
        items.append(choices[generator.integers(len(choices))])
    for extra in (None, Ellipsis):
        if generator.random() < 0.3:
            items.insert(generator.integers(len(items) + 1), extra)
    return tuple(items)


def test_reshape_gives_a_view_exactly_where_numpy_does():
    generator = np.random.default_rng(0)
    for _ in range(2000):
        array = random_view(generator)
        shape, order = random_shape(array.size, generator), generator.choice(["C", "F"])
        found, expected = reshaping.reshape(array, shape, order), array.reshape(shape, order=order)
        np.testing.assert_array_equal(found, expected, strict=True)
        assert np.shares_memory(found, array) == np.shares_memory(expected, array)


def test_advanced_indices_read_and_write():
    generator = np.random.default_rng(1)
    for _ in range(2000):
        array = random_view(generator)
        index = random_index(array.shape, generator)
        if not any(isinstance(item, np.ndarray) for item in index):
            continue
        try:
            expected = array[index]
        except IndexError:
            with pytest.raises(IndexError):
                indexing.gather(array, index)
            continue
        np.testing.assert_array_equal(indexing.gather(array, index), expected, strict=True)
        ours, theirs, values = array.copy(), array.copy(), generator.normal(size=expected.shape)
        indexing.scatter(ours, index, values)
        theirs[index] = values
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_convolutions_of_every_pair_of_lengths(mode):
    generator = np.random.default_rng(2)
    pairs = [(polynomials.convolve, np.convolve), (polynomials.correlate, np.correlate)]
    pairs += [(scipy_signal.convolve, signal.convolve), (scipy_signal.correlate, signal.correlate)]
    pairs += [(scipy_signal.fftconvolve, signal.fftconvolve)]
    for n, m, (ours, theirs) in itertools.product(range(1, 7), range(1, 7), pairs):
        a, b = generator.normal(size=n), generator.normal(size=m)
        np.testing.assert_allclose(ours(a, b, mode), theirs(a, b, mode), atol=1e-12, strict=True)
    for shapes in itertools.product([(2, 2), (3, 4), (5, 5)], repeat=2):
        a, b = (generator.normal(size=shape) for shape in shapes)
        for boundary in ("fill", "wrap", "symm"):
            expected = signal.convolve2d(a, b, mode, boundary)
            np.testing.assert_allclose(scipy_signal.convolve2d(a, b, mode, boundary), expected, atol=1e-12)


def test_unwrap_at_half_turns():
    phases = np.random.default_rng(3).integers(-6, 7, 200) * 1.0
    np.testing.assert_allclose(cumulative.unwrap(phases, period=4.0), np.unwrap(phases, period=4.0))


@pytest.mark.parametrize("solver", [optimize.brentq, optimize.bisect])
def test_searches_find_the_same_root_of_many(solver):
    _library.load()
    for rate, level in np.random.default_rng(4).uniform(0.5, 9.0, (200, 2)):

        def function(x):
            return 4 * math.sin(rate * x) + x - level

        assert FUNCTIONS[solver](function, -5.0, 15.0) == pytest.approx(solver(function, -5.0, 15.0), abs=1e-10)


def test_a_system_has_the_same_root_of_many():
    _library.load()
    generator, solved = np.random.default_rng(5), 0
    for _ in range(200):
        matrix, start = generator.normal(size=(3, 3)), generator.normal(size=3)

        def function(x):
            return matrix @ x + np.sin(2 * x) + 0.1 * x**3 - 1

        expected, _, status, _ = optimize.fsolve(function, start, full_output=True)
        if status == 1:
            solved += 1
            np.testing.assert_allclose(FUNCTIONS[optimize.fsolve](function, start), expected, atol=1e-6)
    assert solved > 100
