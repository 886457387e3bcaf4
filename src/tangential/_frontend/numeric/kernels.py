"""Calls of the C loops behind NumPy's generalized ufuncs, which need neither Python nor its lock."""

from __future__ import annotations

import re
from typing import Any

from tangential import _intrinsics
from tangential._frontend.machine import arrays
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.numbers import ELEMENT_TYPES
from tangential._frontend.values.stand_ins import Array
from tangential._intrinsics.registry import native
from tangential._ir.nodes import INT, POINTER, ZERO, Attributes, Kernel, Op, Value, constant


@native(_intrinsics.call_loop)
def _call_loop(trace: Trace, ufunc: Any, *inputs: Array, like: tuple[Array, ...]) -> tuple[Array, ...]:
    builder, every = trace.builder, (*inputs, *like)

    def scaled(array: Array, count: Value, in_bytes: bool = True) -> Value:
        size = array.dtype.itemsize if in_bytes else 1 + (array.dtype.kind == "c")
        return builder.multiply(count, constant(size, INT))

    extents: dict[str, Value] = {}
    for core, array in zip(re.findall(r"\((.*?)\)", ufunc.signature), every, strict=True):
        extents |= zip(re.findall(r"\w+", core), array.shape[1:], strict=True)
    steps = [[scaled(array, step) for step in arrays.steps_of(trace, array)] for array in every]
    operands = [
        *(array.pointer for array in inputs),
        *(scaled(array, array.offset) for array in inputs),
        *(scaled(array, arrays.size_of(trace, array.shape), in_bytes=False) for array in like),
        *(like[0].shape[0], *extents.values()),
        *(each[0] for each in steps),
        *(step for each in steps for step in each[1:]),
    ]
    symbol = f"{ufunc.__name__}_{''.join(array.dtype.char for array in every)}"
    kernel = Kernel(symbol, len(inputs), tuple(ELEMENT_TYPES[array.dtype] for array in like), 1 + len(extents))
    elements = tuple(ELEMENT_TYPES[array.dtype] for array in inputs)
    attributes = Attributes(kernel=kernel, description=f"`{ufunc.__name__}`", pure=True, elements=elements)
    results = builder.emit(Op.CALLBACK, operands, [POINTER] * len(like), attributes).results
    return tuple(Array(new, ZERO, each.shape, each.steps, each.dtype) for new, each in zip(results, like, strict=True))
