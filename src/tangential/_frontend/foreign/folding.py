"""Running Python while compiling, on values that are the same on every call."""

from __future__ import annotations

import types
from typing import Any

import numpy as np

from tangential._diagnostics import DifferentiationError
from tangential._frontend.admission.kinds import is_constant, is_plain_array, is_plain_number
from tangential._frontend.machine import arrays, failures, heap, scalars
from tangential._frontend.machine.new_containers import new_dict, new_list
from tangential._frontend.running.real_objects import fields_of
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.queries import is_known, is_small, with_parts
from tangential._ir.nodes import INT, constant
from tangential._protocols import Algebra
from tangential._source.origins import is_fixed, module_of

_PURE = frozenset({"builtins", "cmath", "dataclasses", "math", "_operator", "tangential"})

_PLAIN_CLASSES = frozenset({type, int, bool, float, str, type(None), list, dict, slice})


@np.errstate(all="ignore")
def _quietly(function: Any, arguments: tuple[Any, ...], keywords: Any) -> Any:
    return function(*arguments, **keywords)


def evaluate_now(trace: Trace, function: Any, arguments: tuple[Any, ...], keywords: Any = None) -> Any:
    """What it raises is raised when the compiled code gets here."""
    try:
        result, raised = _quietly(function, arguments, keywords or {}), False
    except DifferentiationError:
        raise
    except Exception as error:
        result, raised = error, True
    # The order of a set depends on the process.
    if (type(result) is frozenset or not _is_plain((function, arguments))) and is_known(arguments):
        trace.observed.evaluations.append((function, arguments, keywords or {}, result))
    return failures.rethrow(trace, result) if raised else result


def _is_plain(value: Any) -> bool:
    """Whether a call with it goes the same way in any process that has the same description of the user's classes."""
    if type(value) in _PLAIN_CLASSES:
        return True
    if type(value) in (tuple, types.UnionType):
        return all(map(_is_plain, getattr(value, "__args__", value)))
    if callable(value):
        return module_of(value).partition(".")[0] in _PURE and value is not hash
    return is_plain_number(value) or (is_constant(value) and is_fixed(type(value)))


def fold(trace: Trace, function: Any, arguments: tuple[Any, ...], keywords: Any) -> Any:
    return adopt(trace, evaluate_now(trace, function, arguments, keywords), is_new=True)


def adopt(trace: Trace, value: Any, is_new: bool = False) -> Any:
    """The stand-in for a value that is the same on every call. If it `is_new`, every call gets its own."""
    if isinstance(value, tuple):
        return with_parts(value, [adopt(trace, item, is_new) for item in tuple.__iter__(value)])
    if is_new and type(value) is list:
        return new_list(trace, [adopt(trace, item, True) for item in value])
    if is_new and type(value) is dict:
        return new_dict(trace, {key: adopt(trace, item, True) for key, item in value.items()})
    if is_new and is_plain_array(value):
        shape = tuple(constant(extent, INT) for extent in value.shape)
        if not is_small(shape):
            return arrays.copy_of(trace, trace.inputs.constant(value, is_ours=True))
        parts = [part for number in value.flat for part in scalars.lift(trace, number).parts]
        return arrays.from_values(trace, shape, value.dtype, parts)
    if is_new and isinstance(value, Algebra) and not isinstance(value, list | dict):
        fields = {name: adopt(trace, part, True) for name, part in fields_of(value).items()}
        return heap.new(trace, type(value), fields, trace.site(type(value)))
    return trace.inputs.trusted(value)
