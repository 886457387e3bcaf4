import numpy as np
import pytest

from support.native import agree, call, entry_of, fill_function, integer, native, program_of, real, repeat_while
from support.random_graphs import check_random_program
from tangential._ir.nodes import BOOL, FLOAT64, INT, ONE, POINTER, ZERO, Failure, Function, Op, Program


@pytest.mark.parametrize("seed", range(16))
def test_random_programs(seed):
    check_random_program(seed)


def test_loops_stop_at_their_limit_or_when_told():
    def fill(b, limit, stop):
        def step(counter, total, flag):
            return [b.scalar("less", counter, stop), b.add(total, counter), b.invert(flag)]

        return repeat_while(b, [integer(5), b.scalar("less", limit, stop)], step, limit)

    agree(program_of(fill, INT, INT), *[(limit, stop) for limit in (-3, 0, 1, 4, 9) for stop in (-1, 0, 4, 20)])


@pytest.mark.parametrize("count", [0, 1, 2**16 - 1, 2**16, 2**16 + 1, 1_000_003])
def test_a_loop_that_runs_in_strips_misses_no_iteration(count):
    def fill(b, count):
        return b.repeat(count, [ZERO, ZERO], lambda i, c: [b.scalar("xor", c[0], b.multiply(i, i)), b.add(c[1], ONE)])

    assert entry_of(fill, INT)(count) == (np.bitwise_xor.reduce(np.arange(count) ** 2), count, None)


def test_mutual_recursion():
    even, odd = Function("even"), Function("odd")
    for function, other in ((even, odd), (odd, even)):

        def fill(b, n, x):
            return b.branch(
                b.scalar("equal", n, ZERO),
                lambda: [b.scalar("equal", n, ZERO if function is even else ONE), x],
                lambda: call(b, other, [b.subtract(n, ONE), b.add(x, real(0.5))], BOOL, FLOAT64),
            )

        fill_function(function, fill, INT, FLOAT64)
    agree(Program(even), *[(n, 1.0) for n in (0, 1, 2, 7, 40)])


def test_a_failed_check_reports_its_details_and_keeps_earlier_effects():
    def fill(b, array, count, x):
        def step(i, _):
            b.accumulate(array, ZERO, x)
            b.check(b.scalar("less", i, integer(3)), Failure(ValueError, "{} {} {}"), i, x, b.scalar("less", i, count))
            return []

        b.repeat(count, [], step)

    agree(program_of(fill, POINTER, INT, FLOAT64), (np.zeros(1), 3, 0.5), (np.zeros(1), 9, 0.5))


def test_many_parameters_and_a_long_chain():
    def fill(b, *parameters):
        total = parameters[0]
        for index in range(3000):
            total = b.add(total, parameters[index % 300])
        return [total, *parameters[::-1]]

    numbers = [float(number) for number in range(300)]
    assert entry_of(fill, *[FLOAT64] * 300)(*numbers) == (10 * sum(numbers), *numbers[::-1], None)


def test_an_operation_that_was_not_lowered_is_refused():
    with pytest.raises(NotImplementedError, match="offset"):
        native(program_of(lambda b, i: b.emit(Op.OFFSET, [i, i], [INT]).results, INT))
