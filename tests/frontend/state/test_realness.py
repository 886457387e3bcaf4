"""A result that is real or complex as the numbers decide has the dtype that NumPy gives it."""

import numpy as np
import pytest
import scipy.linalg

import tangential as tg
from support.cpython import assert_gradient_agrees

PRODUCERS = {
    "eigvals": lambda c: np.linalg.eigvals(np.array([[3.0, 1.0], [c, 2.0]])),
    "eig": lambda c: np.linalg.eig(np.array([[3.0, 1.0], [c, 2.0]]))[1][0],
    "roots": lambda c: np.roots(np.array([1.0, -5.0, 6.0 - c])),
    "scipy's eigvals": lambda c: scipy.linalg.eigvals(np.array([[3.0, 1.0], [c, 2.0]])),
}
FOREIGN = {
    "sqrt": lambda a: np.emath.sqrt(a[0]),
    "logm": lambda a: scipy.linalg.logm(a)[0],
    "sqrtm": lambda a: scipy.linalg.sqrtm(a)[0],
}
TESTS = {
    "iscomplexobj": np.iscomplexobj,
    "isrealobj": np.isrealobj,
    "dtype": lambda found: (2 * found).dtype.kind == "c",
    "isinstance": lambda found: isinstance(found[0], complex),
    "root": lambda found: np.isnan(np.sqrt(found - 100.0)).any(),
}
CASES = [*((name, "isrealobj") for name in PRODUCERS), *(("eigvals", name) for name in TESTS if name != "isrealobj")]


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize(("producer", "test"), CASES)
def test_the_librarys_results(producer, test):
    produce, ask = PRODUCERS[producer], TESTS[test]

    def function(c):
        found = produce(c)
        return (2.0 if ask(found) else 3.0) * np.sum(np.abs(found) ** 3)

    for c in (1.0, -1.0):
        slope = (function(c + 1e-6) - function(c - 1e-6)) / 2e-6
        assert tg.value_with_gradient(function)(c) == pytest.approx((function(c), slope), rel=1e-6)


@pytest.mark.parametrize("signs", [(1.0, -1.0), (-1.0, 1.0)])
@pytest.mark.parametrize("producer", FOREIGN)
def test_foreign_results(producer, signs):
    produce = FOREIGN[producer]

    def function(x, a):
        found = produce(a)
        if np.iscomplexobj(found):
            found = found.imag
        return x * np.sum(found)

    for sign in signs:
        a = np.array([[2.0 * sign, 0.5], [0.5, 3.0]])
        assert tg.gradient(function, wrt=0)(1.0, a) == pytest.approx(function(1.0, a))


def test_a_foreign_number():
    def function(x, c):
        root = np.emath.sqrt(c)
        return x * (root if np.isrealobj(root) else -abs(root))

    assert [tg.gradient(function, wrt=0)(1.0, c) for c in (4.0, -9.0)] == [2.0, -3.0]


def test_the_real_arm_is_real():
    def function(c):
        found = PRODUCERS["roots"](c)
        return found.max() if np.isrealobj(found) else found.real.sum()

    assert tg.value_with_gradient(function)(2.0) == pytest.approx((4.0, 1 / 3))
    assert tg.value_with_gradient(function)(-2.0) == pytest.approx((5.0, 0.0))


def test_emath_needs_no_test():
    gradient = tg.gradient(lambda x, c: x * abs(np.emath.sqrt(c)), wrt=0)
    assert [gradient(1.0, c) for c in (4.0, -9.0)] == [2.0, 3.0]


def test_an_earlier_test_leaves_a_real_result_real():
    def function(x, a):
        assert np.isrealobj(a)
        return x * np.max(scipy.linalg.sqrtm(a))

    assert tg.gradient(function, wrt=0)(1.0, np.diag([4.0, 9.0])) == pytest.approx(3.0)


def test_the_largest_eigenvalue_is_a_real_result():
    matrix = np.array([[1.0, 2.0], [0.5, 3.0]])
    assert_gradient_agrees(lambda x: max(np.linalg.eigvals(matrix + x * np.tri(2))).real, 0.7)
    if np.isrealobj(np.linalg.eigvals(matrix)):
        assert_gradient_agrees(lambda x: max(np.linalg.eigvals(matrix + x * np.tri(2))), 0.7)
