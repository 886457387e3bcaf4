"""Functions that only move numbers. The same function moves their nodes, and nothing goes on the tape."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tangential._general.leaves.marking import ARRAYS, following, give, note_steps, note_zeros
from tangential._general.leaves.numbers import Nodes, Opaque, as_numbers, has_objects, is_overridden
from tangential._general.running import foreign
from tangential._general.running.calls import callee, seen, unknown
from tangential._general.running.iteration import iterate
from tangential._general.running.table import leaf, method, passes
from tangential._general.state.places import refusal
from tangential._general.state.run import Run, suspended
from tangential._general.state.shadows import SCALARS, is_inexact, root_of

_KEEPERS = np.asarray, np.asanyarray
_FLOATS = frozenset({float, np.float64})


def _move(
    run: Run, function: Any, arguments: Any, keywords: Any, sources: list[Any], on_nodes: Callable[..., Any]
) -> Any:
    """`on_nodes` makes the result's nodes from those of the sources."""
    if is_overridden(sources, "__array_function__") and hasattr(function, "_implementation"):
        return function(*arguments, **keywords)
    if (out := keywords.get("out")) is not None:
        run.journal.note(out)
    result, shadows = function(*arguments, **keywords), run.shadows
    if run.exposed and any(_is_by_address(run, source) for source in sources):
        message = "an array is reached by its address, where its derivative cannot follow"
        run.refusal = refusal("opaque-call", message, "pass the array itself, or a view of it")
    is_out = out is not None or any(result is each for each in arguments[1:] if not any(each is x for x in sources))
    if (
        isinstance(result, np.ndarray)
        and not is_out
        and (result is sources[0] or id(root_of(result)) in shadows.buffers)
    ):
        return result
    if not isinstance(result, (*SCALARS, list)) and getattr(result, "dtype", np.dtype(int)).kind not in "fcOSUTV":
        is_mask = isinstance(result, np.ndarray | np.generic) and result.dtype.kind == "b"
        for source in sources:
            (note_zeros if is_mask and isinstance(source, np.ndarray | float) else note_steps)(run, source)
        return result
    if has_objects(result) and not any(isinstance(item, SCALARS) for item in np.asarray(result).flat):
        return result
    nodes = Nodes(run)
    try:
        found = [nodes.of(source) for source in sources]
        if not (nodes.found or is_out) or (has_objects(result) and not nodes.in_arrays):
            return result
        if getattr(result, "dtype", np.dtype(float)).kind not in "fcO":
            raise Opaque
        return give(run, result, on_nodes(*found))
    except (Opaque, ValueError, TypeError):
        message = f"cannot follow the numbers through `{function.__name__}` of these arguments"
        return foreign.denied(run, result, sources, refusal("opaque-call", message, "give it plain arrays of floats"))


def _is_by_address(run: Run, source: Any) -> bool:
    """Whether it lends the memory of a float array that it does not name as its base."""
    lends = hasattr(source, "__array_interface__") or hasattr(source, "__array_struct__")
    if not lends or isinstance(source, np.ndarray | np.generic | type):
        return False
    view = np.asarray(source)
    others = (each for each in run.exposed if is_inexact(each) and root_of(each) is not root_of(view))
    return any(np.may_share_memory(view, each) for each in others)


def mover(*sources: tuple[int, str], dropped: tuple[str, ...] = ("dtype", "casting", "out")) -> Callable[..., Any]:
    """The handler of a function whose numbers come from the arguments at these positions, or of these names."""

    def handler(run: Run, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        given = dict(enumerate(map(seen, arguments))) | keywords
        keys = [position if position in given else name for position, name in sources]
        for key in given.keys() - keys:
            run.journal.note(given[key]) if isinstance(given[key], np.ndarray) and is_inexact(given[key]) else None
        if not all(key in given for key in keys):
            return function(*arguments, **keywords)

        def on_nodes(*nodes: Any) -> Any:
            outputs = {at: None for at, each in enumerate(arguments) if at and is_inexact(each) and np.ndim(each)}
            changed = given | outputs | dict(zip(keys, nodes, strict=True))
            named = {name: changed[name] for name in keywords if name not in dropped}
            return function(*(changed[position] for position in range(len(arguments))), **named)

        return _move(run, function, arguments, keywords, [given[key] for key in keys], on_nodes)

    return handler


_from_first = mover((0, ""))
method(ARRAYS, "reshape ravel flatten take repeat squeeze transpose swapaxes diagonal item")(_from_first)
leaf(np.concatenate)(_from_first)


@leaf(np.where)
def where(run: Run, function: Any, condition: Any, /, *choices: Any) -> Any:
    note_zeros(run, condition := as_numbers(condition))
    return _among_two(run, function, np.asarray(condition, bool) if is_inexact(condition) else condition, *choices)


@method(ARRAYS, "compress")
def compress(run: Run, function: Any, array: Any, /, condition: Any, *arguments: Any, **keywords: Any) -> Any:
    note_zeros(run, condition := as_numbers(condition))
    return _from_first(run, function, array, np.asarray(condition, bool), *arguments, **keywords)


@method(np.ndarray, "choose")
def choose(run: Run, function: Any, array: Any, /, *choices: Any, **keywords: Any) -> Any:
    return _among_many(run, function, array, *([choices] if len(choices) > 1 else choices), **keywords)


_among_two, _among_many = mover((1, ""), (2, "")), mover((1, "choices"))


@leaf(np.array, np.asarray, np.asanyarray, np.ascontiguousarray, np.asfortranarray, "numpy: from_dlpack")
@method(ARRAYS, "copy astype tolist __copy__ __deepcopy__ __array__ __float__ __complex__ to_device")
@method((np.inexact, np.integer, np.bool_), "class.__call__")
def convert(run: Run, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """The result has the same numbers in the same order."""
    if len(arguments) == 2 and isinstance(function, type) and issubclass(function, np.complexfloating):
        arguments = (callee(complex)(*arguments),)
    source: Any = arguments[0] if arguments else keywords.get("object", keywords.get("a"))
    is_alone = len(arguments) + len(keywords) == 1
    if type(source) is np.ndarray and function in _KEEPERS and is_alone:
        return source
    is_listed = function is np.array and is_alone and type(source) in (list, tuple)
    if is_listed and _FLOATS.issuperset(map(type, source)) and not run.shadows.taints:
        return run.shadows.gather(np.array(source), source)
    return _move(run, function, arguments, keywords, [seen(source)], np.asarray)


@leaf(np.eye, np.identity, np.ones, np.tri, np.indices)
def constant(run: Run, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """Their Python would find, slowly, that nothing in it is differentiated."""
    if run.shadows.taints:
        return unknown(run, function, *arguments, **keywords)
    with suspended():
        return function(*arguments, **keywords)


@leaf(np.fromiter)
def from_iterable(run: Run, function: Any, /, iter: Any, dtype: Any, count: int = -1) -> Any:
    items = [item for _, item in zip(range(count), iterate(iter))] if count >= 0 else list(iterate(iter))
    return convert(run, function, items, dtype, count)


@method(np.ndarray, "view")
def view(run: Run, function: Any, array: np.ndarray, /, *arguments: Any, **keywords: Any) -> Any:
    result = function(array, *map(seen, arguments), **keywords)
    if result.dtype.kind not in "fc" and run.shadows.is_active(array):
        run.doubts.note("view")
    return result


@method((np.ndarray, np.flatiter), "__getitem__")
def get_item(run: Run, function: Any, array: Any, index: Any, /) -> Any:
    shadows, whole = run.shadows, array.base if type(array) is np.flatiter else array
    if whole.dtype.kind not in "fc":
        is_record = whole.dtype.names and isinstance(index, int | str) and whole is array  # and so a view
        is_hidden = whole.dtype.kind in "SUTV" and not is_record and shadows.is_active(whole)
        return unknown(run, function, array, index) if is_hidden else function(array, index)
    result = function(array, index)
    if isinstance(result, np.ndarray) and result.base is not None and root_of(result) is root_of(whole):
        return result
    if (nodes := shadows.of(whole)) is None:
        return result
    if type(result) is np.float64 and whole is array:
        if node := int(nodes[index]):
            shadows.scalars[id(result)] = node
            shadows.kept.append(result)
        return result
    return give(run, result, (nodes if whole is array else nodes.flat)[index])


@method(np.flatiter, "copy __array__")
def flat_copy(run: Run, function: Any, flat: np.flatiter, /, *arguments: Any, **keywords: Any) -> Any:
    return _move(run, function, [flat, *arguments], keywords, [flat.base], np.asarray)


@method(np.void, "__getitem__")
def get_from_record(run: Run, function: Any, record: np.void, index: Any, /) -> Any:
    if not record.dtype.names or not isinstance(index, str | int) or not run.shadows.is_active(record):
        return unknown(run, function, record, index)
    field = np.asarray(record)[index if isinstance(index, str) else record.dtype.names[index]]
    if root_of(field) is not root_of(record) or field.dtype.kind in "SUV":
        return unknown(run, function, record, index)
    return function(record, index) if field.ndim else following(run, function(record, index), field)


@method(np.generic, "view")
def view_scalar(run: Run, function: Any, scalar: np.generic, /, *arguments: Any, **keywords: Any) -> Any:
    result = function(scalar, *map(seen, arguments), **keywords)
    is_same = result.dtype == scalar.dtype
    return following(run, result, scalar) if is_same else unknown(run, function, scalar, *arguments, **keywords)


@method(np.generic, "__getitem__")
def get_from_scalar(run: Run, function: Any, scalar: np.generic, index: Any, /) -> Any:
    if not is_inexact(scalar):
        return unknown(run, function, scalar, index)
    return following(run, function(scalar, index), scalar)


@leaf("numpy._core._multiarray_umath: _array_converter")
def converter(run: Run, function: Any, /, *values: Any) -> Any:
    found = function(*map(seen, values))
    for at, value in enumerate(values):
        if not isinstance(value, np.ndarray):
            _move(run, found.__getitem__, [at], {}, [value], np.asarray)
    return found


leaf("numpy._core._multiarray_umath: _array_converter.__getitem__ _array_converter.as_arrays")(passes)
leaf("numpy._core._multiarray_umath: _array_converter.result_type")(passes)


@leaf("numpy._core._multiarray_umath: _array_converter.wrap")
def wrap(run: Run, function: Any, converter: Any, array: Any, /, **keywords: Any) -> Any:
    return _move(run, function, [converter, array], keywords, [array], np.asarray)


@leaf(np.ndarray)
@method(np.ndarray, "class.__new__")
def new_array(run: Run, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """On another array's memory, it is a view."""
    given = (*arguments, *keywords.values())
    is_opaque = any(run.shadows.loss_of(each) for each in given)
    return unknown(run, function, *arguments, **keywords) if is_opaque else function(*map(seen, arguments), **keywords)
