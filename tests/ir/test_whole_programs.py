"""Whole programs: the kinds of operation, the verifier, the printer, the rewriter and aliases."""

import pytest

from support.interpreter import run
from tangential._ir.aliases import Aliases
from tangential._ir.builder import Builder
from tangential._ir.nodes import (
    BOOL,
    FLOAT64,
    INT,
    NO_ATTRIBUTES,
    ONE,
    POINTER,
    ZERO,
    Function,
    Op,
    Program,
    constant,
    uses_of,
)
from tangential._ir.operations import KINDS, Effect, Kind
from tangential._ir.printer import to_text
from tangential._ir.rewriter import Rewriter
from tangential._ir.scalars import PRIMITIVES
from tangential._ir.verifier import verify


def powers():
    """`x ** (count + 1)`, by way of a buffer."""
    body = (function := Function("entry")).body
    x, count, builder = body.add_parameter(FLOAT64), body.add_parameter(INT), Builder(body)
    cell = builder.allocate(ONE, FLOAT64)
    builder.store(cell, ZERO, *builder.repeat(count, [x], lambda _, old: [builder.multiply(old[0], x)]))
    body.outputs = [builder.load(cell, ZERO, FLOAT64)]
    return Program(function)


def first(program, name):
    return next(operation for operation in program.entry.body.walk() if operation.name is name)


def test_the_kinds_without_effects_are_the_primitives():
    assert {kind for kind in KINDS.values() if kind.effect is Effect.NONE} == {*PRIMITIVES, Op.FUNCTION, Op.FRAGMENT}
    assert Kind("store") is Op.STORE and Op.STORE.effect is Effect.WRITES_FIRST


def test_the_printer():
    assert to_text(powers()).splitlines() == [
        "function entry.0(%0: float64, %1: int):",
        "  %2: pointer = allocate 1 element=float64",
        "  %3: int, %4: float64 = loop %1, %0",
        "    do(%5: int, %6: float64):",
        "      %7: float64 = multiply %6, %0",
        "      yield True, %7",
        "  %8: int = maximum %1, 0",
        "  store %2, 0, %4",
        "  %9: float64 = load %2, 0",
        "  yield %9",
    ]


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        (lambda p: setattr(first(p, Op.LOAD), "name", "load"), "unknown operation"),
        (lambda p: setattr(first(p, Op.ALLOCATE), "attributes", NO_ATTRIBUTES), "no `element`"),
        (lambda p: first(p, Op.STORE).operands.__setitem__(2, first(p, Op.MULTIPLY).result), "not in scope"),
        (lambda p: p.entry.body.operations.reverse(), "not in scope"),
        (lambda p: first(p, Op.MULTIPLY).operands.__setitem__(1, ONE), "types disagree"),
        (lambda p: first(p, Op.LOOP).regions[0].outputs.pop(), "types disagree"),
        (lambda p: setattr(first(p, Op.LOAD).result, "operation", None), "owner"),
    ],
)
def test_the_verifier_marks_what_is_malformed(damage, problem):
    verify(program := powers())
    damage(program)
    with pytest.raises(AssertionError, match=f"(?s){problem}.*<-- here"):
        verify(program)


def test_a_copy_needs_nothing_of_the_original():
    program = powers()
    original, text = program.entry.body, to_text(program)
    Rewriter().run(program.entry)
    assert set(uses_of(*program.entry.body.operations)).isdisjoint(original.parameters)
    original.dismantle()
    verify(program)
    assert to_text(program) == text and run(program, 2.0, 3) == [16.0]


def test_pointers_alias_through_branches_and_fields_but_not_through_null():
    body = (function := Function("entry")).body
    flag, builder = body.add_parameter(BOOL), Builder(body)
    a, b, c, d = (builder.allocate(ONE, FLOAT64) for _ in range(4))
    (either,) = builder.branch(flag, lambda: [a], lambda: [b])
    record = builder.allocate(builder.add(ONE, ONE), POINTER)
    builder.store(record, ZERO, c, field=0)
    builder.store(record, ONE, d, field=1)
    loaded, null = builder.load(record, ZERO, POINTER, field=0), constant(0, POINTER)
    for pointer in (c, d):
        builder.branch(flag, lambda: [pointer], lambda: [null])
    aliases = Aliases(Program(function))
    assert aliases.of(a) is aliases.of(b) is aliases.of(either)
    assert aliases.of(loaded) is aliases.of(c) is not aliases.of(d)
    assert set(aliases.reachable([record])) == {aliases.of(each) for each in (record, c, d)}


def test_a_skeleton_is_the_walk_without_arithmetic():
    body = powers().entry.body
    assert body.skeleton() == [each for each in body.walk() if each.name not in PRIMITIVES]
    assert [each.name for each in body.skeleton()] == ["allocate", "loop", "store", "load"]
