"""Numbers whose class depends on the path taken, as that of a total which starts as `0` and has floats added to it.

Such a number is held in a dtype that serves all its classes, beside a tag that says which one it has. Arithmetic
that gives one value for all of them computes the next tag without branching, and a tag that nothing reads is dead code.
"""

from __future__ import annotations

import functools
import itertools
import operator
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tangential._frontend.machine import flow, scalars
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.numbers import (
    NUMBER_CLASSES,
    NUMBER_KINDS,
    as_scalar,
    class_code,
    is_mixed,
    is_number,
    mixture_of,
)
from tangential._frontend.values.stand_ins import Mixture, Scalar
from tangential._ir.nodes import FALSE, INT, TRUE, Value, constant

_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")


def unmixed(value: Any) -> Any:
    """With the class that holds all those of its paths."""
    return Scalar(value.value, value.dtype, value.weak, value.imaginary) if is_mixed(value) else value


def has_class(trace: Trace, number: Any, test: Callable[[type], Any]) -> Value:
    """Whether the class that the number has passes the test."""
    return _look_up(trace, [mixture_of(number)], lambda code: TRUE if test(NUMBER_CLASSES[code]) else FALSE)


def _look_up(trace: Trace, mixtures: Sequence[Mixture], entry: Callable[..., Value]) -> Value:
    """`entry(*codes)`, for the codes that the tags have."""
    if not mixtures:
        return entry()
    builder, first = trace.builder, mixtures[0]
    result, *others = (_look_up(trace, mixtures[1:], functools.partial(entry, code)) for code in first.codes)
    if all(found is constant(code, INT) for code, found in zip(first.codes, (result, *others))):
        return first.tag
    for code, found in zip(first.codes[1:], others):
        if found is not result:
            result = builder.select(builder.scalar("equal", first.tag, constant(code, INT)), found, result)
    return result


def split(trace: Trace, value: Any, function: Callable[[Any], Any]) -> Any:
    """`function` of the value as whichever class it has."""
    if not is_mixed(value):
        return function(value)
    codes, tag = value.mixture.codes, value.mixture.tag

    def from_position(position: int) -> Any:
        def take() -> Any:
            return function(scalars.as_class(trace, value, codes[position]))

        if position == len(codes) - 1:
            return take()
        is_it = trace.builder.scalar("equal", tag, constant(codes[position], INT))
        return flow.branch(trace, is_it, take, lambda: from_position(position + 1))

    return from_position(0)


def split_all(trace: Trace, values: Sequence[Any], function: Callable[..., Any]) -> Any:
    if not values:
        return function()
    return split(trace, values[0], lambda one: split_all(trace, values[1:], functools.partial(function, one)))


@functools.cache
def _result_code(name: str, *codes: int) -> int | None:
    """None if the operator does not take these classes."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return class_code(getattr(operator, f"__{name}__")(*(NUMBER_CLASSES[code](1) for code in codes)))
    except TypeError:
        return None


def _has_one_value(name: str, operands: Sequence[Any], results: dict[tuple[int, ...], Any]) -> bool:
    """Whether the operator, applied in the dtypes that hold the operands, serves every class that they may have."""
    if None in results.values():
        return False
    dtypes = [NUMBER_KINDS[code][0] for code in results.values()]
    held = {operand.dtype.kind for operand in operands if isinstance(operand, Scalar)}
    if name in _COMPARISONS or (name in ("and", "or", "xor") and all(dtype.kind == "b" for dtype in dtypes)):
        return True
    if all(dtype.kind in "biu" for dtype in dtypes):
        # Python's ints do not wrap round, and each of NumPy's does at its own size.
        return set(results.values()) == {class_code(np.int64(0))} and held <= set("bi") and name != "pow"
    if name == "pow" and not (type(operands[1]) is int and operands[1] >= 0):
        return all(dtype.kind in "fc" for dtype in dtypes)  # an int to a negative power is a float
    return all(dtype.kind in "fc" or dtype == np.int64 for dtype in dtypes)


def operate(trace: Trace, name: str, operands: Sequence[Any], apply: Callable[..., Any]) -> Any:
    """An operator, by the name of its special method. `apply(is_python, *operands)` takes unmixed ones.

    `is_python` says whether they are all Python's own numbers, even though they are held as NumPy's.
    """
    if not all(map(is_number, operands)):
        return apply(FALSE, *map(unmixed, operands))
    mixtures = [mixture_of(operand) for operand in operands]
    results = {codes: _result_code(name, *codes) for codes in itertools.product(*(m.codes for m in mixtures))}
    if not _has_one_value(name, operands, results):
        return split_all(trace, operands, functools.partial(apply, FALSE))
    is_python = _look_up(trace, mixtures, lambda *codes: TRUE if all(NUMBER_KINDS[c][1] for c in codes) else FALSE)
    result = as_scalar(apply(is_python, *map(unmixed, operands)))
    tag = _look_up(trace, mixtures, lambda *codes: constant(results[codes], INT))
    return scalars.tagged(trace, result, results.values(), tag)
