import itertools
from functools import cache

import numpy as np
import pytest

from support.native import agree, entry_of, integer, no_leak, program_of
from tangential._ir.nodes import FLOAT32, FLOAT64, INT, POINTER, ZERO, Attributes, Op

SHAPES = [(0, 3, 3), (3, 3, 0), (2, 3, 4), (9, 8, 7), (1, 30, 20), (30, 1, 20), (30, 20, 1), (1, 1, 400), (400, 1, 1)]
SHAPES += [(13, 1, 19), (1, 3, 9), (300, 1, 2), (7, 25, 3), (13, 31, 2), (5, 50, 9), (70, 66, 3), (2, 17, 70)]
LAYOUTS = {
    "c": lambda rows, columns: (0, columns, 1),
    "fortran": lambda rows, columns: (1, 1, rows),
    "padded": lambda rows, columns: (3, columns + 2, 1),
    "strided": lambda rows, columns: (0, 2 * columns, 2),
    "reversed": lambda rows, columns: (max(rows * columns - 1, 0), -columns, -1),
}
READ_LAYOUTS = {**LAYOUTS, "broadcast": lambda *_: (0, 0, 1), "windows": lambda *_: (0, 1, 1)}


@cache
def product(element, linear, overwrites):
    def fill(b, *operands):
        b.emit(Op.MATMUL, operands, (), Attributes(element=element, linear=linear, overwrites=overwrites))

    return entry_of(fill, *[POINTER, INT, INT, INT] * 3, INT, INT, INT)


def matrix(generator, layout, rows, columns, dtype):
    """A buffer, its layout, and the indices of the matrix's elements."""
    offset, down, across = READ_LAYOUTS[layout](rows, columns)
    buffer = generator.integers(-2, 3, size=3 * (rows + 2) * (columns + 2)).astype(dtype)
    return buffer, (offset, down, across), offset + down * np.arange(rows)[:, None] + across * np.arange(columns)


@pytest.mark.parametrize("overwrites", [False, True])
@pytest.mark.parametrize("linear", [False, True])
@pytest.mark.parametrize(("element", "dtype"), [(FLOAT64, np.float64), (FLOAT32, np.float32)], ids=["64", "32"])
def test_every_layout(element, dtype, linear, overwrites, capfd):
    generator, entry = np.random.default_rng(0), product(element, linear, overwrites)
    cases = itertools.product(SHAPES, ("c", "fortran") if overwrites else LAYOUTS, READ_LAYOUTS, READ_LAYOUTS)
    with no_leak(), np.errstate(invalid="ignore"):
        for (m, n, k), *layouts in cases:
            matrices = [matrix(generator, *each, dtype) for each in zip(layouts, (m, m, k), (n, k, n))]
            if generator.random() < 0.4:
                buffer, _, indices = matrices[generator.integers(1, 3)]
                buffer[generator.permutation(indices.ravel())[:1]] = generator.choice([np.inf, np.nan])
            (target, _, places), a, b = matrices[0], *[buffer[indices] for buffer, _, indices in matrices[1:]]
            terms = a[:, :, None] * b
            if linear:
                terms[(a == 0)[:, :, None] | (b == 0)] = 0
            expected = target.copy()
            expected[places] = terms.sum(axis=1) + (0 if overwrites else target[places])
            entry(*[operand for buffer, layout, _ in matrices for operand in (buffer, *layout)], m, n, k)
            assert np.array_equal(target, expected, equal_nan=True), (m, n, k, layouts)
    assert capfd.readouterr() == ("", "")  # BLAS prints when it dislikes an argument


def test_a_product_of_local_buffers():
    def fill(b, x):
        local, layout = b.allocate(integer(4), FLOAT64, zeroed=True), [ZERO, integer(2), integer(1)]
        b.store(local, ZERO, b.load(x, ZERO, FLOAT64))
        b.emit(Op.MATMUL, [local, *layout, x, *layout, x, *layout, *[integer(2)] * 3], (), Attributes(element=FLOAT64))
        return [b.load(local, integer(index), FLOAT64) for index in range(4)]

    agree(program_of(fill, POINTER), (np.arange(1.0, 5.0),))
