import math
from dataclasses import dataclass

import numpy as np
import pytest

import tangential as tg
from support.numeric import assert_close, assert_derivatives, slopes
from support.rules import VECTOR, refusal


@dataclass
class Pair(tg.Differentiable):
    number: float
    array: np.ndarray


def test_in_plain_python_they_return_their_argument():
    steps = range(3)
    assert tg.without_derivative(VECTOR) is tg.with_derivative(VECTOR, abs) is VECTOR
    assert tg.checkpointed(steps) is steps


def test_without_derivative_of_every_kind_of_value():
    def function(x):
        frozen = tg.without_derivative({"pair": Pair(x[0], x * 2), "list": [x[1], "name", None], "view": x[::-1]})
        return frozen["pair"].number * x[0] + frozen["list"][0] * x[1] + frozen["pair"].array @ x + frozen["view"] @ x

    expected = 2 * VECTOR + VECTOR[::-1] + VECTOR * (np.arange(10) < 2)
    assert_close(tg.gradient(function)(VECTOR), expected)
    assert_close(tg.jacobian(lambda x: x * function(x))(VECTOR)[0, 1:], VECTOR[0] * expected[1:])
    assert_close(tg.hessian(lambda x: x**2 * tg.without_derivative(x))(3.0), 6.0)


def test_without_derivative_is_a_view_that_sees_later_writes():
    def function(x):
        y = x * 1.0
        view = tg.without_derivative(y)
        y *= 2
        return np.sum(view * x)

    value, gradient = tg.value_with_gradient(function)(VECTOR)
    assert_close(value, function(VECTOR))
    assert_close(gradient, 2 * VECTOR)


def test_without_derivative_admits_foreign_code_and_integers():
    foreign = eval("lambda x: x.sum()")
    function = lambda x: x[0] * float(foreign(tg.without_derivative(x))) * int(tg.without_derivative(x[-1]))
    assert_close(tg.gradient(function)(VECTOR)[0], VECTOR.sum())


def test_writes_through_the_results_are_refused():
    def through_constant(x):
        tg.without_derivative(x)[0] = 1.0
        return x.sum()

    def through_hook(x):
        tg.with_derivative(x, lambda t: t)[0] = 1.0
        return x.sum()

    def through_struct(pair):
        tg.without_derivative(pair).number = 1.0
        return pair.number

    def through_a_constant_array(x):
        scratch = np.zeros(10)
        tg.without_derivative(scratch)[0] = 2.0
        return scratch @ x

    refusal("write-through", tg.gradient(through_constant), VECTOR.copy())
    refusal("write-through", tg.gradient(through_hook), VECTOR.copy())
    refusal("write-through", tg.gradient(through_struct), Pair(1.0, VECTOR))
    assert tg.gradient(through_a_constant_array)(VECTOR)[0] == 2.0


def test_a_hook_replaces_the_tangent_of_its_own_uses():
    def function(x):
        clipped = tg.with_derivative(x, lambda t: np.clip(t, -1.0, 1.0))
        return np.sum(clipped**2) + 10 * x[0]

    assert_close(tg.gradient(function)(VECTOR), np.minimum(2 * VECTOR, 1) + 10 * (np.arange(10) == 0))
    refusal("forward-hook", tg.differential(function), VECTOR)
    assert_close(tg.jacobian(lambda x: np.ones(20) * tg.with_derivative(x, lambda t: -t))(1.0), -np.ones(20))
    assert_close(tg.compiled(function)(VECTOR), function(VECTOR))


def test_a_hook_in_a_loop_on_a_struct():
    def function(x):
        pair = Pair(x, np.ones(2) * x)
        for step in range(3):
            pair = tg.with_derivative(pair, lambda t, scale=step + 1.0: t * scale)
            pair = Pair(pair.number * 2, pair.array + 1.0)
        return pair.number + pair.array.sum()

    assert tg.gradient(function)(1.0) == 60.0


def test_a_hook_may_print_log_and_run_any_python(capsys):
    log, last, foreign = [], np.zeros(10), eval("lambda t: t * 2")

    def record(t):
        log.append(t)
        return t

    def keep(t):
        print("kept")
        last[:] = t
        return t

    def function(x):
        y = tg.with_derivative(tg.with_derivative(x, keep), foreign)
        for _ in range(2):
            y = 3 * tg.with_derivative(y, lambda t: record(t))
        return tg.with_derivative(y.sum(), record)

    for _ in range(2):
        log.clear()
        assert_close(tg.gradient(function)(VECTOR), np.full(10, 18.0))
        assert [np.max(each) for each in log] == [1.0, 3.0, 9.0]
        assert (capsys.readouterr().out, last[0]) == ("kept\n", 18.0)


@pytest.mark.parametrize("hook", [print, lambda t: t[1:], eval("lambda t: None")])
def test_a_hook_must_return_a_tangent(hook):
    refusal("hook-result", tg.gradient(lambda x: tg.with_derivative(x, hook).sum()), VECTOR)


def simulate(x, steps=30):
    state = x.copy()
    for step in tg.checkpointed(range(steps)):
        state[1:] += 0.05 * np.sin(state[:-1]) * x[step % 10]
        if state[-1] > 2.2:
            break
    return np.sum(state**2)


def test_a_checkpointed_loop_has_the_same_derivatives():
    assert_derivatives(simulate, VECTOR)
    pullback = tg.pullback(simulate)(VECTOR, 200)
    for _ in range(2):
        assert_close(pullback(1.0), slopes(lambda x: simulate(x, 200), VECTOR))


def test_recomputation_repeats_no_effect(capsys):
    draw = eval("lambda generator: generator.uniform()")

    def noisy(x, generator, counts):
        for step in tg.checkpointed(range(40, 0, -2)):
            print(step)
            counts[0] += 1.0
            x = math.sin(x * counts[0] * 0.1) + x * generator.normal() * float(draw(generator))
        return x

    counts, generator, twin = np.zeros(1), np.random.default_rng(0), np.random.default_rng(0)
    value, gradient = tg.value_with_gradient(noisy)(0.5, generator, counts)
    assert (len(capsys.readouterr().out.split()), counts[0]) == (20, 20)
    assert_close(value, noisy(0.5, twin, np.zeros(1)))
    assert generator.normal() == twin.normal()
    expected = slopes(lambda x: noisy(x, np.random.default_rng(0), np.zeros(1)), 0.5)
    assert gradient == pytest.approx(expected, rel=1e-4)


def test_checkpointed_loops_nest_and_hold_rules_and_lists():
    def cube(x):
        return x**3

    @tg.derivative(of=cube)
    def rule(x):
        return tg.ValueWithPullback(cube(x), lambda t: 3 * x * x * t)

    def function(x):
        seen = []
        for _ in tg.checkpointed(range(7)):
            for _ in tg.checkpointed(range(5)):
                x = x + 0.01 * cube(np.cos(x))
            seen.append(x[0])
        return sum(seen) + x.sum()

    assert_derivatives(function, VECTOR, ["reverse"])
