import functools

import numpy as np
import pytest

from support.ir_derivatives import SIZE, callback, compiled, element, integer, pullback, real
from support.random_ir import build, nest
from tangential._ir.nodes import FLOAT64, ONE, POINTER, TRUE, ZERO, Attributes

X = [0.3, -0.7, 0.5]


def loop(b, limit, initial, step, checkpointed):
    """`step(counter, *carried)` gives whether to go on, and the next values."""
    with b.inside(b.open_loop(limit)) as body:
        body.outputs = list(step(body.parameters[0], *[body.add_parameter(value.type) for value in initial]))
    return b.close_loop(limit, initial, body, Attributes(checkpointed=checkpointed))[1:]


def simulation(steps, size, checkpointed, in_place):
    def model(b, x, _):
        count = integer(size)

        def advanced(state, i):
            left = b.load(state, b.scalar("maximum", b.subtract(i, ONE), ZERO), FLOAT64)
            change = b.subtract(b.scalar("tanh", b.multiply(left, element(b, x, 1))), b.load(state, i, FLOAT64))
            return b.add(b.load(state, i, FLOAT64), b.multiply(change, b.multiply(element(b, x, 2), real(1 / 9999))))

        def step(_, state):
            following = build(b, (count,), lambda i: advanced(state, i))
            if in_place:
                nest(b, (count,), lambda i: b.store(state, i, b.load(following, i, FLOAT64)), independent=True)
            return [TRUE, state if in_place else following]

        start = build(b, (count,), lambda i: b.scalar("sin", b.add(b.convert(i, FLOAT64), element(b, x, 0))))
        (state,) = loop(b, integer(steps), [start], step, checkpointed)
        return b.repeat(count, [real(0)], lambda i, c: [b.scalar("sum", c[0], b.load(state, i, FLOAT64))])

    return model


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("steps", [-1, 0, 1, 2, 3, 4, 8, 9, 10, 17])
def test_any_number_of_steps(steps, in_place):
    plain, saved = (compiled(pullback(simulation(steps, 70, flag, in_place)), True)(X) for flag in (False, True))
    np.testing.assert_allclose(saved, plain, rtol=1e-11)


def test_an_early_exit():
    def model(checkpointed):
        def fill(b, x, _):
            def step(_, z):
                z = b.add(z, b.scalar("exp", b.multiply(b.scalar("sin", z), element(b, x, 1))))
                return [b.scalar("less", z, real(25)), z]

            return loop(b, integer(100), [element(b, x, 0)], step, checkpointed)

        return fill

    np.testing.assert_allclose(*[compiled(pullback(model(flag)))(X) for flag in (False, True)], rtol=1e-12)


@pytest.mark.parametrize("optimized", [False, True])
def test_prints_and_draws_happen_once(optimized):
    def run(checkpointed):
        generator, printed = np.random.default_rng(0), []

        def refill(noise):
            noise.data = generator.normal(size=SIZE).tolist()

        def model(b, x, _):
            noise = b.allocate(integer(SIZE), FLOAT64, zeroed=True)

            def step(counter, z):
                callback(b, lambda *values: printed.append(values), [counter, z], [])
                (draw,) = callback(b, lambda: [generator.normal()], [], [FLOAT64])
                z = b.scalar("sin", b.add(b.multiply(z, draw), b.multiply(element(b, x, 1), element(b, noise, 2))))
                callback(b, refill, [noise], [], writes=True)
                return [TRUE, z]

            return loop(b, integer(11), [element(b, x, 0)], step, checkpointed)

        return compiled(pullback(model), optimized)(X), printed, generator.normal()

    plain, saved = run(False), run(True)
    np.testing.assert_allclose(saved[0], plain[0], rtol=1e-12)
    assert saved[1:] == plain[1:]


@pytest.mark.parametrize("optimized", [False, True])
def test_the_callers_array_is_written_once(optimized):
    def run(checkpointed):
        def entry(b, x, level):
            state = b.allocate(integer(100), FLOAT64, zeroed=True)

            def model(b, x, _):
                def step(counter):
                    old = b.load(state, b.scalar("shift_right", counter, ONE), FLOAT64)
                    b.accumulate(state, counter, b.scalar("cos", b.multiply(old, element(b, x, 0))))
                    return [TRUE]

                loop(b, integer(10), [], step, checkpointed)
                return [element(b, state, 9)]

            return [*pullback(model)(b, x, level), *[element(b, state, index) for index in range(10)]]

        return compiled(entry, optimized)(X)

    np.testing.assert_allclose(run(True), run(False), rtol=1e-12)


@pytest.mark.parametrize("optimized", [False, True])
def test_a_loop_that_fills_a_list_with_arrays(optimized):
    def model(checkpointed, b, x, _):
        history = b.allocate(integer(5), POINTER)

        def step(counter):
            b.store(history, counter, array := b.allocate(ONE, FLOAT64))
            b.store(array, ZERO, b.scalar("sin", element(b, x, 0)))
            return [TRUE]

        loop(b, integer(5), [], step, checkpointed)
        return [element(b, b.load(history, ONE, POINTER), 0)]

    saved, plain = (compiled(pullback(functools.partial(model, flag)), optimized)(X) for flag in (True, False))
    np.testing.assert_array_equal(saved, plain)
