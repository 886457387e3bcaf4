"""Derivatives of random nests of loops over arrays, through every pass and as native code."""

import os

import numpy as np
import pytest

from support.ir_derivatives import SIZE, expand, pullback, pushforward
from support.native import agree, share_every_loop
from support.random_ir import ArrayGenerator, build, integer, outcome, program_of, real
from tangential._ir.nodes import FLOAT64, INT, POINTER
from tangential._optimize import lower

SEEDS = range(*map(int, os.environ.get("TANGENTIAL_SEEDS", "0,12").split(",")))


def program_for(seed, operator, optimized, checkpointed=False):
    def fill(builder, x, n, m, empty):
        def model(builder, x, _):
            def element(*indices):
                position = builder.linear_index(indices, [integer(2)] * len(indices))
                number = builder.load(x, builder.scalar("modulo", position, integer(SIZE)), FLOAT64)
                return builder.scalar("sin", builder.add(number, builder.convert(position, FLOAT64)))

            arrays = [build(builder, extents, element) for extents in ((n,), (n, m), (integer(3),))]
            generator = ArrayGenerator(seed, builder, element(integer(1)), n, m, empty, *arrays)
            generator.checkpointed = checkpointed
            generator.block(2, 8)
            total = real(0)
            for term in (generator.total(), generator.total(), *generator.floats[-2:]):
                total = builder.add(total, builder.scalar("sin", term))
            return [total]

        return operator(model)(builder, x, 0)

    program = program_of(fill, POINTER, INT, INT, INT)
    if not optimized:
        lower(program)
    errors = expand(program, optimized).errors
    assert all("cannot be checkpointed" in error.message for error in errors)
    return program_for(seed, operator, optimized) if errors else program


def check_array_program(seed):
    generator = np.random.default_rng(seed)
    x, direction = generator.uniform(-1, 1, (2, SIZE))
    extents = [int(extent) for extent in generator.integers([2, 2, 0], [6, 5, 3])]

    def evaluate(program, at=x):
        raised, numbers = outcome(program, [at, *extents])
        return raised, numbers[: len(program.entry.body.outputs)]

    gradient = program_for(seed, pullback, optimized=True)
    agree(gradient, (x, *extents))
    value = program_for(seed, lambda model: model, optimized=False)
    raised, slope = evaluate(gradient)
    assert raised == evaluate(value)[0]
    if raised:
        return

    def difference(program):
        return (evaluate(program, x + 1e-6 * direction)[1] - evaluate(program, x - 1e-6 * direction)[1]) / 2e-6

    np.testing.assert_allclose(slope @ direction, difference(value), rtol=1e-4, atol=1e-6)
    forward = program_for(seed, lambda model: pushforward(model, direction), optimized=seed % 2 == 0)
    np.testing.assert_allclose(slope @ direction, evaluate(forward)[1], rtol=1e-9, atol=1e-11)
    saved = program_for(seed, pullback, optimized=seed % 3 != 0, checkpointed=True)
    np.testing.assert_allclose(evaluate(saved)[1], slope, rtol=1e-9, atol=1e-11)
    agree(saved, (x, *extents))
    orders = [lambda f: pushforward(pullback(f), direction, SIZE), lambda f: pullback(pullback(f), direction)]
    first, second = (evaluate(program_for(seed, order, True, seed % 2 == 1))[1] for order in orders)
    np.testing.assert_allclose(first, second, rtol=1e-8, atol=1e-10)
    np.testing.assert_allclose(first, difference(gradient), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("seed", SEEDS)
def test_derivatives_of_array_programs(seed, monkeypatch):
    if seed % 2:
        share_every_loop(monkeypatch)
    check_array_program(seed)
