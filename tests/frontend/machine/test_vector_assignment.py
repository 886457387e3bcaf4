"""Assignment between overlapping vectors, where NumPy's result depends on the order in which it copies."""

import itertools
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tangential as tg
from support.agreement import assert_compiles, assert_differentiates


def between_slices(x, count, to, to_step, start, step):
    x[to::to_step][:count] = x[start::step][:count]


@pytest.mark.parametrize("dtype", [float, np.float32, complex, int])
def test_every_pair_of_slices(dtype):
    compiled, starts, steps = tg.compiled(between_slices), range(60, 69), (-3, -2, -1, 1, 2, 3)
    for arguments in itertools.product((0, 1, 2, 5, 19), starts, steps, starts, steps):
        ours, theirs = np.arange(130).astype(dtype), np.arange(130).astype(dtype)
        compiled(ours, *arguments)
        between_slices(theirs, *arguments)
        assert_array_equal(ours, theirs, str(arguments))


def spread(a):
    x = a.ravel()
    x[::2] = x[: len(x) // 2]


def row_from_column(a):
    a[1, :] = a[:, 3]


def column_from_row(a):
    for i in range(len(a)):
        a[:, i] = a[None, len(a) - 1 - i]


def reversed_vectors(a):
    a[1, ::-1] = a[::-1, 3]
    a[2, ::-1] = a[:, 0]


def one_element(a):
    a[:, 1] = a[2, 1:2]


def with_copyto(a):
    np.copyto(a[1], a[:, 3])


def shared_late(a):
    made, target = a * 2.0, a
    for _ in range(2):
        target[1] = made[:, 3]
        target = made
    a += made


@dataclass
class Line:
    values: np.ndarray


def through_objects(a):
    lines = []
    for i in range(len(a)):
        lines.append(Line(a[i]))
        lines.append(Line(a[:, i]))
    for left, right in zip(lines, lines[::-1]):
        left.values[:] = right.values


WRITERS = [
    spread,
    row_from_column,
    column_from_row,
    reversed_vectors,
    one_element,
    with_copyto,
    shared_late,
    through_objects,
]


@pytest.mark.parametrize("size", [4, 20])
@pytest.mark.parametrize("write", WRITERS)
def test_values_and_derivatives(write, size):
    point, weights, direction = np.random.default_rng(size).normal(size=(3, size, size))

    def loss(a):
        b = np.sin(a)
        write(b)
        return np.sum(weights * b**2)

    assert_compiles(write, point)
    assert_differentiates(loss, point)
    gradient = tg.gradient(loss)
    expected = (gradient(point + 1e-6 * direction) - gradient(point - 1e-6 * direction)) / 2e-6
    assert_allclose(tg.hessian_vector_product(loss)(point, direction), expected, atol=1e-6)


@pytest.mark.parametrize("layout", [np.asfortranarray, np.flipud, np.fliplr, np.flip, lambda a: a[::2, 1::2]])
@pytest.mark.parametrize("size", [8, 20])
@pytest.mark.parametrize("write", [row_from_column, column_from_row, reversed_vectors])
def test_layouts_of_the_argument(write, size, layout):
    assert_compiles(write, lambda: (layout(np.arange(size * size, dtype=float).reshape(size, size)),))


def assign(target, source):
    target[:] = source


@pytest.mark.parametrize("size", [4, 20])
def test_arguments_that_overlap(size):
    ours, theirs = np.arange(2.0 * size), np.arange(2.0 * size)
    tg.compiled(assign)(ours[::2], ours[:size])
    assign(theirs[::2], theirs[:size])
    assert_array_equal(ours, theirs)
