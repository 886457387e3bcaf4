"""Comparing functions that are made of parts. One bound method or partial may have several stand-ins."""

from __future__ import annotations

import types
from collections.abc import Callable
from typing import Any

from tangential._frontend.state.trace import Trace
from tangential._frontend.values.compounds import Closure, Derived, Method, Native, Partial
from tangential._frontend.values.queries import is_known, is_same_constant
from tangential._ir.nodes import FALSE, Value

_COMPOUNDS = Closure, Derived, Method, Native, Partial


def are_comparable(left: Any, right: Any) -> bool:
    sides = left, right
    return any(isinstance(x, _COMPOUNDS) for x in sides) and all(
        isinstance(x, _COMPOUNDS) or _is_bound(x) for x in sides
    )


def _is_bound(value: Any) -> bool:
    has_receiver = isinstance(value, types.MethodType | types.BuiltinMethodType)
    return has_receiver and not isinstance(value.__self__, types.ModuleType | None)


def _as_method(value: Any) -> tuple[Any, Any] | None:
    """Its function or name, and its receiver."""
    if isinstance(value, Method):
        return value.parts[0], value.parts[1]
    if isinstance(value, Native) and len(value.parts) > 1 and str in map(type, value.parts[:2]):
        return (value.parts[0], value.parts[-1]) if type(value.parts[0]) is str else (value.parts[1], value.parts[0])
    return None


def compare(trace: Trace, left: Any, right: Any, is_equality: bool, is_identical: Callable[[Any, Any], Value]) -> Value:
    """Two methods are equal if their parts are identical. The library asks for identity only as a shortcut to that."""
    left, right = (trace.inputs.constant(each) if _is_bound(each) else each for each in (left, right))
    ours, theirs = _as_method(left), _as_method(right)
    if ours and theirs:
        same = is_identical(ours[0], theirs[0])
        same = same if same is FALSE else trace.builder.scalar("and", same, is_identical(ours[1], theirs[1]))
        if is_equality or trace.in_library or same is FALSE:
            return same
    elif not _may_be_one(left, right):
        return FALSE
    trace.refuse("whether these two functions are the same object is not known", "compare a name or an index instead")


def _may_be_one(left: Any, right: Any) -> bool:
    if is_known(left) and is_known(right):
        return isinstance(left, tuple) or is_same_constant(left, right)
    if not isinstance(left, _COMPOUNDS) and not isinstance(right, _COMPOUNDS):
        return True
    return type(left) is type(right) and left.label == right.label and all(map(_may_be_one, left.parts, right.parts))
