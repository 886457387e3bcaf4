"""What the builder folds, from bounds and linear forms, against the same operations emitted as they stand."""

import random

import pytest

from support import interpreter
from support.native import native
from support.random_ir import integer, program_of
from tangential._ir.nodes import BOOL, INT
from tangential._ir.scalars import PRIMITIVES
from tangential._optimize import finish

EXACT = ["add", "subtract", "multiply", "maximum", "minimum", "floor_divide", "modulo", "shift_right", "and", "xor"]
WRAPPING = ["wrapping_add", "wrapping_subtract", "wrapping_multiply", "shift_left"]
TESTS = ["less", "less_equal", "equal", "not_equal", "add_overflows", "multiply_overflows"]


def random_integers(seed, folded):
    choose = random.Random(seed)

    def fill(b, n, m, free):
        def scalar(name, *operands, type=INT):
            type = BOOL if PRIMITIVES[name].predicate else type
            return b.scalar(name, *operands, type=type) if folded else b.emit(name, operands, [type]).result

        def pick(values):
            return integer(choose.randint(-3, 4)) if choose.random() < 0.3 else choose.choice(values[-6:])

        def expression(values):
            left, right, choice = pick(values), pick(values), choose.random()
            if choice < 0.3:
                return scalar("select", scalar(choose.choice(TESTS), left, right), pick(values), pick(values))
            if choice < 0.4:
                wide = scalar(choose.choice(WRAPPING), scalar("wrapping_multiply", left, integer(2**61 + 1)), right)
                return scalar("modulo", wide, integer(choose.choice([-7, 7])))
            name = choose.choice(EXACT + EXACT[:2] * 3)
            return scalar(name, left, scalar("modulo", right, integer(5)) if name == "multiply" else right)

        def block(values, total, depth):
            values = list(values)
            for _ in range(5):
                values.append(expression(values))
                total = scalar("wrapping_add", scalar("wrapping_multiply", total, integer(31)), values[-1])
            if depth:
                limit = choose.choice([n, m, scalar("maximum", scalar("subtract", n, m), integer(0))])
                limit = scalar("minimum", pick(values), n) if choose.random() < 0.4 else limit
                (total,) = b.repeat(limit, [total], lambda i, c: [block([*values, limit, i], c[0], depth - 1)])
            return total

        return [block([n, m, scalar("subtract", free, integer(4))], integer(0), 2)]

    return program_of(fill, INT, INT, INT)


@pytest.mark.parametrize("first", range(0, 120, 40))
def test_folding_changes_no_int(first):
    for seed in range(first, first + 40):
        plain, folded = (random_integers(seed, flag) for flag in (False, True))
        finish(folded)
        entry = native(folded).entry if seed % 8 == 0 else None
        for arguments in [(0, 0, 0), (1, 3, 2), (4, 1, 9), (3, 3, 4), (5, 2, 3)]:
            expected = interpreter.run(plain, *arguments)
            assert interpreter.run(folded, *arguments) == expected, seed
            assert entry is None or entry(*arguments)[0] == expected[0], seed


def test_contradictory_bounds_leave_a_range_and_never_change_a_constant():
    assert (integer(-2).bounded(0).low, integer(9).bounded(0, 3).high) == (-2, 9)

    def fill(b):
        def step(counter, carried):
            divisor = b.add(counter, integer(1))
            assert divisor.low <= divisor.high
            return [b.scalar("floor_divide", carried[0], divisor)]

        return b.repeat(integer(0), [integer(7)], step)

    assert interpreter.run(program_of(fill)) == [7]
