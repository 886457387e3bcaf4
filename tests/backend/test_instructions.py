import itertools
import math

import numpy as np
import pytest

from support import interpreter
from support.native import agree, entry_of, native, program_of, real
from tangential._ir.nodes import BOOL, FLOAT32, FLOAT64, INT, POINTER, Op
from tangential._ir.operations import Kind
from tangential._ir.scalars import PRIMITIVES
from tangential._ir.special_functions import ORDER_DERIVATIVES

FLOATS = [0.0, -0.0, 0.25, 0.5, 1.0, -1.0, 1.5, 2.5, -3.75, 20.0, 1e30, -1e30, math.inf, -math.inf, math.nan]
SAMPLES = {
    FLOAT64: FLOATS,
    FLOAT32: [float(np.float32(number)) for number in FLOATS],
    INT: [0, 1, -1, 2, 7, -7, 63, 64, 2**31, 2**63 - 1, -(2**63)],
    BOOL: [False, True],
}
MUST_NOT_OVERFLOW = {"add", "subtract", "negate", "multiply"}
SPECIAL_CASES = {"select", "convert", "detach", "surrogate", *ORDER_DERIVATIVES}


def arity(name, type):
    primitive = PRIMITIVES[name]
    if not primitive.external:
        return 2 if "{1}" in (primitive.floats if type.is_float else primitive.integers) else 1
    function = primitive.fold or getattr(interpreter.scipy.special._ufuncs, primitive.external)
    return getattr(function, "nin", 1)


def names_for(type):
    if type is BOOL:
        return ["and", "or", "xor", "equal", "not_equal", "less", "less_equal", "maximum", "minimum"]
    code = {
        name: (each.floats or each.external) if type.is_float else each.integers for name, each in PRIMITIVES.items()
    }
    return [name for name in code if code[name] and name not in SPECIAL_CASES]


@pytest.mark.parametrize("type", SAMPLES, ids=repr)
def test_every_primitive_matches_the_interpreter(type):
    names = names_for(type)

    def fill(builder, *x):
        return [
            builder.emit(Kind(name), x[: arity(name, type)], [BOOL if PRIMITIVES[name].predicate else type]).result
            for name in names
        ]

    program = program_of(fill, type, type, type)
    entry, tolerance = native(program).entry, 1e-6 if type is FLOAT32 else 1e-14
    for pair in itertools.product(SAMPLES[type], repeat=2):
        arguments = (*pair, SAMPLES[type][3 % len(SAMPLES[type])])
        for name, got, wanted in zip(names, entry(*arguments), interpreter.run(program, *arguments)):
            assert got.__class__ is wanted.__class__, name
            if name == "power" and pair == (-math.inf, 0.5):
                assert got == math.inf  # as in C and Python, where NumPy takes a square root
            elif type.is_float:
                assert got == pytest.approx(wanted, rel=tolerance, abs=0, nan_ok=True), (name, arguments)
            elif name not in MUST_NOT_OVERFLOW or max(map(abs, pair)) < 2**32:
                assert got == wanted, (name, arguments)


@pytest.mark.parametrize("source", SAMPLES, ids=repr)
def test_conversions_and_choices(source):
    def fill(builder, x, y, condition):
        converted = [builder.emit(Op.CONVERT, [x], [type]).result for type in SAMPLES]
        operations = [("select", [condition, x, y]), ("detach", [x]), ("surrogate", [x, y])]
        return converted + [builder.emit(Kind(name), operands, [source]).result for name, operands in operations]

    samples = SAMPLES[source]
    agree(program_of(fill, source, source, BOOL), *itertools.product(samples, samples[:2], [False, True]))


def test_arithmetic_is_not_contracted():
    entry = entry_of(lambda b, x, y, z: [b.add(b.multiply(x, y), z)], FLOAT64, FLOAT64, FLOAT64)
    x = 1 + 2.0**-30
    assert entry(x, x, -(x * x)) == (0.0, None)


def test_a_function_gives_the_same_bits_inside_a_loop_and_outside():
    def fill(b, x, values, results, count):
        def step(i, _):
            b.store(results, i, b.scalar("tanh", b.scalar("log", b.scalar("exp", b.load(values, i, FLOAT64)))))
            return []

        b.repeat(count, [], step, independent=True)
        return [b.scalar("tanh", b.scalar("log", b.scalar("exp", x)))]

    entry = entry_of(fill, FLOAT64, POINTER, POINTER, INT)
    values, results = np.linspace(-3, 3, 101), np.zeros(101)
    assert [entry(x, values, results, 101)[0] for x in values] == results.tolist()


def test_constants_keep_their_bits():
    numbers = [-0.0, 5e-324, 0.1, math.inf]
    results = entry_of(lambda _: map(real, [*numbers, math.nan]))()
    assert [result.hex() for result in results[:-1]] == [*map(float.hex, numbers), "nan"]
