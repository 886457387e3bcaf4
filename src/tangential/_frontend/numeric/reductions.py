"""Reductions along axes, and the product of two matrices."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tangential._frontend.machine import arrays, failures, scalars
from tangential._frontend.numeric import ufuncs
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.numbers import BOOLEAN, ELEMENT_TYPES, settled
from tangential._frontend.values.queries import is_small, known_size
from tangential._frontend.values.stand_ins import Array, Scalar
from tangential._ir.builder import Builder
from tangential._ir.nodes import ONE, ZERO, Attributes, Op, Value, constant

_UFUNCS: dict[str, Any] = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}
_UFUNCS |= {"any": np.logical_or, "all": np.logical_and}
_LARGEST_UNROLLED_PRODUCT = 512
Shape = tuple[Value, ...]
Step = Callable[[Sequence[Value], list[Value]], Sequence[Value]]


def _fold(trace: Trace, shape: Shape, initial: list[Value], step: Step) -> list[Value]:
    """Carry values over every index."""
    if is_small(shape):
        for indices in arrays.every_index(shape):
            initial = list(step(indices, initial))
        return initial

    def nest(indices: tuple[Value, ...], carried: list[Value]) -> Sequence[Value]:
        if len(indices) == len(shape):
            return step(indices, carried)
        return trace.builder.repeat(shape[len(indices)], carried, lambda index, inner: nest((*indices, index), inner))

    return list(nest((), initial))


def _identity(kind: str, dtype: np.dtype) -> Any:
    if kind not in ("max", "min"):
        return kind in ("prod", "all")
    if dtype.kind in "iu":
        return np.iinfo(dtype).min if kind == "max" else min(np.iinfo(dtype).max, 2**63 - 1)
    return kind == "min" if dtype.kind == "b" else math.inf if kind == "min" else -math.inf


def _reduce(trace: Trace, kind: str, shape: Shape, dtype: np.dtype, element: arrays.Element) -> Scalar:
    builder = trace.builder
    if kind == "sum" and dtype.kind in "fc":
        # NumPy's pairwise sum is accurate in float32, and a running one would not be.
        running = dtype if is_small(shape) else np.result_type(dtype, np.float64)

        def add(indices: Sequence[Value], totals: list[Value]) -> list[Value]:
            parts = scalars.cast(trace, element(indices), running).parts
            name = "add" if is_small(shape) else "sum"
            return [builder.scalar(name, total, part) for total, part in zip(totals, parts, strict=True)]

        totals = _fold(trace, shape, list(scalars.cast(trace, 0, running).parts), add)
        return scalars.cast(trace, Scalar(totals[0], running, False, *totals[1:]), dtype)
    if kind in ("max", "min") and dtype.kind == "f":
        winner = extreme(builder, kind, lambda *given: _fold(trace, shape, *given), element, dtype, trace.here.depth)
        return Scalar(winner, dtype, False)
    if kind in ("max", "min") and dtype.kind == "c":
        trace.refuse("complex numbers have no order", "take np.abs or .real first")

    def combine(indices: Sequence[Value], parts: list[Value]) -> tuple[Value, ...]:
        operands = [Scalar(parts[0], dtype, False, *parts[1:]), scalars.cast(trace, element(indices), dtype)]
        return ufuncs.element(trace, _UFUNCS[kind], operands, dtype).parts

    parts = _fold(trace, shape, list(scalars.cast(trace, _identity(kind, dtype), dtype).parts), combine)
    return Scalar(parts[0], dtype, False, *parts[1:])


def extreme(builder: Builder, kind: str, fold: Any, element: Any, dtype: np.dtype, differentiated: int) -> Value:
    """The largest or smallest of some floats, with the derivative of the mean of those that tie."""
    type_, name = ELEMENT_TYPES[dtype], "maximum" if kind == "max" else "minimum"

    def compare(at: Any, best: list[Value]) -> list[Value]:
        value = element(at).value
        return [value if best[0] is start else builder.scalar(name, best[0], value)]

    start = constant(_identity(kind, dtype), type_)
    (best,) = fold([start], compare)
    if not differentiated:
        return best
    zero = constant(0, type_)

    def share(at: Any, carried: list[Value]) -> list[Value]:
        value = element(at).value
        ties = builder.scalar("equal", builder.scalar("detach", value), builder.scalar("detach", best))
        parts = builder.select(ties, value, zero), builder.convert(ties, type_)
        return [builder.scalar("sum", total, part) for total, part in zip(carried, parts, strict=True)]

    total, count = fold([zero, zero], share)
    return builder.scalar("surrogate", best, builder.scalar("divide", total, count))


def reduce_axes(trace: Trace, kind: str, array: Array, axes: Any, keepdims: bool = False) -> Any:
    builder, dtype = trace.builder, BOOLEAN if kind in ("any", "all") else array.dtype
    axes = tuple(range(array.ndim) if axes is None else sorted(axes))
    if arrays.prefers_fortran([array]):
        # In the order of memory.
        result = reduce_axes(trace, kind, arrays.transposed(trace, array), [array.ndim - 1 - a for a in axes], keepdims)
        return arrays.transposed(trace, result) if isinstance(result, Array) else result
    inner = tuple(array.shape[axis] for axis in axes)
    kept = [axis for axis in range(array.ndim) if keepdims or axis not in axes]
    shape = tuple(ONE if axis in axes else array.shape[axis] for axis in kept)
    if kind in ("max", "min"):
        message = f"zero-size array to reduction operation {kind}imum which has no identity"
        for extent in inner:
            failures.check(trace, builder.scalar("less", ZERO, extent), ValueError, message)
    if kind == "sum" and dtype.kind == "f" and axes and array.ndim - 1 not in axes and not is_small(array.shape[-1:]):
        return _sum_rows(trace, array, axes, kept, shape)

    def element(outer: Sequence[Value]) -> Scalar:
        def source(indices: Sequence[Value]) -> Scalar:
            by_axis = dict(zip(kept, outer, strict=True)) | dict(zip(axes, indices, strict=True))
            return arrays.load(trace, array, [by_axis[axis] for axis in range(array.ndim)])

        with trace.at(unchecked=True):
            return _reduce(trace, kind, inner, dtype, source)

    return arrays.generate(trace, shape, dtype, element) if shape else settled(element(()))


def _sum_rows(trace: Trace, array: Array, axes: tuple[int, ...], kept: list[int], shape: Shape) -> Array:
    """Read in the order of memory, so that the innermost loop vectorizes."""
    result, builder = arrays.allocate(trace, shape, array.dtype, zeroed=True), trace.builder

    def add(indices: Sequence[Value]) -> None:
        place = builder.linear_index([ZERO if axis in axes else indices[axis] for axis in kept], shape)
        builder.accumulate(result.pointer, place, arrays.load(trace, array, indices).value)

    arrays.for_each(trace, array.shape, add)
    return result


def matrix_product(trace: Trace, left: Array, right: Array) -> Array:
    (rows, depth), columns, dtype = left.shape, right.shape[1], left.dtype
    if depth.constant is None:
        depth = right.shape[0] if right.shape[0].constant is not None else depth
    work, outputs = known_size((rows, columns, depth)), known_size((rows, columns))
    is_short = depth.constant is not None and depth.constant <= 4 and (rows is ONE or columns.constant is not None)
    if dtype.kind != "f" or outputs == 1 or is_short or (work is not None and work <= _LARGEST_UNROLLED_PRODUCT):

        def element(at: Sequence[Value]) -> Scalar:
            def term(inner: Sequence[Value]) -> Scalar:
                factors = [arrays.load(trace, left, (at[0], *inner)), arrays.load(trace, right, (*inner, at[1]))]
                return ufuncs.element(trace, np.multiply, factors, dtype)

            return _reduce(trace, "sum", (depth,), dtype, term)

        return arrays.generate(trace, (rows, columns), dtype, element)
    left, right = arrays.attached(trace, left), arrays.attached(trace, right)
    result = arrays.allocate(trace, (rows, columns), dtype, zeroed=True)
    operands = [part for x in (result, left, right) for part in (x.pointer, x.offset, *arrays.steps_of(trace, x))]
    trace.builder.emit(Op.MATMUL, (*operands, rows, columns, depth), (), Attributes(element=ELEMENT_TYPES[dtype]))
    return result
