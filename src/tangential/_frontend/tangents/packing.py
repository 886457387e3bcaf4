"""Where the numbers of a leaf lie in a real vector: from `start`, in C order, with two for a complex element."""

from __future__ import annotations

from typing import Any

import numpy as np

from tangential._frontend.machine import arrays, scalars
from tangential._frontend.state.trace import Trace
from tangential._frontend.tangents.protocol_functions import element_of, like_leaf
from tangential._frontend.values.numbers import COMPLEX, DOUBLE
from tangential._frontend.values.stand_ins import Array, Scalar
from tangential._ir.nodes import ONE, Value


def dtype_of(trace: Trace, leaf: Any) -> np.dtype:
    return leaf.dtype if isinstance(leaf, Array) else element_of(trace, leaf, ()).dtype


def _width(trace: Trace, leaf: Any) -> Value:
    return arrays.TWO if dtype_of(trace, leaf).kind == "c" else ONE


def end_of(trace: Trace, start: Value, leaf: Any) -> Value:
    size = arrays.size_of(trace, arrays.shape_of(leaf))
    return trace.builder.add(start, trace.builder.multiply(size, _width(trace, leaf)))


def places(trace: Trace, start: Value, leaf: Any, indices: Any) -> list[Value]:
    builder, width = trace.builder, _width(trace, leaf)
    first = builder.add(start, builder.multiply(builder.linear_index(indices, arrays.shape_of(leaf)), width))
    return [first] if width is ONE else [first, builder.add(first, ONE)]


def store(trace: Trace, vector: Array, start: Value, leaf: Any, given: Any) -> None:
    """`given` is the leaf itself, or a tangent of it."""

    def element(indices: Any) -> None:
        found = places(trace, start, leaf, indices)
        number = scalars.cast(trace, element_of(trace, given, indices), COMPLEX if found[1:] else DOUBLE)
        for place, part in zip(found, number.parts, strict=True):
            arrays.store(trace, vector, (place,), Scalar(part, DOUBLE, False))

    arrays.for_each(trace, arrays.shape_of(leaf), element)


def load(trace: Trace, vector: Array, start: Value, leaf: Any) -> Any:
    """A new leaf like this one."""

    def element(indices: Any) -> Scalar:
        found = places(trace, start, leaf, indices)
        real, *imaginary = [scalars.cast(trace, arrays.load(trace, vector, (at,)), DOUBLE).value for at in found]
        return Scalar(real, COMPLEX if imaginary else DOUBLE, False, *imaginary)

    return like_leaf(trace, leaf, element)
