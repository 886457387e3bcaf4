"""Structured arrays and arrays of strings that a function is given, whose parts are read before the call.

If Python is handed any such array, it may write to that memory. The next attempt then leaves every use to a callback.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tangential._frontend.boundary import worlds
from tangential._frontend.foreign import foreign
from tangential._frontend.state.plan import Decision
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.stand_ins import Opaque, Scalar


def is_readable(trace: Trace, value: Any) -> bool:
    is_given = worlds.is_table(value) and value.cls is np.ndarray and value.example.ndim
    return bool(is_given) and not trace.plan.has(Decision.REFUSED, value.source)


def texts_of(trace: Trace, array: Opaque) -> Any:
    """The list of a vector's strings, or None."""
    if not is_readable(trace, array) or array.example.dtype.kind != "U" or array.example.ndim != 1:
        return None
    trace.observed.read_ahead.add(str(array.source))
    listed = f"list({trace.inputs.handles[int(array.handle.constant)]})"
    return trace.inputs.at_site(f"{array.source}.list", listed, lambda: list(array.example), is_stable=False)


def item_of(trace: Trace, array: Opaque, index: Any) -> Any:
    """A field, or a string that the data choose. None for any other subscript."""
    if isinstance(index, Scalar) and index.dtype.kind == "i" and not index.mixture:
        texts = texts_of(trace, array)
        return None if texts is None else trace.interpreter.call(list.__getitem__, (texts, index))
    fields = type(index) is str and is_readable(trace, array) and array.example.dtype.fields
    if not fields or index not in fields or fields[index][0].base.kind not in "bifcU":
        return None
    trace.observed.read_ahead.add(str(array.source))
    field = trace.inputs.part_of(array, f"[{index!r}]", lambda: array.example[index])
    foreign.seal(field)
    return field
