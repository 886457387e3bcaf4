"""Giving new arrays the order in memory that NumPy gives them, in a function that could tell.

Whether `ravel` gives a view depends on that order, which a later write then shows. The library orders its results for
speed. So once an attempt has seen such a write, the next tries each operation on examples, and follows what it finds.
"""

from __future__ import annotations

import ast
import contextlib
import operator
from typing import Any

import numpy as np

from tangential import _intrinsics
from tangential._declarations.requests import HasEffects
from tangential._diagnostics import DifferentiationError
from tangential._frontend.boundary.effects import can_span
from tangential._frontend.foreign import trials
from tangential._frontend.machine import arrays
from tangential._frontend.running.handlers import MethodCall
from tangential._frontend.state import later_writes
from tangential._frontend.state.plan import Decision
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.compounds import Native, Partial
from tangential._frontend.values.queries import leaves_of, with_parts
from tangential._frontend.values.stand_ins import NO_KEYWORDS, Array, Keywords
from tangential._intrinsics.registry import native
from tangential._source.origins import is_scientific, module_of

_MAY_COPY = frozenset(["ravel", "reshape", "ascontiguousarray", "asfortranarray"])
_PASS_ON = "_operator", "copy"
_EVERYWHERE = "order"


def of_operator(trace: Trace, name: str, operands: tuple[Any, ...], result: Any) -> Any:
    if type(result) is not Array or not _is_followed(trace) or trace.in_numpy:
        return result
    return _as_tried(trace, getattr(operator, f"__{name}__"), operands, NO_KEYWORDS, result)


def of_call(trace: Trace, node: ast.Call, function: Any, arguments: Any, keywords: Keywords, result: Any) -> Any:
    if not isinstance(result, Array | tuple) or trace.in_numpy:
        return result
    while isinstance(function, Partial):
        keywords = dict(zip(function.label, function.parts[2], strict=True)) | {**keywords}
        function, arguments = function.parts[0], (*function.parts[1], *arguments)
    if isinstance(function, Native) and function.parts and type(function.parts[-1]) is Array:
        name = function.parts[0] if type(function.parts[0]) is str else getattr(node.func, "attr", "")
        function, arguments = MethodCall(name), (function.parts[-1], *arguments)
    elif (
        (is_scientific(module := module_of(function)) and "random" not in module)
        or module in _PASS_ON
        or function is sum
    ):
        name = getattr(function, "__name__", "")
    else:
        return result
    given = *arguments, *keywords.values()
    if type(result) is Array and (name in _MAY_COPY or any(type(x) is str and x in ("C", "F") for x in given)):
        for source in (each for each in given if type(each) is Array and each.ndim > 1):
            _note(trace, _EVERYWHERE, source, result)
    return _as_tried(trace, function, arguments, keywords, result) if _is_followed(trace) else result


@native(_intrinsics.are_written_later)
def _are_written_later(trace: Trace, *given: Array) -> bool:
    _note(trace, site := trace.site("written"), *given)
    return trace.plan.has(Decision.ORDERED, site)


def _note(trace: Trace, site: object, *given: Array) -> None:
    if not trace.plan.has(Decision.ORDERED, site):
        later_writes.await_write(trace, given, lambda: trace.plan.revise(Decision.ORDERED, [site]))


def note_attribute(trace: Trace, owner: Any, name: str) -> None:
    if name in ("flags", "strides") and type(owner) is Array and owner.ndim > 1 and not trace.in_numpy:
        trace.plan.revise(Decision.ORDERED, [_EVERYWHERE])


def finish(trace: Trace) -> None:
    """At the end of an attempt. An argument that is only read would otherwise come in C order."""
    later_writes.finish(trace)
    inputs = trace.inputs
    for record in (each for each in inputs.arrays if each.value.ndim > 1 and _is_followed(trace)):
        axes = _axes_in_memory(record.value)
        inputs.unless(f"{inputs.name_of(_axes_in_memory)}({record.variable}) != {axes}")
        if axes != sorted(axes):
            if not can_span(record.value):
                message = "this function may show the order in memory of an argument that has to be converted"
                raise DifferentiationError("unsupported", message, None, "pass np.ascontiguousarray of it")
            trace.plan.span([record.site])


def _axes_in_memory(array: np.ndarray) -> list[int]:
    """From the outermost."""
    axes = list(range(array.ndim))
    return axes if array.flags.c_contiguous else sorted(axes, key=lambda axis: -abs(array.strides[axis]))


def _is_followed(trace: Trace) -> bool:
    return trace.plan.has(Decision.ORDERED, _EVERYWHERE)


def _as_tried(trace: Trace, function: Any, arguments: tuple[Any, ...], keywords: Keywords, result: Any) -> Any:
    given = {each.pointer for each in leaves_of((arguments, tuple(keywords.values()))) if isinstance(each, Array)}
    parts = tuple(tuple.__iter__(result)) if isinstance(result, tuple) else (result,)
    are_new = [isinstance(each, Array) and each.ndim > 1 and each.pointer not in given for each in parts]
    trial = None
    with contextlib.suppress(HasEffects):
        trial = trials.try_on_examples(trace, function, arguments, keywords) if any(are_new) else None
    if trial is None or trial.is_view:
        return result
    examples = trial.result if isinstance(result, tuple) else (trial.result,)
    ordered = [_like(trace, *pair) if is_it else pair[0] for is_it, *pair in zip(are_new, parts, examples)]
    return with_parts(result, ordered) if isinstance(result, tuple) else ordered[0]


def _like(trace: Trace, array: Array, example: Any) -> Array:
    fits = not array.flags and np.ndim(example) == array.ndim
    return arrays.in_order(trace, array, _axes_in_memory(example)) if fits else array
