"""Random programs with loops, early exits, aliases, records, lists, recursion and rules, against finite differences."""

import os
import random

import numpy as np
import pytest

from support.interpreter import Buffer, run
from support.ir_derivatives import (
    SIZE,
    compiled,
    differences,
    element,
    escaping,
    expand,
    integer,
    jacobian,
    mark,
    program_of,
    pullback,
    pushforward,
    real,
)
from tangential._ir.builder import Builder
from tangential._ir.nodes import FLOAT64, INT, ONE, POINTER, TRUE, ZERO, Attributes, Function, Op

SEEDS = range(*map(int, os.environ.get("TANGENTIAL_SEEDS", "0,10").split(",")))
OUTPUTS = 2


class Pool:
    """The values in scope. Every array has four elements, and a record holds an array and a float."""

    def __init__(self, floats, arrays, records=(), indices=()):
        self.floats, self.arrays, self.records, self.indices = map(list, (floats, arrays, records, indices))

    def copy(self):
        return Pool(self.floats, self.arrays, self.records, self.indices)


class Generator:
    def __init__(self, seed, builder, level, checkpointed):
        self.random, self.builder, self.level = random.Random(seed), builder, level
        self.functions, self.checkpointed = [], checkpointed

    def recent(self, values):
        return self.random.choice(values[-3:] if self.random.random() < 0.6 else values)

    def index(self, pool):
        start = integer(self.random.randrange(4))
        if pool.indices and self.random.random() < 0.7:
            return self.builder.scalar("modulo", self.builder.add(self.random.choice(pool.indices), start), integer(4))
        return start

    def number(self, pool):
        builder, choice = self.builder, self.random.random()
        if choice < 0.35:
            return builder.load(self.recent(pool.arrays), self.index(pool), FLOAT64)
        if choice < 0.45 and pool.records:
            return builder.load(self.recent(pool.records), ONE, FLOAT64, "number")
        return real(self.random.uniform(-1, 1)) if choice > 0.93 else self.recent(pool.floats)

    def expression(self, pool):
        builder, name = self.builder, self.random.choice(["add", "subtract", "multiply", "multiply", "select"])
        operands = [self.condition(pool)] if name == "select" else []
        value = builder.scalar(name, *operands, self.number(pool), self.number(pool))
        return builder.scalar(self.random.choice(["sin", "tanh", "cos", "negate"]), value)

    def condition(self, pool):
        return self.builder.scalar("less", self.number(pool), real(self.random.uniform(-0.3, 0.8)))

    def block(self, pool, depth):
        simple = [self.scalar, self.store, self.store, self.array, self.record, self.product, self.grown, self.rule]
        nested = [self.branch, self.loop, self.loop, self.call] * 2 if depth else []
        for _ in range(self.random.randint(2, 4)):
            self.random.choice(simple + nested)(pool, depth - 1)

    def scalar(self, pool, _):
        pool.floats.append(self.expression(pool))

    def store(self, pool, _):
        builder, array, choice = self.builder, self.recent(pool.arrays), self.random.random()
        if choice < 0.05:
            builder.emit(Op.CLEAR, [array])
        else:
            value = real(0.3) if choice < 0.2 else self.expression(pool)
            (builder.store if choice < 0.7 else builder.accumulate)(array, self.index(pool), value)

    def array(self, pool, _):
        builder, array = self.builder, self.builder.allocate(integer(4), FLOAT64)

        def fill(index, _):
            inner = pool.copy()
            inner.indices.append(index)
            builder.store(array, index, self.expression(inner))
            return []

        builder.repeat(integer(4), [], fill, independent=True)
        pool.arrays.append(array)

    def record(self, pool, _):
        builder, choice = self.builder, self.random.random()
        if not pool.records or choice < 0.2:
            pool.records.append(builder.allocate(integer(2), INT, zeroed=True, references=1))
            builder.store(pool.records[-1], ZERO, self.recent(pool.arrays), "array")
        elif choice < 0.4:
            builder.store(self.recent(pool.records), ZERO, self.recent(pool.arrays), "array")
        builder.store(self.recent(pool.records), ONE, self.expression(pool), "number")
        pool.arrays.append(builder.load(self.recent(pool.records), ZERO, POINTER, "array"))

    def product(self, pool, _):
        builder, two = self.builder, integer(2)
        target = builder.allocate(integer(4), FLOAT64, zeroed=True)
        left, right = ([self.recent(pool.arrays), ZERO, *self.random.sample([ONE, two], 2)] for _ in range(2))
        builder.emit(Op.MATMUL, [target, ZERO, two, ONE, *left, *right, two, two, two], (), Attributes(element=FLOAT64))
        for index in range(4):
            builder.store(target, integer(index), builder.scalar("tanh", element(builder, target, index)))
        pool.arrays.append(target)

    def grown(self, pool, _):
        builder, array = self.builder, self.builder.allocate(ZERO, FLOAT64)

        def append(index, _):
            builder.emit(Op.RESERVE, [array, builder.add(index, ONE)], (), Attributes(element=FLOAT64))
            builder.store(array, index, self.expression(pool))
            return []

        builder.repeat(integer(4), [], append)
        pool.arrays.append(array)

    def rule(self, pool, _):
        """sin(x), whose derivatives at every level come from a rule."""
        builder, x = self.builder, self.number(pool)
        value = builder.scalar("sin", builder.scalar("detach", x))
        for level in range(1, self.level + 1):
            tangent = builder.multiply(builder.scalar("cos", x), mark(builder, Op.TANGENT_OF, [x], level))
            value = mark(builder, Op.WITH_TANGENT, [value, tangent], level)
        pool.floats.append(value)

    def results(self, pool):
        return [self.expression(pool), self.recent(pool.arrays)]

    def receive(self, pool, values):
        pool.floats.append(values[0])
        if self.random.random() < 0.7:
            pool.arrays.append(values[1])

    def branch(self, pool, depth):
        def side():
            inner = pool.copy()
            self.block(inner, depth)
            return self.results(inner)

        self.receive(pool, self.builder.branch(self.condition(pool), side, side))

    def loop(self, pool, depth):
        builder, inner, initial = self.builder, pool.copy(), self.results(pool)
        limit = self.index(pool) if self.random.random() < 0.4 else integer(self.random.choice([2, 5]))
        with builder.inside(builder.open_loop(limit)) as body:
            inner.indices.append(body.parameters[0])
            self.receive(inner, [body.add_parameter(FLOAT64), body.add_parameter(POINTER)])
            total = body.add_parameter(FLOAT64)
            self.block(inner, depth)
            again = self.condition(inner) if self.random.random() < 0.3 else TRUE
            body.outputs = [again, *self.results(inner), builder.add(total, self.expression(inner))]
        attributes = Attributes(checkpointed=True) if self.random.random() < 0.6 and self.checkpointed else Attributes()
        _, *final, total = builder.close_loop(limit, [*initial, real(0.0)], body, attributes)
        pool.floats.append(builder.scalar("sin", total))
        self.receive(pool, final)

    def call(self, pool, depth):
        if not self.functions or self.random.random() < 0.5:
            self.functions.append(self.function(max(depth - 1, 0)))
        self.receive(pool, self.invoke(self.random.choice(self.functions), integer(self.random.randrange(3)), pool))

    def invoke(self, function, fuel, pool):
        return self.builder.emit(
            Op.CALL, [fuel, *self.results(pool)], [FLOAT64, POINTER], Attributes(function=function)
        ).results

    def function(self, depth):
        function, outer = Function("helper"), self.builder
        builder = self.builder = Builder(function.body)
        fuel, number, array = (function.body.add_parameter(type) for type in (INT, FLOAT64, POINTER))
        pool = Pool([number], [array], [], [fuel])
        self.block(pool, depth)
        if self.random.random() < 0.5:
            deeper = lambda: self.invoke(function, builder.subtract(fuel, ONE), pool)
            self.receive(pool, builder.branch(builder.scalar("less", ZERO, fuel), deeper, lambda: self.results(pool)))
        function.body.outputs = self.results(pool)
        self.builder = outer
        return function


def random_model(seed, checkpointed=False):
    def model(builder, x, level):
        generator = Generator(seed, builder, level, checkpointed)
        floats = [element(builder, x, index) for index in range(SIZE)]
        # A constant array and a record of it, both made before the derivative's region.
        with builder.inside(builder.region.parent if level else builder.region):
            outer = Pool([real(0.4)], [builder.allocate(integer(4), FLOAT64, zeroed=True)])
            generator.array(outer, 0)
            generator.record(outer, 0)
        array = builder.allocate(integer(4), FLOAT64)
        for index in range(4):
            builder.store(array, integer(index), floats[index % SIZE])
        pool = Pool(floats, [*outer.arrays[1:], array], outer.records)
        for _ in range(2):
            generator.block(pool, 2)
        totals = [real(0.0)] * OUTPUTS
        values = pool.floats[SIZE:] + [element(builder, array, seed % 4) for array in pool.arrays[-4:]]
        for index, value in enumerate(values):
            totals[index % OUTPUTS] = builder.add(totals[index % OUTPUTS], value)
        return [builder.multiply(total, factor) for total, factor in zip(totals, floats)]

    return model


def point(seed):
    return np.random.default_rng(seed).uniform(-1, 1, SIZE)


@pytest.mark.parametrize("optimized", [False, True])
@pytest.mark.parametrize("seed", SEEDS)
def test_first_derivatives(seed, optimized):
    model, x, direction, weights = random_model(seed), point(seed), point(seed + 1), point(seed + 2)[:OUTPUTS]
    modes = [(True,), (False,), (True, False, True)][seed % 3]
    matrix, *others = compiled(jacobian(model, OUTPUTS, modes), optimized)(x).reshape(-1, OUTPUTS, SIZE)
    np.testing.assert_allclose(matrix, differences(compiled(model), x), rtol=1e-5, atol=1e-7)
    exact = {"rtol": 1e-10, "atol": 1e-12}
    for other in others:
        np.testing.assert_allclose(other, matrix, **exact)
    forward = compiled(pushforward(model, direction, OUTPUTS), optimized, quick=seed % 2 == 0)(x)
    np.testing.assert_allclose(forward, matrix @ direction, **exact)
    np.testing.assert_allclose(compiled(pullback(model, weights), optimized)(x), weights @ matrix, **exact)
    transposed = seed % 4 != 0
    linear = escaping(model, OUTPUTS, x, transposed, optimized)
    for vector in (weights, weights[::-1]) if transposed else (direction, direction[::-1]):
        np.testing.assert_allclose(linear(vector), vector @ matrix if transposed else matrix @ vector, **exact)


@pytest.mark.parametrize("seed", SEEDS)
def test_second_derivatives(seed):
    model, x, direction, weights = random_model(seed), point(seed), point(seed + 1), point(seed + 2)[:OUTPUTS]
    optimized, gradient = seed % 2 == 0, pullback(model, weights)
    slope = pushforward(model, direction, OUTPUTS, interleaved=seed % 3 != 0)
    expected = differences(compiled(gradient), x) @ direction
    orders = [pushforward(gradient, direction, SIZE), pullback(gradient, direction), pullback(slope, weights)]
    for derived in orders:
        np.testing.assert_allclose(compiled(derived, optimized)(x), expected, rtol=1e-5, atol=1e-6)
    twice = compiled(pushforward(slope, direction, OUTPUTS), optimized)(x)
    np.testing.assert_allclose(twice @ weights, expected @ direction, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("seed", SEEDS)
def test_checkpointing_changes_no_derivative(seed):
    x, direction, weights, optimized = point(seed), point(seed + 1), point(seed + 2)[:OUTPUTS], seed % 2 == 0
    plain, model = random_model(seed), random_model(seed, checkpointed=True)
    program = program_of(jacobian(model, OUTPUTS, [True]))
    if errors := expand(program, optimized).errors:
        assert all("cannot be checkpointed" in error.message for error in errors)
        return
    expected = compiled(jacobian(plain, OUTPUTS, [False]))(x)
    np.testing.assert_allclose(run(program, Buffer(x)), expected, rtol=1e-10, atol=1e-12)
    if errors := expand(program_of(pushforward(pullback(model, weights), direction, SIZE)), optimized).errors:
        assert all("differentiated twice" in error.message for error in errors)
        return
    second = [compiled(pushforward(pullback(f, weights), direction, SIZE), optimized)(x) for f in (plain, model)]
    np.testing.assert_allclose(*second, rtol=1e-9, atol=1e-11)
