"""Stores into arrays. The same store puts the nodes in the shadow."""

from __future__ import annotations

import contextlib
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from tangential._general.leaves.marking import give, note_steps
from tangential._general.leaves.numbers import Nodes, Opaque, has_objects
from tangential._general.running.calls import Unbound, callee, seen, unknown
from tangential._general.running.reach import Reach
from tangential._general.running.table import leaf, method
from tangential._general.state.journal import Unrecorded
from tangential._general.state.places import refusal
from tangential._general.state.run import Run
from tangential._general.state.shadows import is_inexact, plain, root_of

_UNSET = 1.2345678e-30


@leaf(np.empty, np.empty_like)
def empty(run: Run, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """It is filled, or it might already hold what foreign code is about to write, which would then go unseen."""
    result = function(*map(seen, arguments), **keywords)
    if isinstance(result, np.ndarray) and result.dtype.kind in "fc" and not run.shadows.is_active(result):
        np.ndarray.fill(result, _UNSET)
    return result


def write(run: Run, target: np.ndarray, source: Any, store: Callable[[Any, Any], Any], original: Any) -> Any:
    """`store(target, source)` puts numbers in the array. `original()` makes the same call as foreign code."""
    run.journal.note(target)
    nodes, kind = Nodes(run), target.dtype.kind
    if kind == "O":
        return _write_objects(run, target, source, store)
    if kind not in "fc":
        note_steps(run, source)
        is_hidden = kind in "SUTV" and Reach(run.shadows, [target, source]).is_active
        return original() if is_hidden else store(target, source)
    try:
        found = nodes.of(seen(source))
    except Opaque:
        return original()
    result = store(target, source)
    if (shadow := run.shadows.to_write(target, nodes.found)) is not None:
        store(shadow, found if kind == "c" else np.asarray(found).real)
        if nodes.found and root_of(target).base is not None:
            run.doubts.note("memory")  # it is not NumPy's, so something else may read it
            run.shadows.taint(root_of(target).base, _shared_memory())
    return result


def _write_objects(run: Run, target: np.ndarray, source: Any, store: Callable[[Any, Any], Any]) -> Any:
    """NumPy makes a new float of each number that it takes out of an array."""
    result = store(target, source)
    if Reach(run.shadows, [source]).is_active:
        twin = np.zeros(target.shape, complex)
        with contextlib.suppress(ValueError, TypeError, Opaque):  # arrays have been stored whole
            store(twin, Nodes(run).of(source))
        give(run, target, twin)
    return result


def _shared_memory() -> Any:
    message = "a differentiated value is read from memory that an array shares with something else"
    return refusal("opaque-call", message, "read it from the array itself")


@method((np.ndarray, np.flatiter), "__setitem__")
def set_item(run: Run, function: Any, array: Any, index: Any, value: Any, /) -> None:
    whole = array.base if type(array) is np.flatiter else array
    if whole.dtype.names and isinstance(index, str):
        return set_item(run, operator.setitem, plain(whole)[index], ..., value)
    if whole is array and has_objects(array) and not isinstance(np.broadcast_to(0, array.shape)[index], np.ndarray):
        run.journal.note(array)
        return function(array, index, value)  # one element, which may be a whole array

    def store(target: Any, source: Any) -> None:
        if target is whole:
            function(array, index, source)
        else:
            (target if whole is array else target.flat)[index] = source

    write(run, whole, value, store, lambda: unknown(run, function, array, index, value))


def writer(position: int, name: str) -> Callable[..., Any]:
    """The handler of a function that stores this argument's numbers in its first."""

    def handler(run: Run, function: Any, target: Any, /, *arguments: Any, **keywords: Any) -> Any:
        given = dict(enumerate(arguments, 1)) | keywords
        key = position if position in given else name
        if not isinstance(target, np.ndarray) or key not in given:
            return unknown(run, function, target, *arguments, **keywords)

        def store(array: Any, source: Any) -> Any:
            changed = given | {key: source}
            named = {each: changed[each] for each in keywords if array is target or each != "casting"}
            return function(array, *(changed[at + 1] for at in range(len(arguments))), **named)

        return write(run, target, given[key], store, lambda: unknown(run, function, target, *arguments, **keywords))

    return handler


leaf(np.copyto)(writer(1, "src"))
leaf(np.putmask, "numpy._core.multiarray: _place")(writer(2, "values"))
method(np.ndarray, "fill")(writer(1, "value"))
method(np.ndarray, "put")(writer(2, "values"))


@method(np.ndarray, "sort partition")
def sort(run: Run, function: Unbound, array: np.ndarray, /, *arguments: Any, **keywords: Any) -> None:
    run.journal.note(array)
    if array.dtype.names:
        return unknown(run, function, array, *arguments, **keywords)
    if not is_inexact(array) or not run.shadows.is_active(array):
        return function(array, *arguments, **keywords)
    axis = keywords.get("axis", (*arguments[function.__name__ == "partition" :], -1)[0])
    before = plain(array).argsort(axis, "stable")
    function(array, *arguments, **keywords)
    shadow: Any = run.shadows.to_write(array)
    np.put_along_axis(shadow, plain(array).argsort(axis, "stable"), np.take_along_axis(shadow, before, axis), axis)


@method(np.ndarray, "resize")
def resize(run: Run, function: Any, array: np.ndarray, /, *shape: Any, refcheck: bool = True) -> Any:
    """NumPy counts the references to the array, so those that the hooks have added are taken off."""
    references = sys.getrefcount(array)
    if not shape:
        return references
    if run.recording.is_replay:  # the journal cannot undo it
        raise Unrecorded
    alone, nodes = np.zeros(0), run.shadows.of(array)
    is_referred_to = refcheck and references > callee(alone.resize)()
    nodes = None if nodes is None else nodes.copy("K")
    run.shadows.buffers.pop(id(array), None)
    run.journal.forget(array)
    try:
        function(array, *shape, refcheck=is_referred_to)
    finally:
        if nodes is not None:
            nodes.resize(array.shape, refcheck=False)
            run.shadows.mark(array, nodes)
