"""What the linear map of a rule may do."""

import ctypes
import math
from dataclasses import dataclass

import numpy as np
import pytest
import scipy.integrate
import scipy.sparse
import scipy.special

import tangential as tg
from support.numeric import assert_close, assert_derivatives, curvatures
from support.rules import VECTOR, forget_rules, refusal, sourceless  # noqa: F401
from support.system import C_LIBRARY

KINDS = [tg.ValueWithDifferential, tg.ValueWithPullback]
MATRIX = 3 * np.eye(10) + 0.2 * np.cos(np.add.outer(np.arange(10.0), np.arange(10.0)))


def conjugate_gradients(b):
    x, residual, direction = np.zeros_like(b), b.copy(), b.copy()
    while (size := residual @ residual) > 1e-28:
        image = MATRIX @ direction
        step = size / (direction @ image + 1e-300)
        x += step * direction
        residual -= step * image
        direction = residual + (residual @ residual) / size * direction
    return x


@pytest.mark.parametrize(("kind", "mode"), list(zip(KINDS, ["forward", "reverse"])))
def test_an_iterative_solver_serves_its_own_mode(kind, mode):
    def solve(b):
        return conjugate_gradients(b)

    @tg.derivative(of=solve)
    def rule(b):
        return kind(solve(b), conjugate_gradients)

    assert_derivatives(lambda x: np.sum(solve(x) ** 2), VECTOR, [mode])


def test_an_iterative_solver_as_a_transpose_serves_every_order():
    def solve(b):
        return conjugate_gradients(b)

    @tg.transpose(of=solve, wrt=0)
    def transposed(t):
        return conjugate_gradients(t)

    assert_derivatives(lambda x: np.sum(solve(x) ** 3), VECTOR)


def test_a_map_may_solve_a_system_in_every_order():
    def solve(a, b):
        return np.linalg.solve(a, b)

    @tg.derivative(of=solve)
    def rule(a, b):
        x = solve(a, b)
        return tg.ValueWithDifferential(x, lambda da, db: np.linalg.solve(a, db - da @ x))

    assert_derivatives(lambda x: np.sum(solve(MATRIX + np.diag(x), x) ** 2), VECTOR)


@pytest.mark.parametrize("kind", KINDS)
def test_masks_writes_and_the_original_in_a_map(kind):
    def clipped(x):
        return np.maximum(x, 0.7)

    def mirrored(x):
        return 2 * x[::-1] - x.mean()

    @tg.derivative(of=clipped)
    def clipped_rule(x):
        def masked(t):
            t[x < 0.5] = 0.0
            slope = np.where(x > 0.7, 1.0, 0.0)
            slope *= t
            return slope

        return kind(clipped(x), masked)

    @tg.derivative(of=mirrored)
    def mirrored_rule(x):
        return kind(mirrored(x), mirrored)

    assert_derivatives(lambda x: np.sum(mirrored(clipped(x)) ** 2 * x), VECTOR)


def test_only_the_original_runs_in_python_when_only_it_must():
    copy = ctypes.CDLL(C_LIBRARY).memcpy
    copy.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t]
    bell = sourceless("lambda t: math.exp(-t * t)")

    def square(x):
        result, squares = np.empty_like(x), x * x
        copy(result.ctypes.data, squares.ctypes.data, x.nbytes)
        return result

    def area(upper):
        return scipy.integrate.quad(bell, 0.0, upper)[0]

    @tg.derivative(of=square)
    def square_rule(x):
        return tg.ValueWithDifferential(square(x), lambda t: 2 * x * t)

    @tg.derivative(of=area)
    def area_rule(upper):
        return tg.ValueWithDifferential(area(upper), lambda t: math.exp(-upper * upper) * t)

    assert_derivatives(lambda x: np.sum(square(x) * x) * area(x[3]), VECTOR)


@pytest.mark.parametrize("in_python", [False, True])
def test_lists_whose_length_is_not_known(in_python):
    def scaled(xs):
        return [(x * np.ones(2), 1j * x * x) for x in xs]

    def rule(xs):
        return tg.ValueWithPullback(scaled(xs), lambda ts: [a.sum() + 2 * x * b.imag for x, (a, b) in zip(xs, ts)])

    def uncompilable(xs):
        class Local:
            pass

        return rule(xs)

    tg.derivative(of=scaled)(uncompilable if in_python else rule)
    function = lambda x: sum(np.sum(a * a) + (b * b).real for a, b in scaled([math.sin(each) for each in x]))
    assert_derivatives(function, VECTOR, ["reverse"] if in_python else ["reverse", "forward", "second"])


def test_a_hook_on_a_long_list():
    assert list(tg.gradient(lambda xs: sum(tg.with_derivative(xs, lambda t: 2 * t)))([1.0] * 30)) == [2.0] * 30


def test_constants_that_a_map_reads_may_change_afterwards():
    times = sourceless("lambda matrix, x: matrix @ x")

    def weighted(x, weights):
        return x * sum(weights)

    @tg.derivative(of=weighted, wrt=0)
    def rule(x, weights):
        return tg.ValueWithPullback(weighted(x, weights), lambda t: t * sum(weights))

    @tg.transpose(of=times, wrt=1)
    def transposed(matrix, t):
        return times(matrix.T, t)

    def function(x):
        matrix, weights = np.triu(MATRIX), [0.1 for _ in x]
        for _ in range(3):
            x = np.sin(times(matrix, weighted(x, weights)))
            matrix *= 0.5
            weights[0] += 0.3
        return x.sum()

    assert_derivatives(function, VECTOR, ["reverse", "forward"])


def test_optional_fields_fills_keywords_and_variadics():
    @dataclass
    class Pair(tg.Differentiable):
        first: float
        second: float | None

    def original(unused, pair, *, scale=2.0):
        return pair.first * (pair.second or 1.0) * scale

    def total(*xs):
        return sum(xs)

    @tg.derivative(of=original, wrt=("unused", "pair"))
    def rule(unused, pair, *, scale=2.0):
        def pullback(t):
            second = None if pair.second is None else t * scale * pair.first
            return Pair.TangentVector.zero, Pair.TangentVector(first=t * scale * (pair.second or 1.0), second=second)

        return tg.ValueWithPullback(original(unused, pair, scale=scale), pullback)

    @tg.derivative(of=total)
    def total_rule(*xs):
        return tg.ValueWithDifferential(total(*xs), lambda *ts: sum(ts))

    assert_derivatives(lambda x: original(Pair(x, x), Pair(x, x if x > 1 else None), scale=3.0) * total(x, 1.0, x), 1.2)


def test_a_straight_through_rule_for_an_int_result():
    def quantized(x):
        return int(x)

    @tg.derivative(of=quantized)
    def rule(x):
        return tg.ValueWithDifferential(quantized(x), lambda t: t)

    assert tg.value_with_gradient(lambda x: quantized(x) * x)(2.5) == (5.0, 4.5)


def test_a_pullback_that_raises():
    def original(x):
        return x

    def limited(x):
        def pullback(t):
            if x > 1:
                raise OverflowError("too steep")
            return t

        return tg.ValueWithPullback(x, pullback)

    tg.derivative(of=original)(limited)
    assert tg.gradient(original)(0.5) == 1.0
    with pytest.raises(OverflowError, match="too steep"):
        tg.gradient(original)(2.0)

    def limited(x):
        def pullback(t):
            raise NotImplementedError

        return tg.ValueWithPullback(x, pullback)

    tg.derivative(of=original)(limited)
    assert "NotImplementedError" in refusal("rule-linear-map", tg.gradient(original), 0.5)


def test_second_order_through_python_is_refused():
    cube, slope = sourceless("lambda x: x**3"), sourceless("lambda x, t: 3 * x * x * t")

    @tg.derivative(of=cube)
    def rule(x):
        return tg.ValueWithPullback(cube(x), lambda t: slope(x, t))

    assert tg.gradient(cube)(2.0) == 12.0
    assert "higher derivative" in refusal("opaque-call", tg.hessian(lambda x: cube(x)), 2.0)


def test_a_rule_may_not_read_a_differentiated_global():
    shared = np.zeros(1)

    def scaled(x):
        return x * shared[0]

    @tg.derivative(of=scaled)
    def rule(x):
        return tg.ValueWithPullback(scaled(x), lambda t: t * shared[0])

    def function(x):
        shared[0] = x
        return scaled(x)

    assert "not among its arguments" in refusal("outside-rule", tg.gradient(function), 2.0)


def test_a_transpose_under_an_inner_forward_derivative():
    def mirrored(x):
        return 2 * x[::-1]

    @tg.transpose(of=mirrored, wrt=0)
    def transposed(t):
        return mirrored(t)

    function = lambda s: np.sum(mirrored(VECTOR * s * s) ** 3)
    assert_close(tg.gradient(lambda s: tg.differential(function)(s)(1.0))(1.0), curvatures(function, 1.0))


def test_a_differentiated_value_cannot_pass_a_rule_by_way_of_foreign_code():
    double, report = sourceless("lambda x: 2 * x"), sourceless("lambda x: None")
    times = sourceless("lambda x, y: x * y")

    @tg.derivative(of=times, wrt=0)
    def rule(x: float, y: float):
        return tg.ValueWithPullback(times(x, y), lambda t: t * y)

    def reporting(x):
        report(x)
        return times(x, 3.0)

    assert tg.gradient(reporting)(1.0) == 3.0
    refusal("outside-rule", tg.gradient(lambda x: times(x, float(double(x)))), 1.0)
    refusal("outside-rule", tg.gradient(lambda x: times(2.0, double(x))), 1.0)
    with pytest.raises(tg.DifferentiationError):
        tg.gradient(lambda x: np.sum(scipy.sparse.diags(x).power(2) @ VECTOR))(np.ones(10))
    with pytest.raises(tg.DifferentiationError, match=r"`scipy\.special\.voigt_profile`"):
        tg.gradient(lambda x: scipy.special.voigt_profile(x, 1.0, 1.0))(1.0)
