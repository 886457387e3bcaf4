"""The bridge to JAX: a custom reverse rule whose two passes are callbacks."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero

from ._calls import Call, to_numpy


def _flatten(tree: Any) -> tuple[list[Any], Callable[[Sequence[Any]], Any]]:
    leaves, structure = jax.tree.flatten(tree)
    return leaves, structure.unflatten


def _outline(leaf: Any) -> jax.ShapeDtypeStruct:
    dtype = leaf.dtype if hasattr(leaf, "dtype") else np.asarray(leaf).dtype
    return jax.ShapeDtypeStruct(np.shape(leaf), jax.dtypes.canonicalize_dtype(dtype))


def _stand_in(array: Any) -> Any:
    """Ones, but zeros for an array of integers, which are likely to be indices."""
    are_indices = array.ndim > 0 and np.issubdtype(array.dtype, np.integer)
    return np.full(array.shape, 0 if are_indices else 1, array.dtype)


def _on_host(function: Callable[..., Any], outlines: Callable[[], Any], *arguments: Any) -> Any:
    """Outside a trace the function is called directly, so that its exceptions reach the caller as they are."""
    if not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(arguments)):
        return jax.tree.map(jnp.array, function(*arguments))
    expected = outlines()

    def callback(*arrays: Any) -> Any:
        return jax.tree.map(lambda leaf, outline: np.asarray(leaf, outline.dtype), function(*arrays), expected)

    return jax.pure_callback(callback, expected, *arguments, vmap_method="sequential")


def wrap(f: Callable[..., Any], result_like: Any) -> Callable[..., Any]:
    @functools.wraps(f, updated=())
    def operation(*args: Any, **kwargs: Any) -> Any:
        call = Call(f, args, kwargs, _flatten)
        places = [index for index, leaf in enumerate(call.leaves) if isinstance(leaf, jax.Array)]
        inputs = [call.leaves[index] for index in places]
        # The callbacks outlive the trace, and must not hold its tracers.
        call.leaves = [None if index in places else leaf for index, leaf in enumerate(call.leaves)]
        return _differentiable(call, places, result_like)(*inputs)

    return operation


def _differentiable(call: Call, places: list[int], result_like: Any) -> Callable[..., Any]:
    def leaves_with(arrays: Sequence[Any]) -> list[Any]:
        given = dict(zip(places, map(to_numpy, arrays)))
        return [given.get(index, leaf) for index, leaf in enumerate(call.leaves)]

    def value(*arrays: Any) -> Any:
        return call.value(leaves_with(arrays))

    def evaluate(*arrays: Any) -> Any:
        def outlines() -> Any:
            return jax.tree.map(_outline, value(*map(_stand_in, arrays)) if result_like is None else result_like)

        return _on_host(value, outlines, *arrays)

    def forward(*primals: Any) -> tuple[Any, Any]:
        arrays = [primal.value for primal in primals]
        # Which arguments are active must reach `backward` as structure, since its residuals are traced.
        active = {index: None for index, primal in enumerate(primals) if primal.perturbed}
        return evaluate(*arrays), (arrays, active)

    def backward(residuals: Any, result_tangent: Any) -> tuple[Any, ...]:
        arrays, active = residuals
        outlines = [_outline(arrays[index]) for index in active]

        def gradients(arrays: list[Any], tangents: list[Any]) -> list[Any]:
            _, pullback = call.value_with_pullback(leaves_with(arrays), [places[index] for index in active])
            # JAX's complex gradients are the conjugates of ours.
            found = pullback([None if tangent is None else np.conj(np.asarray(tangent)) for tangent in tangents])
            return [np.asarray(np.conj(each), outline.dtype) for each, outline in zip(found, outlines)]

        tangents = [_dense(tangent) for tangent in jax.tree.leaves(result_tangent)]
        found = dict(zip(active, _on_host(gradients, lambda: outlines, arrays, tangents)))
        return tuple(found.get(index) for index in range(len(arrays)))

    function = jax.custom_vjp(evaluate)
    function.defvjp(forward, backward, symbolic_zeros=True)
    return function


def _dense(tangent: Any) -> Any:
    if tangent.dtype == jax.dtypes.float0:
        return None
    return jnp.zeros(tangent.shape, tangent.dtype) if isinstance(tangent, SymbolicZero) else tangent
