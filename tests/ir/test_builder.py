import itertools
import math

import pytest

from support.interpreter import run
from tangential._ir.builder import Builder
from tangential._ir.nodes import BOOL, FLOAT32, FLOAT64, INT, ONE, TRUE, Failure, Function, Op, Program, constant
from tangential._ir.verifier import verify

NUMBERS = [0.0, 1.0, -1.0, 2.0, 0.5, -3.0, math.inf]


def begin(*types):
    function = Function("entry")
    return Program(function), Builder(function.body), *map(function.body.add_parameter, types)


def names(region):
    return [operation.name for operation in region.operations]


def test_equal_constants_are_one_object_and_zeros_keep_their_signs():
    assert constant(1, FLOAT64) is constant(1.0, FLOAT64) is not constant(1.0, FLOAT32)
    assert constant(math.nan, FLOAT64) is constant(-math.nan, FLOAT64)
    assert constant(0.0, FLOAT64) is not constant(-0.0, FLOAT64)


def test_arithmetic_is_shared_in_either_order_only_if_it_commutes():
    _, builder, x, y = begin(FLOAT64, FLOAT64)
    assert builder.multiply(x, y) is builder.multiply(y, x)
    assert builder.subtract(x, y) is builder.subtract(x, y) is not builder.subtract(y, x)
    assert len(builder.region.operations) == 3


def test_sums_of_ints_are_known_by_their_terms():
    _, builder, i, j = begin(INT, INT)
    assert builder.subtract(builder.add(i, j), j) is i
    assert builder.subtract(builder.add(i, ONE), i) is ONE
    assert builder.add(builder.add(i, ONE), j) is builder.add(i, builder.add(j, ONE))


def test_invariants_leave_loops_but_not_a_lone_branch():
    program, builder, x, count, flag = begin(FLOAT64, INT, BOOL)
    (total,) = builder.repeat(count, [x], lambda _, old: [builder.add(old[0], builder.scalar("exp", x))])
    program.entry.body.outputs = builder.branch(flag, lambda: [builder.scalar("log", total)], lambda: [total])
    assert names(program.entry.body)[:2] == ["exp", Op.LOOP] and "log" not in names(program.entry.body)
    verify(program)
    assert run(program, 1.0, 3, True) == [pytest.approx(math.log(1 + 3 * math.e))]


def test_what_one_arm_computes_does_not_serve_the_other():
    program, builder, x, flag = begin(FLOAT64, BOOL)
    program.entry.body.outputs = builder.branch(flag, *[lambda: [builder.scalar("sin", x)]] * 2)
    verify(program)
    assert run(program, 1.0, False) == [math.sin(1.0)]


def test_a_check_is_made_once():
    _, builder, flag = begin(BOOL)
    for condition in (flag, TRUE, flag):
        builder.check(condition, Failure(ValueError, "no"))
    assert names(builder.region) == [Op.CHECK]


@pytest.mark.parametrize("name", ["add", "subtract", "multiply", "divide", "power", "scale", "maximum"])
def test_folding_a_float_gives_what_the_operation_does(name):
    for pair, known in itertools.product(itertools.product(NUMBERS, repeat=2), [(0,), (1,), (0, 1)]):
        program, builder, *unknown = begin(FLOAT64, FLOAT64)
        operands = [constant(pair[at], FLOAT64) if at in known else unknown[at] for at in (0, 1)]
        program.entry.body.outputs = [builder.scalar(name, *unknown), builder.scalar(name, *operands)]
        plain, folded = run(program, *pair)
        assert folded == pytest.approx(plain, rel=1e-15, nan_ok=True), (pair, known)
