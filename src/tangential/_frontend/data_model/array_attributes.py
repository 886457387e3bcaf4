"""The attributes and methods of arrays and numbers that the compiler carries out itself."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tangential._frontend.data_model import containers, objects
from tangential._frontend.foreign import foreign
from tangential._frontend.foreign.folding import adopt, evaluate_now
from tangential._frontend.machine import arrays, failures, scalars, specializing
from tangential._frontend.numeric import conversion, indexing, ufuncs
from tangential._frontend.numeric.numpy_functions import as_dtype, as_order, copy_in_order, new_array
from tangential._frontend.running.handlers import MethodCall
from tangential._frontend.state import realness
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.compounds import Native, Partial
from tangential._frontend.values.numbers import integer, settled
from tangential._frontend.values.queries import is_known, type_of
from tangential._frontend.values.stand_ins import Array, Scalar
from tangential._library.python import prelude


def attribute(trace: Trace, value: Any, name: str, missing: Callable[[], Any]) -> Any:
    """Of an array or a number."""
    cls = type_of(value)
    if not hasattr(cls, name):
        return missing()
    if name in ("dtype", "itemsize", "nbytes", "view", "__class__"):
        realness.note_test(trace, value)
    if name in _ATTRIBUTES:
        return _ATTRIBUTES[name](trace, value if isinstance(value, Array) else scalars.lift(trace, value))
    if name in _METHODS:
        return Native(_METHODS[name], value)
    member = objects.library_member(cls, name) or (objects.library_member(np.ndarray, name))
    if member is not None:
        return objects.bound_member(trace, member, value, name)
    if is_known(value):
        return adopt(trace, getattr(value, name))
    if callable(getattr(cls, name)):
        return Partial((), MethodCall(name), (value,), ())
    if name in ("flags", "base", "strides", "data", "ctypes") and not (name == "ctypes" and value.steps is None):
        trace.refuse(f"`.{name}` of an array is not supported: compiled code lays out memory itself", "do without it")
    return foreign.call(trace, getattr, (value, name), {})


def set_attribute(trace: Trace, array: Array, name: str, value: Any) -> None:
    if name in ("real", "imag"):
        indexing.set_item(trace, _complex_part(trace, array, int(name == "imag")), Ellipsis, value)
    elif name == "flat":
        containers.set_item(trace, objects.get_attribute(trace, array, name), slice(None), value)
    else:
        fix = "write `a = a.reshape(...)`" if name == "shape" else "make a new array instead"
        trace.refuse(f"the attribute `{name}` of an array cannot be assigned", fix)


def _complex_part(trace: Trace, value: Any, part: int) -> Any:
    if isinstance(value, Array):
        if value.dtype.kind == "c":
            return arrays.complex_part(trace, value, part)
        zeros = arrays.allocate(trace, value.shape, value.dtype, zeroed=True) if part else value
        return arrays.broadcast_to(trace, zeros, value.shape) if part else value
    if value.dtype.kind == "c":
        return settled(Scalar(value.parts[part], np.finfo(value.dtype).dtype, value.weak))
    return settled(scalars.cast(trace, 0, value.dtype, value.weak) if part else value)


_ATTRIBUTES: dict[str, Callable[[Trace, Any], Any]] = {
    "shape": lambda trace, value: tuple(map(integer, arrays.shape_of(value))),
    "ndim": lambda trace, value: len(arrays.shape_of(value)),
    "size": lambda trace, value: integer(arrays.size_of(trace, arrays.shape_of(value))),
    "dtype": lambda trace, value: value.dtype,
    "itemsize": lambda trace, value: value.dtype.itemsize,
    "T": lambda trace, value: arrays.transposed(trace, value) if isinstance(value, Array) else settled(value),
    "real": lambda trace, value: _complex_part(trace, value, 0),
    "imag": lambda trace, value: _complex_part(trace, value, 1),
    "__class__": lambda trace, value: type_of(value),
}


def _copy(trace: Trace, value: Any, order: str = "C") -> Any:
    return copy_in_order(trace, value, None, as_order(trace, order, "C")) if isinstance(value, Array) else value


def _astype(
    trace: Trace, value: Any, dtype: Any, order: Any = "K", casting: Any = "unsafe", subok: Any = True, copy: Any = True
) -> Any:
    dtype, casting = as_dtype(trace, dtype), specializing.known(trace, casting)
    source = ufuncs.result_type(trace, value)
    if not evaluate_now(trace, np.can_cast, (source, dtype, casting)):
        message = f"Cannot cast array data from {source!r} to {dtype!r} according to the rule '{casting}'"
        failures.fail(trace, TypeError, message)
    if isinstance(value, Array):
        return new_array(trace, value, dtype, copy=specializing.known(trace, copy) or None, order=order)
    return settled(scalars.cast(trace, value, dtype))


def _item(trace: Trace, value: Any, *index: Any) -> Any:
    if isinstance(value, Array) and index:
        flat = (
            trace.interpreter.call(np.ravel, (value,)) if len(index) == 1 and not isinstance(index[0], tuple) else value
        )
        value = indexing.get_item(trace, flat, index[0] if len(index) == 1 else index)
    elif isinstance(value, Array):
        value = conversion.only_element(
            trace, value, ValueError, "can only convert an array of size 1 to a Python scalar"
        )
    kind = scalars.lift(trace, value).dtype.kind
    return settled(scalars.cast(trace, value, np.dtype({"b": bool, "f": float, "c": complex}.get(kind, int)), True))


def _to_list(trace: Trace, value: Any) -> Any:
    return trace.interpreter.call(prelude.to_list, (value,)) if arrays.shape_of(value) else _item(trace, value)


_METHODS: dict[str, Callable[..., Any]] = {"copy": _copy, "astype": _astype, "item": _item, "tolist": _to_list}
