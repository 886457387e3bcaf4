"""Strings that the data choose, such as the names in a list of records, compared without a callback.

Within one call, equal strings have the same number. A constant's is chosen while compiling.
"""

from __future__ import annotations

from typing import Any

from tangential import _intrinsics
from tangential._frontend.boundary import callbacks
from tangential._frontend.machine import flow
from tangential._frontend.running.exchange import CURRENT, Exchange
from tangential._frontend.running.packing import MOST_TEXTS, compares_as_text
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.numbers import as_scalar, integer
from tangential._frontend.values.stand_ins import Opaque, Variant
from tangential._intrinsics.registry import native
from tangential._ir.nodes import FLOAT64, INT, ZERO, Value, constant


def is_text(value: Any) -> bool:
    return type(value) is str or (isinstance(value, Opaque) and value.cls is str)


def is_chosen(value: Any) -> bool:
    """Whether it is a string that may differ within one call."""
    return isinstance(value, Opaque) and value.cls is str and value.handle.constant is None


def number_of(trace: Trace, text: Any) -> Value:
    numbers = trace.inputs.texts = trace.inputs.texts or {"": 0}
    if isinstance(text, str) and compares_as_text(type(text)):
        return constant(numbers.setdefault(str.__str__(text), len(numbers)), INT)

    def ask() -> Any:
        return callbacks.call_back(trace, Exchange.number, (CURRENT, text), description="a string", pure=True, like=0)

    if not isinstance(text, Opaque):
        return as_scalar(ask()).value  # type: ignore[no-any-return]
    builder, handle = trace.builder, trace.builder.scalar("detach", text.handle)
    fraction = builder.subtract(handle, builder.scalar("floor", handle))
    mark = builder.convert(builder.multiply(fraction, constant(MOST_TEXTS, FLOAT64)), INT)
    marked = integer(builder.subtract(mark, constant(1, INT)))
    return as_scalar(flow.branch(trace, builder.scalar("equal", mark, ZERO), ask, lambda: marked)).value  # type: ignore[no-any-return]


@native(_intrinsics.text_number)
def _text_number(trace: Trace, text: Any) -> Any:
    if isinstance(text, Variant):
        return flow.split(trace, text, lambda one: _text_number(trace, one))
    return integer(number_of(trace, text))
