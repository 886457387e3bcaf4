import itertools
import math
from dataclasses import dataclass

import numpy as np
import pytest

import tangential as tg
from support.numeric import assert_close, curvatures, slopes


def forward(function):
    return lambda x: tg.differential(function)(x)(1.0)


def pulled(function):
    return lambda x: tg.pullback(function)(x)(1.0)


PAIRS = list(itertools.product([forward, tg.gradient], repeat=2))


@dataclass
class State:
    position: float
    history: list


def overwriting(x):
    cells = np.linspace(0.1, 1.0, 12) * x
    for step in range(5):
        cells[1:] += 0.1 * np.sin(cells[:-1])
        cells[step] *= cells[step + 1]
    return cells.sum()


def stopping_early(x):
    state = State(x, [])
    while True:
        state.position = state.position * 1.5 + 0.1 * math.cos(state.position)
        if state.position > 6.0:
            break
        state.history.append(state.position * x)
    return sum(each**2 for each in state.history)


def recursing(x, depth=6):
    if x > 3.0 or depth == 0:
        return x * x
    return math.sin(x) * recursing(x * 1.4, depth - 1)


@pytest.mark.parametrize(("outer", "inner"), PAIRS)
@pytest.mark.parametrize("function", [overwriting, stopping_early, recursing])
def test_every_nesting(outer, inner, function):
    assert_close(outer(inner(function))(0.7), curvatures(function, 0.7), 1e-4)


@pytest.mark.parametrize(("outer", "inner"), [*PAIRS, (pulled, pulled)])
def test_perturbations_are_not_confused(outer, inner):
    assert outer(lambda x: x * inner(lambda y: x + y)(1.0))(1.0) == 1.0
    assert outer(lambda x: x * inner(lambda y: x * y * y)(x))(3.0) == 54.0


def test_one_operator_at_several_levels():
    assert tg.gradient(tg.gradient(tg.gradient(tg.gradient(math.sin))))(1.0) == pytest.approx(math.sin(1.0))
    assert_close(tg.gradient(forward(tg.gradient(overwriting)))(0.7), slopes(tg.hessian(overwriting), 0.7))


def energy(x, stiffness):
    return stiffness * np.sum(np.diff(x) ** 2) + np.sum(np.cos(x))


FORCE = tg.gradient(energy)


def test_a_gradient_inside_a_differentiated_loop():
    def settle(stiffness):
        x = np.linspace(0.0, 2.0, 10)
        for _ in range(20):
            x -= 0.05 * FORCE(x, stiffness)
        return np.sum(x**2)

    assert_close(tg.gradient(settle)(1.5), slopes(settle, 1.5))
    assert_close(forward(settle)(1.5), slopes(settle, 1.5))
    assert_close(tg.compiled(settle)(1.5), settle(1.5))


def test_newtons_method_inside_a_differentiated_function():
    def minimum(stiffness):
        x = np.full(3, 3.0)
        for _ in range(3):
            cost = lambda y: energy(y, stiffness) + 0.1 * stiffness * y[0] ** 2
            x = x - np.linalg.solve(tg.hessian(cost)(x), tg.gradient(cost)(x))
        return x[2] + tg.jacobian(np.sin)(x)[0, 0] + tg.hessian_vector_product(energy)(x, x, stiffness)[1]

    assert_close(tg.gradient(minimum)(1.5), slopes(minimum, 1.5))


def test_a_linear_map_applied_in_a_loop_after_its_point_has_changed():
    def power_iteration(x):
        point = x.copy()
        value, pull = tg.value_with_pullback(lambda y: np.sin(y) * y[0])(point)
        point[:] = 0.0
        for _ in range(3):
            value = pull(value)
        return value.sum()

    x = np.linspace(0.5, 1.0, 10)
    assert_close(tg.gradient(power_iteration)(x), slopes(power_iteration, x))


def test_the_transpose_of_a_pullback_is_the_differential():
    x, direction = np.linspace(0.5, 1.0, 10), np.arange(10.0)
    function = lambda y: np.cumsum(y**2)
    found = tg.pullback(lambda t: tg.pullback(function)(x)(t))(np.zeros(10))(direction)
    assert_close(found, slopes(function, x) @ direction)


def test_an_inner_function_that_writes_to_what_it_captures():
    def outer(x):
        total = np.zeros(1)

        def inner(y):
            total[0] += x * y * y
            return total[0] * y

        return tg.gradient(inner)(x) + total[0]

    assert tg.value_with_gradient(outer)(2.0) == (32.0, 48.0)


def test_jacobians_nest():
    x = np.array([0.3, 0.8])
    function = lambda y: np.array([y[0] ** 2 * y[1], np.sin(y[1]), y[0]])
    assert_close(tg.jacobian(tg.jacobian(function))(x), curvatures(function, x), 1e-5)
    assert_close(tg.jacobian(tg.gradient(energy), "stiffness")(x, 2.0), [-1.0, 1.0])
    assert tg.gradient(tg.compiled(lambda y: y * y))(3.0) == tg.compiled(tg.gradient(lambda y: y * y))(3.0) == 6.0


def test_a_compiled_function_may_return_an_operator():
    assert tg.compiled(lambda scale: tg.gradient(lambda x: scale * x * x))(2.0)(3.0) == 12.0
