"""NumPy's functions that only look at arrays, or pass a call on."""

from __future__ import annotations

from types import FunctionType
from typing import Any

import numpy as np

from tangential._general.leaves.marking import ARRAYS, note_place, note_zeros
from tangential._general.leaves.numbers import as_numbers, is_overridden
from tangential._general.running import foreign
from tangential._general.running.calls import callee, seen
from tangential._general.running.swapping import give_hooks
from tangential._general.running.table import leaf, method, passes
from tangential._general.state.places import refusal
from tangential._general.state.run import Run, suspended
from tangential._general.state.shadows import is_inexact, plain


@leaf("numpy._core.multiarray: count_nonzero")
@method(ARRAYS, "nonzero any all __bool__")
def test_for_zero(run: Run, function: Any, value: Any, /, *arguments: Any, **keywords: Any) -> Any:
    note_zeros(run, value := as_numbers(value))
    return function(value, *arguments, **keywords)


@leaf(np.zeros, np.result_type, np.promote_types, np.can_cast, np.min_scalar_type, np.lexsort, np.shares_memory)
@leaf(np.may_share_memory, np.dtype, "numpy._core.multiarray: normalize_axis_index _monotonicity")
@method(ARRAYS, "setflags __len__ __array_namespace__ __array_wrap__")
@method(np.flatiter, "__len__")
@method(ARRAYS, "__array_finalize__ __array_function__ __hash__ __index__")
@method(np.dtype)
def inspect_array(run: Run, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """It makes no numbers that could have a derivative."""
    return function(*map(seen, arguments), **keywords)


@leaf(np.iinfo, np.finfo, np.issubdtype, np.isscalar)
@leaf("scipy.sparse._sputils: get_index_dtype upcast upcast_char check_shape")
def inspect_type(run: Run, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """Python that reads only dtypes, shapes and indices, and would take twenty times as long with hooks."""
    with suspended():
        return function(*arguments, **keywords)


@leaf(np.broadcast)
def broadcast(run: Run, function: Any, /, *operands: Any) -> Any:
    return foreign.made(run, function(*map(as_numbers, operands)))


@method(ARRAYS, "argmax argmin argsort argpartition")
def rank(run: Run, function: Any, array: Any, /, *arguments: Any, **keywords: Any) -> Any:
    result = function(array, *arguments, **keywords)
    if is_inexact(array) and array.size > 1 and run.shadows.is_active(array):
        sizes = np.abs(np.asarray(array) - np.asarray(array).flat[0])
        run.doubts.choose(function.__name__, float(sizes.max()), hash(np.asarray(result).tobytes()))
    return result


@method(ARRAYS, "searchsorted")
def search(run: Run, function: Any, line: Any, /, v: Any, side: str = "left", sorter: Any = None) -> Any:
    places, values = function(line, seen(v), side, sorter), as_numbers(v)
    is_real = line.size and {line.dtype.kind, np.asarray(values).dtype.kind} <= set("biuf")
    if is_real and (run.shadows.is_active(line) or run.shadows.is_active(values)):
        with suspended(), np.errstate(all="ignore"):
            run.doubts.follow_step(lambda: places, values)
            for place in (np.maximum(places - 1, 0), np.minimum(places, line.size - 1)):
                neighbours = plain(line)[place if sorter is None else np.asarray(sorter)[place]]
                note_place(run, np.asarray(values, float), neighbours, side == "right")
    return places


leaf(np.frompyfunc)(passes)


@method(type(np.sum), "__call__")
def dispatch(run: Run, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """NumPy's own Python, behind the wrapper that looks for `__array_function__`."""
    inner, given = function._implementation, (*arguments, *keywords.values())
    if is_overridden(given, "__array_function__") and type(inner) is FunctionType and give_hooks(inner):
        return function(*arguments, **keywords)
    return callee(inner)(*arguments, **keywords)


@leaf(np.frombuffer)
def over_a_buffer(run: Run, function: Any, /, buffer: Any, *arguments: Any, **keywords: Any) -> Any:
    """Each such array has a shadow of its own, though they share their numbers."""
    array = foreign.call(run, function, buffer, *arguments, **keywords)
    _, others = run.memos.setdefault(("over", id(buffer)), (buffer, []))
    message = "two arrays lie over one buffer, and a write to one has changed the other"
    loss = refusal("write-through", message, "take views of one array instead")
    for other in others if array.flags.writeable else ():
        run.shadows.link(array, other, loss)
        run.shadows.link(other, array, loss)
    others.append(array)
    return array
