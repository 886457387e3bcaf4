"""Seeded random programs for the backend, checked against the interpreter: of arrays, and of linked records."""

import random

from support.native import NULL, agree, call, fill_function, integer, program_of, real
from support.random_ir import nest, random_arguments, random_program
from tangential._ir.nodes import FLOAT64, INT, ONE, POINTER, ZERO, Function, Op
from tangential._ir.rewriter import Rewriter

TWO = integer(2)


class Lowering(Rewriter):
    """Only what the backend needs, so that it meets code that no other pass has tidied."""

    def rewrite(self, operation):
        builder, operands = self.builder, self.values(operation.operands)
        if operation.name is Op.OFFSET:
            return [builder.linear_index(operands[: len(operands) // 2], operands[len(operands) // 2 :])]
        if operation.name is not Op.BUILD:
            return self.copy(operation)
        result = builder.allocate(builder.multiply(operands[0], (*operands, ONE)[1]), FLOAT64)

        def element(*indices):
            self.bind(operation.regions[0].parameters, indices)
            builder.store(result, builder.linear_index(indices, operands), *self.inline(operation.regions[0]))

        nest(builder, operands, element, independent=True)
        return [result]


def check_random_program(seed):
    program = random_program(seed)
    Lowering().run(program.entry)
    agree(program, *[random_arguments(seed + offset) for offset in range(3)])


def node(b, left, right, number):
    record = b.allocate(integer(3), FLOAT64, references=2)
    b.store(record, ZERO, left, "left")
    b.store(record, ONE, right, "right")
    b.store(record, TWO, number, "number")
    return record


class Graphs:
    """Shuffles records through slots, branches, loops and calls. A record's `right` is never null."""

    def __init__(self, seed, builder, helper=None):
        self.random, self.b, self.helper = random.Random(seed), builder, helper
        self.tally = self.b.allocate(ONE, FLOAT64, zeroed=True)

    def number(self, record):
        return self.b.load(record, TWO, FLOAT64, "number")

    def condition(self, records):
        return self.b.scalar("less", self.b.scalar("sin", self.number(self.random.choice(records))), real(0.1))

    def block(self, records, depth, outputs):
        b, records = self.b, list(records)

        def pick():
            return self.random.choice(records[-4:])

        for _ in range(self.random.randint(2, 7)):
            choice = self.random.randrange(9 if depth else 7)
            if choice < 2:
                records.append(node(b, NULL, pick(), b.add(self.number(pick()), real(self.random.random()))))
            elif choice == 2:
                records.append(b.load(pick(), ONE, POINTER, "right"))
            elif choice == 3:
                b.store(pick(), ONE, pick(), "right")
            elif choice == 4:
                b.accumulate(self.tally, ZERO, self.number(self.random.choice(records)))
            elif choice == 5:
                records += b.emit(Op.MIRROR, [pick()], [POINTER]).results
            elif choice == 6 and self.helper:
                records += call(b, self.helper, [pick(), pick()], POINTER, POINTER)
            elif choice == 7:
                records += b.branch(self.condition(records), *[lambda: self.block(records, depth - 1, 2)] * 2)
            elif choice == 8:
                limit = b.convert(b.scalar("absolute", b.scalar("fmod", self.number(pick()), real(4))), INT)
                records += b.repeat(limit, [pick(), pick()], lambda _, c: self.block(records + c, depth - 1, 2))
        return [pick() for _ in range(outputs)]


def check_random_graphs(seed):
    def assist(b, *records):
        return Graphs(-seed, b).block(records, 1, 2)

    def fill(b, x):
        graphs = Graphs(seed, b, fill_function(Function("helper"), assist, POINTER, POINTER))
        first = node(b, NULL, NULL, x)
        b.store(first, ONE, first, "right")
        records = graphs.block(graphs.block([first], 2, 3), 2, 3)
        records += [b.load(record, ONE, POINTER, "right") for record in records]
        return [b.load(graphs.tally, ZERO, FLOAT64), *map(graphs.number, records)]

    agree(program_of(fill, FLOAT64), (1.5,), (3.25,), (2.0,))
