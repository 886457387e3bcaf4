"""Rules at work in compiled code. Many say something else than their original's body, to show which was used."""

import ctypes
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
import pytest
import scipy.integrate
import scipy.interpolate
import scipy.special
import scipy.stats

import tangential as tg
from support.numeric import assert_close, assert_derivatives, slopes
from support.rules import VECTOR, forget_rules, refusal, sourceless  # noqa: F401
from support.system import C_LIBRARY

S = TypeVar("S")


def c_function(name, count=1):
    function = getattr(ctypes.CDLL(C_LIBRARY), name)
    function.argtypes, function.restype = [ctypes.c_double] * count, ctypes.c_double
    return function


@pytest.mark.parametrize("kind", [tg.ValueWithDifferential, tg.ValueWithPullback])
def test_a_c_function_has_every_order_from_one_rule(kind):
    sinh = c_function("sinh")

    @tg.derivative(of=sinh)
    def rule(x):
        value = sinh(x)
        return kind(value, lambda t: math.sqrt(1 + value * value) * t)

    def total(x):
        result = 0.0
        for each in x:
            result += sinh(each * x[0])
        return result

    assert tg.gradient(sinh)(0.5) == pytest.approx(math.cosh(0.5))
    assert tg.gradient(tg.gradient(sinh))(0.5) == pytest.approx(math.sinh(0.5))
    assert tg.gradient(tg.gradient(tg.gradient(sinh)))(0.5) == pytest.approx(math.cosh(0.5))
    assert_derivatives(total, VECTOR)


def test_the_rule_of_the_manual():
    erf = c_function("erf")

    @tg.derivative(of=erf)
    def erf_rule(x: float) -> tg.ValueWithDifferential[float, Callable[[float], float]]:
        return tg.ValueWithDifferential(erf(x), lambda dx: 2 / math.sqrt(math.pi) * math.exp(-x * x) * dx)

    assert_derivatives(lambda x: erf(x) ** 2, 1.2)


def test_a_rule_for_a_set_serves_its_parts():
    power = c_function("pow", 2)

    @tg.derivative(of=power)
    def rule(x, y):
        value = power(x, y)
        return tg.ValueWithPullback(value, lambda t: (t * value * y / x, t * value * math.log(x)))

    assert_derivatives(lambda x: power(x, 3) + power(2.0, x) + power(x, x), 1.2)


def test_rules_for_separate_parameters_add_up():
    times = sourceless("lambda x, y: x * y")

    @tg.derivative(of=times, wrt="x")
    def left(x: float, y: float):
        return tg.ValueWithPullback(times(x, y), lambda t: t * y)

    assert "`y`" in refusal("outside-rule", tg.gradient(lambda x: times(x, x)), 1.0)

    @tg.derivative(of=times, wrt="y")
    def right(x: float, y: float):
        return tg.ValueWithDifferential(times(x, y), lambda t: t * x)

    assert_derivatives(lambda x: times(math.sin(x), y=x), 1.2)


@pytest.mark.parametrize("kind", [tg.ValueWithDifferential, tg.ValueWithPullback])
def test_arrays_through_an_original_with_no_source(kind):
    cube = sourceless("lambda x: x**3")

    @tg.derivative(of=cube)
    def rule(x):
        def scale(t):
            t *= 3 * x**2
            return t

        return kind(cube(x), scale)

    def function(x):
        y = x * 1.0
        z = cube(y)
        y[:] = 0.0
        z[0] = x[1]
        return np.sum(z * x + cube(x))

    assert_derivatives(function, VECTOR)


def test_a_rule_overrides_compiled_code_and_can_be_replaced():
    def square(x):
        return x * x

    operator = tg.value_with_gradient(lambda x: square(x) + math.erf(x))
    assert operator(0.0) == (0.0, 2 / math.sqrt(math.pi))

    @tg.derivative(of=math.erf)
    def erf_rule(x):
        return tg.ValueWithDifferential(math.erf(x), lambda t: 100.0 * t)

    for slope in (5.0, 6.0):

        @tg.derivative(of=square)
        def rule(x):
            return tg.ValueWithPullback(square(x), lambda t: slope * t)

        assert operator(0.0) == (0.0, 100 + slope)
    slope = 7.0
    assert operator(0.0) == (0.0, 107.0)


def test_rules_for_numpy_reach_every_spelling():
    @tg.derivative(of=np.round)
    def straight_through(a):
        return tg.ValueWithDifferential(np.round(a), lambda t: t)

    @tg.derivative(of=np.tanh)
    def halved(x):
        return tg.ValueWithPullback(np.tanh(x), lambda t: 0.5 * t)

    @tg.derivative(of=scipy.special.struve, wrt=1)
    def struve_rule(order, x):
        slope = scipy.special.struve(order - 1, x) - order / x * scipy.special.struve(order, x)
        return tg.ValueWithDifferential(scipy.special.struve(order, x), lambda t: slope * t)

    assert_close(tg.gradient(lambda x: np.sum(np.round(x) + np.tanh(x)) + np.tanh(x[0]))(np.ones(2)), [2.0, 1.5])
    assert_derivatives(lambda x: np.sum(scipy.special.struve(2, x)), VECTOR)


@dataclass
class Box(tg.Differentiable):
    size: float

    def scaled(self, by):
        return self.size * by

    @staticmethod
    def static(x):
        return x

    @classmethod
    def made(cls, x):
        return cls(x)

    @property
    def area(self):
        return self.size**2

    def __getitem__(self, index):
        return self.size * index

    def __add__(self, other):
        return Box(self.size + other.size)

    def __neg__(self):
        return Box(-self.size)

    def __call__(self, x):
        return self.size + x


class Inheriting(Box):
    pass


class Overriding(Box):
    def scaled(self, by):
        return self.size * by * by


def both_modes(function, x=2.0):
    found = tg.gradient(function)(x)
    assert tg.differential(function)(x)(1.0) == found
    return found


def test_a_method_its_heirs_and_not_an_override():
    @tg.derivative(of=Box.scaled)
    def rule(self, by):
        return tg.ValueWithPullback(self.scaled(by), lambda t: (type(self).TangentVector(size=10 * t), 100 * t))

    assert both_modes(lambda x: Box(x).scaled(x)) == 110.0
    assert both_modes(lambda x: Inheriting(x).scaled(by=3.0)) == 10.0
    assert both_modes(lambda x: Overriding(x).scaled(3.0)) == 9.0
    assert tg.gradient(Box(1.0).scaled)(2.0) == 100.0


def test_a_base_class_rule_may_return_the_base_tangent():
    @tg.derivative(of=Box.scaled, wrt="self")
    def rule(self: Box, by: float):
        return tg.ValueWithPullback(self.scaled(by), lambda t: Box.TangentVector(size=10 * t))

    assert both_modes(lambda x: Inheriting(x).scaled(3.0)) == 10.0


def test_members_of_every_kind():
    @tg.derivative(of=Box.static)
    def static_rule(x):
        return tg.ValueWithDifferential(x, lambda t: 3 * t)

    @tg.derivative(of=Box.made)
    def made_rule(x):
        return tg.ValueWithPullback(Box(x), lambda t: 5 * t.size)

    @tg.derivative(of=Box.area)
    def area_rule(self):
        return tg.ValueWithDifferential(self.area, lambda t: 7 * t.size)

    @tg.derivative(of=Box.__getitem__, wrt="self")
    def item_rule(self, index):
        return tg.ValueWithPullback(self[index], lambda t: Box.TangentVector(size=11 * t))

    @tg.derivative(of=Box.__add__)
    def add_rule(self, other):
        return tg.ValueWithDifferential(self + other, lambda a, b: 13 * a + b)

    @tg.derivative(of=Box.__neg__)
    def negation_rule(self):
        return tg.ValueWithPullback(-self, lambda t: 17 * t)

    @tg.derivative(of=Box.__call__, wrt="x")
    def call_rule(self, x):
        return tg.ValueWithPullback(self(x), lambda t: 19 * t)

    def function(x):
        parts = [Box.static(x), Box(1.0).static(x), Box.made(x).size, Box(x).area, Box(x)[2]]
        return np.array([*parts, (Box(x) + Box(x)).size, (-Box(x)).size, Box(1.0)(x)])

    assert tg.jacobian(function)(2.0).tolist() == [3, 3, 5, 7, 11, 14, 17, 19]
    assert tg.pullback(function)(2.0)(np.ones(8)) == 79


def test_an_initializer():
    class Polar:
        def __init__(self, angle, label="point"):
            self.x, self.label = math.cos(angle), label

    @tg.derivative(of=Polar, wrt="angle")
    def rule(angle, label="point"):
        return tg.ValueWithPullback(Polar(angle, label), lambda t: 23 * t.x)

    @tg.derivative(of=Box)
    def box_rule(size):
        return tg.ValueWithDifferential(Box(size), lambda t: Box.TangentVector(size=29 * t))

    assert both_modes(lambda x: Polar(x).x + Box(x).size) == 52.0


def test_a_rule_inside_its_class():
    @dataclass
    class Spring:
        stiffness: float

        def force(self, x: float) -> float:
            return self.stiffness * x

        @tg.derivative(of=force, wrt="x")
        def force_rule(self, x: float):
            return tg.ValueWithDifferential(self.force(x), lambda t: -self.stiffness * t)

    assert both_modes(lambda x: Spring(3.0).force(x)) == -3.0


def test_where_selects_the_rule_through_generic_callers():
    def same(x: tg.Tensor[S]) -> tg.Tensor[S]:
        return x

    @tg.derivative(of=same, where={S: np.float32})
    def single(x: tg.Tensor[S]):
        return tg.ValueWithPullback(same(x), lambda t: 32 * t)

    @tg.differentiable(where={S: (tg.Differentiable, tg.FloatingPoint)})
    def caller(x: tg.Tensor[S]) -> float:
        return same(x).sum()

    assert tg.gradient(caller)(np.ones(1, np.float32)) == [32]
    assert tg.gradient(caller)(np.ones(1)) == [1]
    assert "FloatingPoint" in refusal("unmet-requirement", tg.gradient(caller), np.ones(1, int))


def test_where_on_a_generic_base_class():
    @dataclass
    class Holder(Generic[S]):
        item: S

        def get(self) -> S:
            return self.item

    class Heir(Holder[S]):
        pass

    @tg.derivative(of=Holder.get, where={S: tg.FloatingPoint})
    def rule(self):
        return tg.ValueWithDifferential(self.get(), lambda t: 3 * t.item)

    assert both_modes(lambda x: Heir(x).get() + Heir([x]).get()[0]) == 4.0


def test_structured_values_and_results():
    def split(box, weights, flag):
        return [box.size * weights[0], box.size], 3, {"rest": weights[1:]}

    @tg.derivative(of=split, wrt=("box", "weights"))
    def rule(box, weights, flag):
        def pullback(t):
            rest = np.concatenate([[t[0][0] * box.size], t[2]["rest"]])
            return Box.TangentVector(size=t[0][0] * weights[0] + t[0][1]), rest

        return tg.ValueWithPullback(split(box, weights, flag), pullback)

    def function(x):
        box = Box(x[1] ** 2)
        pair, count, more = split(box, x, True)
        box.size = 0.0
        return pair[0] * pair[1] * count + np.sum(more["rest"] ** 2)

    assert_derivatives(function, VECTOR)


SCRATCH = np.zeros(10)


@pytest.mark.parametrize("in_python", [False, True])
@pytest.mark.parametrize("kind", [tg.ValueWithDifferential, tg.ValueWithPullback])
@pytest.mark.parametrize("place", ["global", "captured"])
def test_a_scratch_array_keeps_its_values_for_the_linear_map(kind, in_python, place):
    scratch = np.zeros(10)

    def sine(x):
        return np.sin(x)

    def through_global(x):
        SCRATCH[:] = np.cos(x)
        return kind(sine(x), lambda t: SCRATCH * t)

    def through_cell(x):
        scratch[:] = np.cos(x)
        return kind(sine(x), lambda t: scratch * t)

    rule = through_global if place == "global" else through_cell

    def uncompilable(x):
        class Local:
            pass

        return rule(x)

    tg.derivative(of=sine)(uncompilable if in_python else rule)

    def function(x):
        for _ in range(3):
            x = sine(x)
        return x

    expected = slopes(function, VECTOR).diagonal()
    operator = tg.pullback if kind is tg.ValueWithPullback else tg.differential
    linear_map = operator(function)(VECTOR)
    SCRATCH[:] = scratch[:] = 9.0
    assert_close(linear_map(np.ones(10)), expected)


def test_a_rule_may_be_any_python(capsys):
    def area(upper):
        return scipy.integrate.quad(sourceless("lambda t: math.exp(-t * t)"), 0.0, upper)[0]

    calls = []

    @tg.derivative(of=area)
    def rule(upper: float) -> tg.ValueWithPullback[float, Callable[[float], float]]:
        class Local:
            slope = math.exp(-upper * upper)

        print("rule")
        calls.append(upper)
        return tg.ValueWithPullback(area(upper), lambda t: Local.slope * t)

    function = lambda x: area(x) * area(2 * x)
    assert_derivatives(function, 0.4, ["reverse"])
    assert (capsys.readouterr().out, calls) == ("rule\nrule\n", [0.4, 0.8])
    assert_close(tg.jacobian(function)(0.4), slopes(function, 0.4))
    assert "needs a differential rule" in refusal("missing-rule", tg.differential(function), 0.4)


def test_an_unannotated_rule_has_its_effects_once(capsys):
    original = sourceless("lambda x: print('original') or x * x")

    @tg.derivative(of=original)
    def rule(x):
        return tg.ValueWithPullback(original(x), lambda t: 2 * x * t)

    assert tg.check(original, 1.0) == []
    assert capsys.readouterr().out == ""
    assert_close(tg.gradient(lambda x: original(x).sum())(VECTOR), 2 * VECTOR)
    assert capsys.readouterr().out == "original\n"


def test_a_linear_map_that_calls_foreign_code_serves_its_own_mode():
    roll, unroll = sourceless("lambda x: np.roll(x, 1)"), sourceless("lambda x: np.roll(x, -1)")

    def shifted(x):
        return roll(x * x)

    @tg.derivative(of=shifted)
    def differential_rule(x):
        return tg.ValueWithDifferential(shifted(x), lambda t: roll(2 * x * t))

    function = lambda x: np.sum(shifted(x) * x)
    assert_derivatives(function, VECTOR, ["forward"])
    assert "needs a pullback rule" in refusal("missing-rule", tg.gradient(function), VECTOR)

    @tg.derivative(of=shifted)
    def pullback_rule(x):
        return tg.ValueWithPullback(shifted(x), lambda t: 2 * x * unroll(t))

    assert_derivatives(function, VECTOR, ["reverse", "forward"])
    assert_close(tg.jacobian(shifted)(VECTOR), slopes(shifted, VECTOR))


def test_a_rule_that_branches_and_loops():
    def root(a):
        x = a
        while abs(x * x - a) > 1e-15 * a:
            x = 0.5 * (x + a / x)
        return x

    @tg.derivative(of=root)
    def rule(a):
        x = root(a)
        if a > 1.0:
            return tg.ValueWithPullback(x, lambda t: t / (2 * x))
        return tg.ValueWithPullback(x, lambda t: t * x / (2 * a))

    assert_derivatives(lambda x: sum(root(each) * each for each in x), VECTOR)


def test_a_rule_may_use_the_derivative_of_another_function():
    def body(x):
        return np.sin(x) * x[0]

    def outer(x):
        return body(x)

    @tg.derivative(of=outer)
    def rule(x) -> tg.ValueWithPullback:
        return tg.value_with_pullback(body)(x)

    assert_derivatives(lambda x: np.sum(outer(x) ** 2), VECTOR)


def test_a_rule_in_recursion_and_on_constants():
    cosh = c_function("cosh")

    @tg.derivative(of=cosh)
    def rule(x):
        return tg.ValueWithPullback(cosh(x), lambda t: math.sinh(x) * t)

    def recursing(x):
        return x if x > 2.0 else recursing(cosh(x) + 0.1) * cosh(0.5)

    assert_derivatives(recursing, 0.3)


def test_a_rule_that_returns_its_argument_does_not_break_an_alias():
    def same(x):
        return x

    @tg.derivative(of=same)
    def rule(x):
        return tg.ValueWithPullback(same(x), lambda t: -t)

    def function(x):
        y = x * 1.0
        same(y)[0] = 5.0
        return y.sum()

    assert_close(tg.gradient(lambda x: same(x).sum())(VECTOR), -np.ones(10))
    refusal("write-through", tg.gradient(function), VECTOR)


def test_a_ruled_call_may_not_write_to_its_arguments():
    def double(x):
        x *= 2
        return x.sum()

    foreign = sourceless("lambda x: np.multiply(x, 2, out=x).sum()")
    for original in (double, foreign):

        @tg.derivative(of=original)
        def rule(x: tg.Vector) -> tg.ValueWithDifferential[float, Callable]:
            return tg.ValueWithDifferential(original(x), lambda t: 2 * t.sum())

        refusal("ruled-write", tg.gradient(lambda x: original(x)), VECTOR.copy())


@pytest.mark.parametrize(
    "linear_map", [lambda t: t * t, lambda t: t + 1.0, lambda t: 1.0, lambda t: abs(t), lambda t: min(t, 1.0)]
)
@pytest.mark.parametrize("kind", [tg.ValueWithDifferential, tg.ValueWithPullback])
def test_a_map_that_is_not_linear(kind, linear_map):
    def original(x):
        return x

    @tg.derivative(of=original)
    def rule(x):
        return kind(x, linear_map)

    for operator in (tg.gradient, tg.differential):
        refusal("nonlinear-map", operator(original), 1.0)


@pytest.mark.parametrize("kind", [tg.ValueWithDifferential, tg.ValueWithPullback])
@pytest.mark.parametrize("linear_map", [lambda t: t[1:], lambda t: t.sum(), sourceless("lambda t: t[1:]")])
def test_a_tangent_of_the_wrong_shape(kind, linear_map):
    def original(x):
        return x * 1.0

    @tg.derivative(of=original)
    def rule(x):
        return kind(original(x), linear_map)

    operator = tg.pullback if kind is tg.ValueWithPullback else tg.differential
    with pytest.raises(ValueError, match=r"shape \(10,\)") as caught:
        operator(original)(VECTOR)(VECTOR)
    assert isinstance(caught.value, tg.DifferentiationError)
    assert (caught.value.code, caught.value.filename) == ("rule-shape", __file__)
    assert "expected:" in str(caught.value)


def test_a_map_of_the_wrong_arity():
    def original(x, y):
        return x * y

    for kind, linear_map in [(tg.ValueWithDifferential, lambda t: t), (tg.ValueWithPullback, lambda t: t)]:

        @tg.derivative(of=original)
        def rule(x, y):
            return kind(x * y, linear_map)

        assert "expected:" in refusal("rule-linear-map", tg.gradient(original), 1.0, 2.0)


def blur(signal, width):
    return np.convolve(signal, np.arange(1.0, width + 1))


@pytest.mark.parametrize("is_foreign", [False, True])
def test_a_transpose_is_all_that_a_linear_function_needs(is_foreign):
    original = (
        sourceless("lambda signal, width: np.convolve(signal, np.arange(1.0, width + 1))") if is_foreign else blur
    )
    correlate = sourceless("lambda *given: np.correlate(*given)") if is_foreign else np.correlate

    @tg.transpose(of=original, wrt=0)
    def transposed(width: int, t: tg.Vector) -> tg.Vector:
        return correlate(t, np.arange(1.0, width + 1))

    function = lambda x: np.sum(np.sin(original(x * x, 3)))
    assert_derivatives(function, VECTOR)
    assert_close(tg.jacobian(original)(VECTOR, 3), slopes(lambda x: original(x, 3), VECTOR))
    twice = tg.gradient(lambda x: tg.gradient(function)(x)[2])(VECTOR)
    assert_close(twice, tg.hessian(function)(VECTOR)[2])


def test_transposes_for_each_side_of_a_product_and_for_two_parameters():
    times, minus = sourceless("lambda a, b: a * b"), sourceless("lambda a, b: a - b")

    @tg.transpose(of=times, wrt=0)
    def left(b: float, t: float) -> float:
        return times(t, b)

    @tg.transpose(of=times, wrt=1)
    def right(a: float, t: float) -> float:
        return times(a, t)

    @tg.transpose(of=minus, wrt=(0, 1))
    def both(t: float) -> tuple[float, float]:
        return t, -t

    assert_derivatives(lambda x: times(2.0, x) * times(x, 3.0) * minus(x * x, x) * minus(1.0, x), 0.7)
    assert_derivatives(lambda x: times(math.sin(x), x), 0.7)


def test_a_transpose_serves_the_differential_of_a_rule():
    roll = sourceless("lambda x: np.roll(x, 1)")

    @tg.transpose(of=roll, wrt=0)
    def unroll(t: tg.Vector) -> tg.Vector:
        return np.roll(t, -1)

    def shifted(x):
        return roll(x * x)

    @tg.derivative(of=shifted)
    def rule(x):
        return tg.ValueWithDifferential(shifted(x), lambda t: roll(2 * x * t))

    assert_derivatives(lambda x: np.sum(shifted(x) * x), VECTOR)


def test_declarations_limit_what_callers_differentiate():
    @tg.differentiable(wrt="y")
    @tg.differentiable(wrt="z")
    def declared(x: float, y: float, z: float) -> float:
        return x * y * z

    assert tg.gradient(declared)(2.0, 3.0, 5.0) == 10.0
    assert tg.gradient(lambda z: declared(2.0, 3.0, z))(5.0) == 6.0
    refusal("undeclared-parameter", tg.gradient(declared, "x"), 2.0, 3.0, 5.0)
    refusal("undeclared-parameter", tg.gradient(declared, ("y", "z")), 2.0, 3.0, 5.0)
    refusal("undeclared-parameter", tg.gradient(lambda x: declared(x, 3.0, 5.0)), 2.0)
    refusal("undeclared-parameter", tg.gradient(lambda x: declared(2.0, x, x)), 2.0)
    assert tg.hessian(declared)(2.0, 3.0, 5.0) == 0.0


def test_rules_for_methods_of_foreign_objects():
    spline = scipy.interpolate.UnivariateSpline(VECTOR, VECTOR**3, s=0)

    @tg.derivative(of=scipy.interpolate.UnivariateSpline.__call__, wrt="x")
    def spline_rule(self, x):
        return tg.ValueWithDifferential(self(x), lambda t: self(x, 1) * t)

    @tg.derivative(of=scipy.stats.t.cdf, wrt=0)
    def distribution_rule(x, df):
        return tg.ValueWithDifferential(scipy.stats.t.cdf(x, df), lambda t: scipy.stats.t.pdf(x, df) * t)

    assert_derivatives(lambda x: spline(x).sum() * scipy.stats.t.cdf(x[0], 3.0), VECTOR, ["reverse", "forward"])


def test_a_value_of_another_type_is_found_at_first_use():
    def original(x: float) -> float:
        return x

    @tg.derivative(of=original)
    def rule(x):
        return tg.ValueWithPullback(np.ones(2) * x, lambda t: t.sum())

    assert "expected:" in refusal("rule-value", tg.pullback(original), 1.0)
