"""Choosing among values that the compiler holds apart: by a binary search, or from a table of them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tangential._frontend.machine import flow
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.numbers import as_scalar, integer, is_mixed, is_number
from tangential._frontend.values.queries import type_of
from tangential._frontend.values.stand_ins import Scalar
from tangential._ir.nodes import INT, LARGEST_INT, ZERO, Value, constant

_MISSING = constant(-1, INT)
_MOST_IN_REGISTERS = 8


def by_cases(trace: Trace, number: Value, ascending: Sequence[int], case: Callable[[int], Any]) -> Any:
    """`case` takes the position of the last of them that is not above the number, or else 0."""

    def choose(low: int, high: int) -> Any:
        if high - low == 1:
            return case(low)
        middle = (low + high) // 2
        is_below = trace.builder.scalar("less", number, constant(ascending[middle], INT))
        return flow.branch(trace, is_below, lambda: choose(low, middle), lambda: choose(middle, high))

    return choose(0, len(ascending))


def position_among(trace: Trace, number: Value, ascending: Sequence[int]) -> Value:
    """-1 if it is not there."""
    groups = itertools.groupby(enumerate(ascending), lambda pair: pair[1] - pair[0])
    runs, builder = [list(pairs) for _, pairs in groups], trace.builder

    def in_run(at: int) -> Any:
        (start, low), (_, high) = runs[at][0], runs[at][-1]
        position = builder.scalar("wrapping_add", number, constant(start - low, INT))
        return integer(builder.select(_is_between(trace, number, low, high), position, _MISSING))

    return as_scalar(by_cases(trace, number, [run[0][1] for run in runs], in_run) if runs else -1).value  # type: ignore[no-any-return]


def are_many_numbers(items: Sequence[Any]) -> bool:
    """Of one class, which `number_at` can hold."""
    classes = {type_of(item) if is_number(item) and not is_mixed(item) else None for item in items}
    if len(items) <= _MOST_IN_REGISTERS or len(classes) > 1 or not classes <= {float, np.float64, int}:
        return False
    return all(type(item) is not int or abs(item) <= LARGEST_INT for item in items)


def number_at(trace: Trace, position: Value, items: Sequence[Any]) -> Scalar:
    """They are put in memory as soon as they all exist, so that one of them, or its derivative, costs O(1)."""
    builder, numbers = trace.builder, list(map(as_scalar, items))
    regions, element = (each.value.region for each in numbers if each.value.region), numbers[0].value.type
    with builder.inside(max(regions, key=lambda region: region.depth, default=trace.entry.body)):
        table = builder.allocate(constant(len(items), INT), element)
        for at, each in enumerate(numbers):
            builder.store(table, constant(at, INT), each.value)
    return Scalar(builder.load(table, position, element), numbers[0].dtype, numbers[0].weak)


def _is_between(trace: Trace, number: Value, low: int, high: int) -> Value:
    builder = trace.builder
    above = builder.scalar("less_equal", constant(low, INT), number)
    return builder.scalar("and", above, builder.scalar("less_equal", number, constant(high, INT)))


def numbered(trace: Trace, parts: list[Value], rows: list[tuple[int, ...]]) -> tuple[Value, list[int]] | None:
    """One number for the parts, which is a row's only if they are equal to it, and those of the rows."""
    spans = [(min(column), max(column)) for column in zip(*rows)]
    if math.prod(high - low + 1 for low, high in spans) >= 2**62 or max(abs(end) for x in spans for end in x) >= 2**62:
        return None
    builder, numbers, tests = trace.builder, [0] * len(rows), []
    number: Value = ZERO
    for at, (part, (low, high)) in enumerate(zip(parts, spans, strict=True)):
        tests.append(_is_between(trace, part, low, high))
        clamped = builder.scalar("minimum", builder.scalar("maximum", part, constant(low, INT)), constant(high, INT))
        digit = builder.subtract(clamped, constant(low, INT))
        number = builder.add(builder.multiply(number, constant(high - low + 1, INT)), digit)
        numbers = [each * (high - low + 1) + row[at] - low for each, row in zip(numbers, rows)]
    for is_inside in tests:
        number = builder.select(is_inside, number, _MISSING)
    return number, numbers
