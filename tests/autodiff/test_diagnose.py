"""Rules given by their transposes, what is refused, and the tracing of values that are not finite."""

import math

import numpy as np
import pytest

from support.ir_derivatives import (
    SIZE,
    callback,
    compiled,
    element,
    expand,
    integer,
    mark,
    port,
    program_of,
    pullback,
    pushforward,
    real,
)
from tangential._backend import load
from tangential._backend.compiler import compile_program
from tangential._diagnostics import Location
from tangential._ir.nodes import FLOAT64, INT, ONE, ZERO, Attributes, Op

X = [0.3, -0.7, 0.5]
MODES = {"reverse": pullback, "forward": lambda model: pushforward(model, [1.0, 1.0, 1.0])}


def on_line(b, line):
    b.location = Location("model.py", line, "model")
    return b


def by_pullback(b, x, level, value, scale, linear=True):
    """`value`, whose cotangent t gives `x` the cotangent `scale(t)`."""
    source, target = port(b, 1, level), port(b, 1, level)
    b.store(source, ZERO, mark(b, Op.TANGENT_OF, [x], level))
    with b.inside(b.open(Op.ADJOINT)) as region:
        b.accumulate(source, ZERO, scale(element(b, target, 0)))
    b.emit(Op.ADJOINT, [], [], Attributes(level=level, linear=linear), [region])
    return mark(b, Op.WITH_TANGENT, [b.scalar("detach", value), element(b, target, 0)], level)


@pytest.mark.parametrize("optimized", [False, True])
@pytest.mark.parametrize("mode", MODES)
def test_a_pullback_serves_both_modes_in_a_loop(mode, optimized):
    def model(b, x, level):
        def step(_, carried):
            slope = b.scalar("cos", carried[0])
            return [by_pullback(b, carried[0], level, b.scalar("sin", carried[0]), lambda t: b.multiply(t, slope))]

        return b.repeat(integer(7), [element(b, x, 0)], step)

    z, expected = X[0], 1.0
    for _ in range(7):
        z, expected = math.sin(z), expected * math.cos(z)
    assert compiled(MODES[mode](model), optimized)(X)[0] == pytest.approx(expected, rel=1e-13)


def through_int(b, x, _):
    return [b.convert(b.convert(element(b, x, 0), INT), FLOAT64)]


def through_python(b, x, _):
    return callback(b, lambda z: [z], [element(b, x, 0)], [FLOAT64])


def squared_tangent(b, x, level):
    tangent = mark(b, Op.TANGENT_OF, [element(b, x, 0)], level)
    return [mark(b, Op.WITH_TANGENT, [element(b, x, 1), b.multiply(tangent, tangent)], level)]


def hooked(b, x, level):
    z = element(b, x, 0)
    return [by_pullback(b, z, level, z, lambda t: b.scalar("tanh", t), linear=False)]


def differential_in_python(b, x, level):
    z = element(b, x, 0)
    (tangent,) = callback(b, lambda t: [3 * t], [mark(b, Op.TANGENT_OF, [z], level)], [FLOAT64])
    return [mark(b, Op.WITH_TANGENT, [b.scalar("detach", z), tangent], level)]


def on_equality(b, x, _):
    z = element(b, x, 0)
    return b.branch(b.scalar("equal", z, real(0)), lambda: [real(1)], lambda: [b.scalar("sin", z)])


def as_an_index(b, x, _):
    return [b.load(x, b.scalar("modulo", b.convert(element(b, x, 0), INT), integer(SIZE)), FLOAT64)]


@pytest.mark.parametrize(
    ("model", "mode", "code"),
    [
        (through_int, "reverse", "integer-conversion"),
        (through_python, "forward", "opaque-call"),
        (squared_tangent, "reverse", "nonlinear-map"),
        (hooked, "forward", "forward-hook"),
        (hooked, "reverse", None),
        (differential_in_python, "reverse", "missing-rule"),
        (differential_in_python, "forward", None),
        (on_equality, "reverse", None),
        (lambda b, x, _: [real(2)], "reverse", "constant-result"),
        (as_an_index, "reverse", None),
    ],
)
def test_diagnostics(model, mode, code):
    report = expand(program_of(MODES[mode](lambda b, x, level: model(on_line(b, 5), x, level))))
    assert [(each.code, each.lineno) for each in (*report.errors, *report.warnings)] == [(code, 5)] * bool(code)


def root_of_zero(b, z, _):
    return b.scalar("sqrt", b.scalar("maximum", b.subtract(z, b.scalar("detach", z)), real(0)))


def overflow(b, z, _):
    return b.multiply(b.multiply(z, real(1e300)), real(1e300))


def broken_pullback(b, z, level):
    return by_pullback(b, z, level, z, lambda t: b.multiply(t, real(math.nan)))


def matrix_product(b, z, _):
    target, left, right = (b.allocate(ONE, FLOAT64, zeroed=True) for _ in range(3))
    b.store(left, ZERO, z)
    b.store(right, ZERO, real(math.inf))
    operands = [word for pointer in (target, left, right) for word in (pointer, ZERO, ONE, ONE)]
    b.emit(Op.MATMUL, [*operands, ONE, ONE, ONE], (), Attributes(element=FLOAT64))
    return element(b, target, 0)


def line_that_raises(model, optimized):
    class Raised(Exception):
        pass

    def handler(site):
        def fail(*_):
            raise Raised(site.attributes.failure.exception, site.location.line)

        return fail

    program = program_of(model)
    assert not expand(program, optimized, trace_nonfinite=True).errors
    object_code, sites = compile_program(program)
    with pytest.raises(Raised) as caught:
        load(object_code, [handler(site) for site in sites]).entry(np.array(X))
    assert caught.value.args[0] is FloatingPointError
    return caught.value.args[1]


@pytest.mark.parametrize("optimized", [False, True])
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("culprit", [root_of_zero, overflow, broken_pullback, matrix_product])
def test_tracing_names_the_line_where_a_derivative_stops_being_finite(culprit, mode, optimized):
    def model(b, x, level):
        z = on_line(b, 1).scalar("sin", element(b, x, 0))
        z = culprit(on_line(b, 2), z, level)
        return [on_line(b, 3).multiply(z, b.scalar("detach", element(b, x, 1)))]

    assert not np.isfinite(compiled(MODES[mode](model), optimized)(X)).all()
    assert line_that_raises(MODES[mode](model), optimized) == 2


@pytest.mark.parametrize("mode", MODES)
def test_tracing_changes_no_finite_derivative(mode):
    model = MODES[mode](on_equality)
    assert compiled(model, trace_nonfinite=True)(X)[0] == pytest.approx(math.cos(X[0]))
