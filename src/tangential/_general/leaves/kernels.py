"""Kernels of pandas that only move numbers between arrays, and the C classes that only hold arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from tangential._general.leaves.elementwise import as_objects
from tangential._general.leaves.marking import following
from tangential._general.leaves.moving import convert
from tangential._general.leaves.numbers import zeros_like
from tangential._general.running import foreign
from tangential._general.running.calls import callee, seen, unknown
from tangential._general.running.iteration import own
from tangential._general.running.reach import Reach
from tangential._general.running.swapping import READY, give_hooks, with_hooks
from tangential._general.running.table import leaf
from tangential._general.state.run import Run, suspended
from tangential._general.state.shadows import is_inexact


@leaf("pandas._libs.algos: take_1d_* take_2d_* pad_inplace pad_2d_inplace backfill_inplace backfill_2d_inplace")
@leaf("pandas._libs.reshape: unstack")
def move(run: Run, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """The kernel runs again, on nodes for numbers and on copies of the other arrays."""
    given, shadows = dict(enumerate(arguments)) | keywords, run.shadows
    reach = Reach(shadows, given.values())
    if not reach.is_active or reach.loss or any(is_inexact(x) and x.real.itemsize != 8 for x in reach.arrays):
        return unknown(run, function, *arguments, **keywords)
    foreign.note_writes(run, reach)
    if any(each.dtype.hasobject for each in reach.arrays):
        return (
            function(*arguments, **keywords)
            if not any(map(is_inexact, reach.arrays))
            else unknown(run, function, *arguments, **keywords)
        )

    def twin(value: Any) -> Any:
        nodes = shadows.of(value) if is_inexact(value) else value
        if not isinstance(value, np.ndarray):
            return value if nodes is value else float(nodes or 0)
        return zeros_like(value) if nodes is None else nodes.copy("K")

    twins = {key: twin(value) for key, value in given.items()}
    result = function(*arguments, **keywords)
    moved = function(*map(twins.get, range(len(arguments))), **{name: twins[name] for name in keywords})
    pairs = [*zip(given.values(), twins.values()), *(zip(result, moved) if isinstance(result, tuple) else ())]
    for array, nodes in pairs:
        if isinstance(array, np.ndarray) and is_inexact(array) and array.flags.writeable:
            shadows.mark(array, np.where(nodes == nodes, nodes, 0.0))
    return result


@leaf("pandas._libs.internals: Block BlockManager BlockPlacement BlockValuesRefs get_* update_*")
@leaf("pandas._libs.internals: Block.* BlockManager.* BlockPlacement.* BlockValuesRefs.*")
@leaf("pandas._libs.arrays: NDArrayBacked.__init__ NDArrayBacked._simple_new NDArrayBacked._from_backing_data")
@leaf("pandas._libs.properties: AxisProperty.* CachedProperty.*", "pandas._libs.indexing: NDFrameIndexerBase.*")
@leaf("pandas._libs.lib: is_* infer_dtype has_* dtypes_all_equal to_object_array* dicts_to_array")
@leaf("pandas._libs.missing: checknull isnaobj is_matching_na")
def hold(run: Run, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """It makes no numbers, but may change its first argument."""
    for each in arguments[:1]:
        run.journal.note(each) if not isinstance(each, np.ndarray | list | dict) else None
    result = function(*map(seen, arguments), **keywords)
    return own(run, result) if hasattr(type(result), "__next__") else result


@leaf("pandas._libs.lib: maybe_convert_objects ensure_float64", "pandas._libs.algos: ensure_float64 ensure_object")
def same_numbers(run: Run, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    return convert(run, function, *arguments, **keywords)


@leaf("scipy.stats._distn_infrastructure: rv_generic.rvs")
def draw(run: Run, function: Any, family: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """SciPy makes the parser of its arguments from text. That only passes them to a method."""
    give_hooks(family._argcheck_rvs.__func__)
    READY.add(family._parse_args_rvs.__func__)
    return (with_hooks(function) or function)(family, *arguments, **keywords)


@leaf("pandas._libs.arrays: NDArrayBacked.copy NDArrayBacked.ravel NDArrayBacked.repeat NDArrayBacked.reshape")
def of_backing_array(run: Run, function: Any, holder: Any, /, *arguments: Any, **keywords: Any) -> Any:
    result = function(holder, *arguments, **keywords)
    if run.shadows.is_active(holder._ndarray):
        following(run, result._ndarray, callee(getattr(holder._ndarray, function.__name__))(*arguments, **keywords))
    return result


@leaf("pandas.core.arrays._mixins: NDArrayBackedExtensionArray._concat_same_type.__func__")
def join_backed(run: Run, function: Any, cls: type, /, to_concat: Any, axis: int = 0) -> Any:
    with suspended():
        result = function(cls, to_concat, axis)
    if any(map(run.shadows.is_active, arrays := [each._ndarray for each in to_concat])):
        following(run, result._ndarray, callee(np.concatenate)(arrays, axis))
    return result


class _Receiver:
    """Takes the place of a pandas object, to learn which of its methods is called, and with what."""

    def __getattr__(self, name: str) -> Any:
        return lambda *operands: (name, operands)


@leaf("pandas._libs.ops_dispatch: maybe_dispatch_ufunc_to_dunder_op")
def as_operator(_: Run, function: Any, owner: Any, ufunc: Any, method: str, /, *inputs: Any, **keywords: Any) -> Any:
    receiver = _Receiver()
    with suspended():
        found = function(receiver, ufunc, method, *(receiver if each is owner else each for each in inputs), **keywords)
    if found is NotImplemented or not hasattr(owner, found[0]):
        return NotImplemented
    return callee(getattr(owner, found[0]))(*(owner if each is receiver else each for each in found[1]))


@leaf("pandas._libs.lib: item_from_zerodim")
def unwrap(run: Run, function: Any, value: Any, /) -> Any:
    return result if (result := function(value)) is value else following(run, result, value)


@leaf("pandas._libs.lib: map_infer")
def map_values(run: Run, function: Any, array: Any, mapper: Any, /, convert: bool = True, **keywords: Any) -> Any:
    results = function(as_objects(array) if is_inexact(array) else array, callee(mapper), convert=False, **keywords)
    if not convert:
        return results
    with suspended():
        converted = function(results, lambda item: item)
    return (
        converted if converted.dtype.hasobject or not is_inexact(converted) else callee(results.astype)(converted.dtype)
    )
