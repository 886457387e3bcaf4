"""Seeded random programs in the IR, and a comparison of what they do before and after a pass."""

import random

import numpy as np

from support import interpreter
from support.interpreter import Buffer
from tangential._ir.builder import Builder, add_counter
from tangential._ir.nodes import (
    FLOAT64,
    INT,
    LARGEST_EXTENT,
    ONE,
    POINTER,
    TRUE,
    ZERO,
    Attributes,
    Failure,
    Function,
    Op,
    Program,
    constant,
)
from tangential._ir.printer import to_text
from tangential._ir.verifier import verify


def integer(number):
    return constant(number, INT)


def real(number):
    return constant(number, FLOAT64)


def program_of(fill, *types):
    """`fill(builder, *parameters)` gives the outputs. Int parameters are extents."""
    entry = Function("entry")
    parameters = [entry.body.add_parameter(type) for type in types]
    for parameter in parameters:
        if parameter.type is INT:
            parameter.bounded(0, LARGEST_EXTENT)
    entry.body.outputs = list(fill(Builder(entry.body), *parameters) or ())
    return Program(entry)


def build(builder, extents, element):
    with builder.inside(builder.open(Op.BUILD)) as region:
        region.outputs = [element(*[add_counter(region, extent) for extent in extents])]
    return builder.emit(Op.BUILD, extents, (POINTER,), Attributes(element=FLOAT64), (region,)).result


def offset(builder, indices, extents):
    return builder.emit(Op.OFFSET, (*indices, *extents), (INT,)).result


def nest(builder, extents, body, independent=False, indices=()):
    if len(indices) == len(extents):
        body(*indices)
        return ()
    return builder.repeat(
        extents[len(indices)], (), lambda i, _: nest(builder, extents, body, independent, (*indices, i)), independent
    )


def count(program, name):
    return sum(operation.name == name for function in program.functions() for operation in function.body.walk())


def outcome(program, arguments):
    """What was raised, if anything, and the numbers in the outputs and in the arrays that were passed."""
    arguments = [Buffer(each) if isinstance(each, np.ndarray) else each for each in arguments]
    raised, outputs = None, []
    try:
        outputs = interpreter.run(program, *arguments)
    except ValueError as error:
        raised = str(error)
    return raised, np.concatenate([[], *[x.array() if isinstance(x, Buffer) else [x] for x in (*outputs, *arguments)]])


def transformed(program, passes, *argument_lists):
    """Runs the passes, asserts that the program does the same as before, and returns it."""
    before = [outcome(program, arguments) for arguments in argument_lists]
    for run_pass in passes:
        run_pass(program)
        verify(program)
    for arguments, (raised, numbers) in zip(argument_lists, before):
        now_raised, now = outcome(program, arguments)
        assert now_raised == raised, to_text(program)
        assert np.allclose(now, numbers, rtol=1e-9, atol=1e-9, equal_nan=True), to_text(program)
    return program


class ArrayGenerator:
    """Arrays are pairs of a pointer and extents. Every extent but `empty` is at least 2."""

    checkpointed = False

    def __init__(self, seed, builder, x, n, m, empty, vector, matrix, small):
        self.random, self.builder = random.Random(seed), builder
        self.n, self.m, self.empty = n.bounded(2), m.bounded(2), empty
        self.shapes = [(n,), (n,), (n, m), (n, m), (m,), (n, integer(2)), (integer(3),), (integer(6),)]
        self.shapes = self.random.sample(self.shapes, self.random.randint(1, 4))
        self.floats, self.counters = [x, real(0.5)], []
        self.arrays = [(vector, (n,)), (matrix, (n, m)), (small.bounded(3), (integer(3),))]
        self.failures = 0
        self.callee = None

    def index(self, extent):
        fitting = [counter for counter, limit in self.counters if limit is extent]
        choice = self.random.random()
        if fitting and choice < 0.8:
            return fitting[-1] if choice < 0.72 else self.builder.subtract(self.last(extent), fitting[-1])
        shorter = [counter for counter, limit in self.counters if limit is self.last(extent)]
        if shorter:
            return self.builder.add(shorter[-1], integer(self.random.randrange(2)))
        if choice < 0.03:
            spread = self.builder.convert(self.builder.scalar("floor", self.floats[-1]), INT)
            return self.builder.scalar("modulo", spread, extent)
        if self.counters and choice > 0.95:
            return self.builder.scalar("modulo", self.random.choice(self.counters)[0], extent)
        return integer(self.random.randrange(extent.low))

    def last(self, extent):
        return self.builder.subtract(extent, ONE)

    def array(self):
        return self.random.choice(self.arrays[-2:] if self.random.random() < 0.6 else self.arrays)

    def place(self, array=None):
        pointer, extents = array or self.array()
        indices = [self.index(extent) for extent in extents]
        if self.random.random() < 0.5 and any(index.constant is None for index in indices):
            return pointer, offset(self.builder, indices, extents)
        return pointer, self.builder.linear_index(indices, extents)

    def number(self, depth=2):
        choice, builder = self.random.random(), self.builder
        if depth == 0 or choice < 0.3:
            if self.random.random() < 0.7:
                return builder.load(*self.place(), FLOAT64)
            return self.random.choice(self.floats[-4:])
        if choice < 0.4:
            return builder.scalar("sin", self.number(depth - 1))
        if choice < 0.5:
            return builder.multiply(self.number(depth - 1), real(self.random.uniform(-1, 1)))
        return builder.scalar(self.random.choice(["add", "subtract"]), self.number(depth - 1), self.number(depth - 1))

    def condition(self, threshold=0.1234):
        if self.counters and self.random.random() < 0.3:
            return self.builder.scalar("less", self.random.choice(self.counters)[0], integer(2))
        return self.builder.scalar("less", self.number(1), real(threshold))

    def scoped(self, fill, counters=(), floats=()):
        saved = self.floats, self.counters, self.arrays
        self.floats, self.counters = [*self.floats, *floats], [*self.counters, *counters]
        self.arrays = list(self.arrays)
        result = fill()
        self.floats, self.counters, self.arrays = saved
        return result

    def block(self, depth, length):
        simple = [self.assign, self.write, self.write, self.allocate, self.clear, self.check, self.call, self.record]
        whole = [self.build, self.build, self.build, self.update, self.update, self.update, self.reduce, self.reduce]
        whole += [self.evolve, self.product, self.sweep_view]
        for _ in range(self.random.randint(1, length)):
            if depth and self.random.random() < 0.25:
                self.random.choice([self.loop, self.branch])(depth - 1)
            else:
                self.random.choice(whole if depth and self.random.random() < 0.6 else simple)()

    def assign(self):
        self.floats.append(self.number())

    def write(self, array=None):
        value = self.number()
        self.random.choice([self.builder.store, self.builder.accumulate])(*self.place(array), value)

    def allocate(self):
        extents = self.random.choice(self.shapes)
        size = self.builder.multiply(extents[0], extents[1]) if len(extents) > 1 else extents[0]
        self.arrays.append((self.builder.allocate(size, FLOAT64, zeroed=True), extents))

    def clear(self):
        self.builder.emit(Op.CLEAR, (self.array()[0],))

    def check(self):
        self.failures += 1
        condition = self.condition(3.0)
        if self.random.random() < 0.4:
            condition = self.builder.scalar("not_equal", self.n, integer(self.random.randrange(3, 9)))
        if self.random.random() < 0.5:
            self.builder.check(condition, Failure(ValueError, f"check {self.failures}"))

    def call(self):
        if self.callee is None:
            self.callee = Function("callee")
            builder = Builder(self.callee.body)
            pointer, x, _, depth = map(self.callee.body.add_parameter, (POINTER, FLOAT64, FLOAT64, INT))
            old = builder.load(pointer, ONE, FLOAT64)
            builder.store(pointer, ZERO, builder.add(old, x))
            operands = (pointer, old, x, builder.subtract(depth, ONE))
            self.callee.body.outputs = builder.branch(
                builder.scalar("less", ZERO, depth),
                lambda: builder.emit(Op.CALL, operands, (FLOAT64, FLOAT64), Attributes(function=self.callee)).results,
                lambda: (old, x),
            )
        operands = (self.array()[0], self.number(0), self.number(0), ONE)
        results = self.builder.emit(Op.CALL, operands, (FLOAT64, FLOAT64), Attributes(function=self.callee)).results
        self.floats.append(self.random.choice(results))

    def record(self):
        builder, (pointer, extents) = self.builder, self.array()
        record = builder.allocate(integer(2), FLOAT64, references=1)
        builder.store(record, ZERO, pointer, "array")
        builder.store(record, ONE, self.number(0), "number")
        self.arrays.append((builder.load(record, ZERO, POINTER, "array"), extents))
        self.floats.append(builder.load(record, ONE, FLOAT64, "number"))

    def build(self):
        extents = self.random.choice(self.shapes)
        element = self.total if self.random.random() < 0.15 else self.number
        pointer = build(self.builder, extents, lambda *indices: self.scoped(element, zip(indices, extents)))
        self.arrays.append((pointer, extents))

    def update(self):
        if self.random.random() < 0.4:
            self.allocate()
        array = self.array()
        extents = [self.last(extent) if self.random.random() < 0.2 else extent for extent in array[1]]

        def fill():
            for _ in range(self.random.choice([1, 1, 2, 3])):
                self.write(array)

        nest(self.builder, extents, lambda *indices: self.scoped(fill, zip(indices, extents)))

    def evolve(self):
        """Simulations of one length, each of which makes a new state from its last."""
        limit = self.random.choice([self.n, self.m, integer(3)])

        def simulate(start, extents):
            def step(_, carried):
                self.arrays.append((carried[0], extents))
                element = lambda: self.builder.scalar("sin", self.number())
                return [build(self.builder, extents, lambda *indices: self.scoped(element, zip(indices, extents)))]

            (end,) = self.builder.repeat(limit, [start], lambda i, c: self.scoped(lambda: step(i, c), [(i, limit)]))
            end.operation.attributes = Attributes(checkpointed=self.checkpointed)
            return end

        starts = [self.array() for _ in range(self.random.randint(1, 2))]
        self.arrays += [(simulate(start, extents), extents) for start, extents in starts]

    def product(self):
        builder, (pointer, extents) = self.builder, self.array()
        rows, columns = (*extents, ONE)[:2]
        target = builder.allocate(rows, FLOAT64, zeroed=True)
        operands = [target, ZERO, ONE, ONE, pointer, ZERO, columns, ONE, self.like(extents), ZERO, ONE, ONE]
        builder.emit(Op.MATMUL, [*operands, rows, ONE, columns], (), Attributes(element=FLOAT64))
        self.arrays.append((target, (rows,)))

    def sweep_view(self):
        """Through a view whose stride is -1, 0 or 1, and is known only at run time."""
        builder, (pointer, (extent, *_)) = self.builder, self.array()
        stride = builder.subtract(builder.scalar("modulo", self.random.choice([self.n, self.m]), integer(3)), ONE)
        start = builder.select(builder.scalar("less", stride, ZERO), self.last(extent), ZERO)
        use = self.random.choice([builder.store, builder.accumulate, None])

        def place(index):
            return pointer, builder.add(start, builder.multiply(index, stride))

        if use is None:
            self.arrays.append((build(builder, (extent,), lambda i: builder.load(*place(i), FLOAT64)), (extent,)))
        else:
            nest(builder, (extent,), lambda i: use(*place(i), self.scoped(self.number, [(i, extent)])))

    def total(self, extents=None):
        extents = self.random.choice(self.shapes) if extents is None else extents
        if not extents:
            return self.number()

        def step(counter, carried):
            term = self.scoped(lambda: self.total(extents[1:]), [(counter, extents[0])])
            return [self.builder.scalar("sum", carried[0], term)]

        return self.builder.scalar("sin", self.builder.repeat(extents[0], [real(0)], step)[0])

    def reduce(self):
        self.floats.append(self.total())

    def like(self, extents):
        return self.random.choice([pointer for pointer, others in self.arrays if others == extents])

    def loop(self, depth):
        builder, (pointer, extents) = self.builder, self.array()
        limit = self.random.choice([self.n, self.m, self.empty, self.last(self.n), *map(integer, range(4))])
        swaps = self.random.random() < 0.3
        initial = [self.number(0), ZERO, pointer]
        with builder.inside(builder.open_loop(limit)) as body:
            carried, tally, current = [body.add_parameter(value.type) for value in initial]

            def fill():
                if swaps:
                    self.arrays.append((current, extents))
                self.block(depth, 4)
                again = self.condition(1.0) if self.random.random() < 0.2 else TRUE
                following = builder.scalar("sin", self.number()) if self.random.random() < 0.7 else carried
                return [again, following, builder.add(tally, integer(2)), self.like(extents) if swaps else current]

            body.outputs = self.scoped(fill, [(body.parameters[0], limit)], [carried])
        _, carried, tally, current = builder.close_loop(
            limit, initial, body, Attributes(checkpointed=self.checkpointed)
        )
        self.floats += [builder.convert(tally, FLOAT64), carried]
        if swaps:
            self.arrays.append((current, extents))

    def branch(self, depth):
        builder, extents = self.builder, self.array()[1]
        chooses = self.random.random() < 0.2

        def arm():
            if self.random.random() < 0.6:
                self.block(depth, 3)
            return [self.number(1), integer(self.random.randrange(2)), *([self.like(extents)] if chooses else [])]

        condition = self.condition()
        for _ in range(self.random.randint(1, 2)):
            number, tag, *chosen = builder.branch(condition, lambda: self.scoped(arm), lambda: self.scoped(arm))
            self.floats.append(number)
            self.arrays += [(pointer, extents) for pointer in chosen]
            condition = builder.scalar("equal", tag, ONE)


def random_program(seed):
    def fill(builder, *parameters):
        generator = ArrayGenerator(seed, builder, *parameters)
        generator.block(2, 12)
        return [generator.total(), *generator.floats[-2:], *([generator.array()[0]] if seed % 2 else [])]

    return program_of(fill, FLOAT64, INT, INT, INT, POINTER, POINTER, POINTER)


def random_arguments(seed):
    generator = np.random.default_rng(seed)
    n, m, empty = map(int, generator.integers([2, 2, 0], [6, 5, 3]))
    return [float(generator.normal()), n, m, empty, *[generator.normal(size=size) for size in (n, n * m, 3)]]
