"""What the compiler itself does for arrays, against NumPy: types, layouts, overlap, errors and refusals."""

import numpy as np
import pytest
import scipy.linalg

import tangential as tg
from support.library_checks import check
from support.samples import Sample, floats, integers

VECTOR, MATRIX, WHOLE = floats(5), floats(3, 4), integers(5)


def weak_scalars(x):
    return (
        (x * 2.0, x + 1, x * np.float64(2), x**0.5, x // 2, x[0] * 2.5, x * 1j, x * np.array(2.0), x * [1, 2, 3, 4, 5]),
        (x.mean(), np.std(x), x @ x, np.linalg.norm(x), np.clip(x, 0, 1), np.where(x > 0, x, 0.0), np.cumsum(x)),
        (np.array([x[0], 1.0]), np.append(x, 1.0), np.dot(x, 2.0), np.multiply(x, 2, dtype=float)),
    )


def whole_numbers(k):
    huge = (k - 3).astype(np.uint64)
    return (
        (k / 2, k * 2.0, k**2, np.mean(k), np.sqrt(k), -k // 2, k // 0, np.clip(k, 0.5, 2), np.sum(k > 1)),
        (k.astype(np.int8) * 100, k.astype(np.uint8) - 3, k.astype(np.int32).sum(), np.int32(3) * k[0]),
        (huge * 1.0, huge > 1, huge > k, huge >> 3, huge * huge, np.maximum(huge, 7)),
    )


def views(a):
    return (
        (a.real, a[...], a[None], a[np.int64(1)], a.astype(float, copy=False), np.asarray(a.T, order="F")),
        (+a, a[np.array(1)], a[True], a[[]], a[range(2)], np.asarray(a[:, ::2], order="C"), np.copy(a, order="F")),
    )


def layouts(a):
    """A result has its operands' order, which decides whether writing to its flattened form reaches it."""
    results = [a.T * 2, a.T + a.T.copy(), np.array(a.T), np.zeros_like(a.T), a.T.astype(complex), -a[:, ::2].T]
    results += [np.where(a.T > 0, a.T, 0), a.copy("F"), np.ones((2, 3), order="F"), a.T * a[:, 0]]
    results[0] += a.T
    results[2][1:] = results[2][:-1] - a.T.sum(0) * a.T.max(1, keepdims=True)[1:]
    for result in tuple(results):
        result.reshape(-1)[1] = 100.0
        result.T.ravel()[2] = 200.0
    return tuple(results)


def orders_of_results(a):
    cube = a[:, :, None] * np.arange(1.0, 5.0)
    results = [a[:, np.array([0, 2])], a[:, a[0] > a[0].min()], np.concatenate([a.T, a.T]), np.sort(a.T)]
    results += [np.roll(a.T, 1, 0), np.pad(a.T, 1), np.vander(a[0]), scipy.linalg.cholesky(a @ a.T + np.eye(len(a)))]
    results += [
        cube.transpose(1, 0, 2) * 2,
        np.zeros_like(cube.transpose(0, 2, 1)),
        np.moveaxis(cube, -1, 0).astype(float),
    ]
    for result in tuple(results):
        result.ravel()[1] = 100.0 * a[0, 0]
    return tuple(results)


def overlapping(x):
    x[1:] += x[:-1]
    np.add(x[1:], x[:-1], out=x[:-1])
    x[::-1] = x
    x += x[0]
    x[[0, 0, 1]] += 1


def through_attributes(a):
    z = a + 0j
    z.imag = 2.0
    a.T.flat = [1.0, 2.0, 3.0]
    return z


def assign(array, index, value):
    array[index] = value


def add_in_place(array, other):
    array += other


AGREE = {
    "weak scalars": Sample(None, weak_scalars, np.abs(VECTOR).astype(np.float32), tolerance=1e-5),
    "whole numbers": Sample(None, whole_numbers, WHOLE),
    "views and copies": Sample(None, views, MATRIX),
    "layouts of small arrays": Sample(None, layouts, MATRIX),
    "layouts of large arrays": Sample(None, layouts, floats(11, 13)),
    "orders of small results": Sample(None, orders_of_results, MATRIX),
    "orders of large results": Sample(None, orders_of_results, floats(11, 13)),
    "the square of a mask": Sample(None, lambda x: (x > 0) ** 2, VECTOR),
    "overlap in a small array": Sample(None, overlapping, VECTOR),
    "overlap in a large array": Sample(None, overlapping, floats(100)),
    "assigned attributes": Sample(None, through_attributes, MATRIX),
    "an index out of range": Sample(None, lambda x, i: x[i], VECTOR, -6, raises=IndexError),
    "an array of indices out of range": Sample(None, lambda x, k: x[k + 5], VECTOR, WHOLE, raises=IndexError),
    "a float as an index": Sample(None, lambda x: x[1.0], VECTOR, raises=IndexError),
    "a float in a slice": Sample(None, lambda x: x[:1.5], VECTOR, raises=TypeError),
    "too many indices": Sample(None, lambda x: x[0, 0], VECTOR, raises=IndexError),
    "a short mask": Sample(None, lambda x: x[x[:3] > 0], VECTOR, raises=IndexError),
    "shapes that do not broadcast": Sample(None, lambda x: x + x[2:], floats(20), raises=ValueError),
    "a ragged list": Sample(None, lambda x: np.array([x, x[:2]]), VECTOR, raises=ValueError),
    "a negative extent": Sample(None, lambda n: np.zeros(n), -1, raises=ValueError),
    "an unknown order": Sample(None, lambda n: np.zeros(n, order="Q"), 3, raises=ValueError),
    "a copy that is forbidden": Sample(None, lambda x: np.array(x, "f", copy=False), VECTOR, raises=ValueError),
    "a cast that is forbidden": Sample(None, lambda x: x.astype("f", casting="safe"), VECTOR, raises=TypeError),
    "an int too large for the array": Sample(None, lambda k, n: k + n, WHOLE.astype("b"), 300, raises=OverflowError),
    "storing too large an int": Sample(None, assign, WHOLE.astype("b"), 0, 300, raises=OverflowError),
    "storing NaN as an int": Sample(None, assign, WHOLE, 0, np.nan, raises=ValueError),
    "storing a vector in an element": Sample(None, assign, VECTOR, 0, floats(2), raises=ValueError),
    "adding floats to ints in place": Sample(None, add_in_place, WHOLE, 1.5, raises=TypeError),
    "growing in place": Sample(None, add_in_place, floats(1), VECTOR, raises=ValueError),
}


@pytest.mark.parametrize("name", AGREE)
def test_agrees_with_numpy(name):
    sample = AGREE[name]
    assert check(sample, None, tg.compiled(sample.function)) == (sample.raises is None)


def test_an_int_to_a_power_that_may_be_negative():
    power = tg.compiled(lambda k: 10**k)
    assert [repr(power(k)) for k in (2, 3, -3)] == ["100", "1000", "0.001"]
    powers = tg.compiled(lambda x: [2**k for k in range(-2, len(x))])
    assert powers(floats(20)) == [2**k for k in range(-2, 20)]


def stored_as_ints(x, index):
    whole = np.zeros(len(x), int)
    whole[index] = x[index]
    return whole.sum() * x[1]


MASKED = np.ma.array(VECTOR, mask=VECTOR > 0)
REFUSED = {
    "astype to int": lambda x: np.sum(x.astype(int) * x),
    "an array of ints": lambda x: np.sum(np.array(x, dtype=int) * x),
    "an int scalar": lambda x: np.int64(x[0]) * x[1],
    "a sum in ints": lambda x: np.sum(x, dtype=int) * x[1],
    "filling ints": lambda x: np.sum(np.full_like(WHOLE, x[0])) * x[1],
    "storing an element as an int": lambda x: stored_as_ints(x, 0),
    "storing a slice as ints": lambda x: stored_as_ints(x, slice(None)),
    "storing ints through a mask": lambda x: stored_as_ints(x, x > 0),
    "reading the bits": lambda x: np.sum(x.view(np.int64)) * x[1],
    "going through bytes": lambda x: np.sum(np.frombuffer(x.tobytes())) * x[1],
    "a keyword of a ufunc": lambda x: np.sum(np.add(x, 1, casting="unsafe")),
    "making a masked array": lambda x: np.sum(np.ma.array(x)) * x[0],
    "a masked operand": lambda x: np.sum(x * MASKED),
    "a masked array in a list": lambda x: np.sum(np.column_stack([x, MASKED])),
    "a masked bound": lambda x: np.sum(np.clip(x, MASKED, None)),
    "making a matrix": lambda x: np.sum(np.matrix(x) * 2) * x[0],
    "a matrix operand": lambda x: np.sum(np.matrix(np.eye(5)) * x[:, None]),
}


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("name", REFUSED)
def test_refused(name):
    with pytest.raises(tg.DifferentiationError) as caught:
        tg.gradient(REFUSED[name])(VECTOR)
    assert caught.value.filename == __file__


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("cls", [np.ma.array, np.matrix])
def test_a_subclass_is_refused_as_an_argument(cls):
    with pytest.raises(tg.DifferentiationError):
        tg.gradient(lambda a: np.sum(a * a))(cls(np.eye(2)))


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_a_view_of_a_subclass_cannot_be_written():
    def clear(matrix):
        np.einsum("ii->i", matrix)[0] = 0.0

    with pytest.raises(tg.DifferentiationError, match="holds only a copy"):
        tg.compiled(clear)(np.matrix(np.eye(2)))


def test_a_result_follows_the_order_of_an_argument_that_is_only_read():
    def function(x, data):
        scaled = x * data[1:]
        scaled.ravel()[1] = 100.0 * x
        return scaled.sum()

    both = tg.value_with_gradient(function, 0, strict=True)
    for data in (floats(11, 13), np.asfortranarray(floats(11, 13)), floats(11, 26)[:, ::2]):
        assert both(2.0, data) == pytest.approx((function(2.0, data), function(1.0, data)))
    slopes = tg.gradient(function, 1, strict=True)(2.0, np.asfortranarray(MATRIX))
    assert slopes.tolist() == [[0.0] * 4, [2.0] * 4, [2.0] * 4]


def test_a_differentiated_argument_keeps_its_order():
    def function(a):
        a.ravel()[1] = 0.0
        a.T.ravel()[1] = 3.0
        return np.sum(a * a)

    ours, theirs = (np.asfortranarray(floats(11, 13)) for _ in range(2))
    value, slopes = tg.value_with_gradient(function, strict=True)(ours)
    assert (value, ours.tolist()) == (pytest.approx(function(theirs)), theirs.tolist())
    theirs[1, 0] = 0.0
    assert slopes == pytest.approx(2 * theirs)
