"""Telling a column, which is a numeric pandas `Series`; taking its numbers, or a frame's rows; handing it to Python.

A real one is opaque. One that compiled code has computed is an instance of the library's stand-in.
"""

from __future__ import annotations

import collections
import functools
from typing import Any

import numpy as np

from tangential._frontend.admission.describing import opaque_like
from tangential._frontend.boundary import callbacks, worlds
from tangential._frontend.foreign import foreign
from tangential._frontend.machine import flow, heap
from tangential._frontend.running.handlers import MethodCall
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.queries import is_instance
from tangential._frontend.values.stand_ins import Array, Keywords, Object, Opaque, Reference, Variant
from tangential._intrinsics.registry import native
from tangential._intrinsics.series import Column, in_pandas

_MAY_HAVE_LABELS = frozenset({Opaque, Variant, Object, Reference})


def is_pandas(value: Any) -> bool:
    """Whether the value is a real `Series` or `DataFrame`."""
    cls = value.cls if isinstance(value, Opaque) else None
    return cls is not None and cls.__module__.startswith("pandas") and hasattr(cls, "iloc")


def is_computed(value: Any) -> bool:
    return is_instance(value) and issubclass(value.cls, Column)


def is_column(value: Any) -> bool:
    """A numeric `Index` counts too, as an array."""
    if not isinstance(value, Opaque) or value.cls is None or not value.cls.__module__.startswith("pandas"):
        return is_computed(value)
    dtype = getattr(value.example, "ndim", None) == 1 and value.example.dtype
    return isinstance(dtype, np.dtype) and dtype.kind in "biufc"  # pandas' own dtypes have other rules for gaps


def is_series(value: Any) -> bool:
    if isinstance(value, Variant):
        return any(map(is_series, value.alternatives.values()))
    return is_computed(value) or (is_pandas(value) and is_column(value))


def has_labels(value: Any) -> bool:
    return type(value) in _MAY_HAVE_LABELS and (is_pandas(value) or is_series(value))


def numbers_of(trace: Trace, column: Any) -> Any:
    if is_computed(column):
        return heap.read(trace, column, "numbers")
    if not worlds.is_table(column):
        return foreign.call(trace, MethodCall("to_numpy"), (column,), {})
    values = trace.inputs.part_of(column, ".to_numpy()", column.example.to_numpy)
    if not isinstance(values, Array):
        foreign.refuse_opaque(trace, values, "as numbers")
    return values


def rows_of(trace: Trace, frame: Opaque, index: bool = True, name: str | None = "Pandas") -> Any:
    """`itertuples` of a frame that the function is given, which is read before the call as a list of records."""
    inputs, index = trace.inputs, bool(index)
    site, given = f"{frame.source}.itertuples{index, name}", inputs.handles[int(frame.handle.constant)]
    expression = f"{inputs.name_of(_rows)}({given}, {index}, {inputs.name_of(name)})"
    rows = inputs.at_site(site, expression, lambda: _rows(frame.example, index, name), is_stable=False)
    return trace.interpreter.call(iter, (rows,))


def _rows(frame: Any, index: bool, name: str | None) -> list[Any]:
    rows = frame.itertuples(index, None)
    return list(rows if name is None else map(_row_class(name, *["Index"] * index, *frame.columns)._make, rows))


@functools.lru_cache(256)
def _row_class(name: str, *fields: Any) -> Any:
    """pandas makes a new one each time, for which code would be compiled again."""
    return collections.namedtuple(name, fields, rename=True)  # type: ignore[misc]


def unlabelled(trace: Trace, value: Any) -> Any:
    return numbers_of(trace, value) if is_series(value) and not isinstance(value, Variant) else value


def changes_in_place(name: str, keywords: Keywords) -> bool:
    return name in ("insert", "pop", "update") or keywords.get("inplace", False) is not False


@native(in_pandas)
def in_python(trace: Trace, column: Any) -> Any:
    def copy(labels: Opaque, numbers: Array) -> Any:
        model = labels.example if labels.example is not None else column.cls.stands_for([1.0, 2.0])
        like = opaque_like(model.notna().cumsum().astype(numbers.dtype))
        message = "cannot differentiate this use of a `Series`, which runs in Python"
        error = trace.error("opaque-call", message, "take its numbers with `.to_numpy()`, and use NumPy")
        options: Any = {"description": "the `Series`", "diagnostic": error, "only_reads": True}
        return callbacks.call_back(trace, in_pandas, (column,), like=like, **options)

    return flow.split_all(trace, (heap.read(trace, column, "labels"), numbers_of(trace, column)), copy)


def handed_over(trace: Trace, value: Any) -> Any:
    return in_python(trace, value) if is_computed(value) else value
