"""The bridge to JAX: a custom reverse rule whose two passes are callbacks."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jax.tree_util import Partial

from ._calls import Call, copied, to_numpy
from ._watching import GENERATORS, Watch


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


def _is_traced(tree: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def _fitted(leaf: Any, outline: jax.ShapeDtypeStruct) -> np.ndarray:
    if not np.can_cast(np.asarray(leaf).dtype, outline.dtype, "same_kind"):
        raise TypeError(
            f"to_jax was traced for a result of {outline.dtype}, but got one of {np.asarray(leaf).dtype}; "
            "give the widest dtype in `result_like`"
        )
    return np.asarray(leaf, outline.dtype)


def _later(function: Callable[..., Any], outlines: Any, *arguments: Any) -> Any:
    def callback(*arrays: Any) -> Any:
        return jax.tree.map(_fitted, function(*arrays), outlines)

    return jax.pure_callback(callback, outlines, *arguments, vmap_method="sequential")


def wrap(f: Callable[..., Any], result_like: Any) -> Callable[..., Any]:
    written: dict[str, bool] = {}

    @functools.wraps(f, updated=())
    def operation(*args: Any, **kwargs: Any) -> Any:
        call = Call(f, args, kwargs, _flatten)
        places = [index for index, leaf in enumerate(call.leaves) if isinstance(leaf, jax.Array)]
        inputs = [call.leaves[index] for index in places]
        # The callbacks outlive the trace, and must not hold its tracers.
        call.leaves = copied([None if index in places else leaf for index, leaf in enumerate(call.leaves)])
        passes = _Passes(call, places, result_like, written)
        function = jax.custom_vjp(lambda *arrays: passes.evaluate(*arrays))
        function.defvjp(passes.forward, passes.backward, symbolic_zeros=True)
        return function(*inputs)

    return operation


class _Passes:
    """Of one call. Outside a trace `f` runs at once, and only once, and its exceptions reach the caller as they are.

    In a trace it runs later, and again for the backward pass, so what it reads is watched from the time of the call.
    `written` holds the paths that `f` changes itself, such as a scratch array, and whether each is a random generator.
    """

    def __init__(self, call: Call, places: list[int], result_like: Any, written: dict[str, bool]) -> None:
        self.call, self.places, self.result_like, self.written = call, places, result_like, written
        self.watch: Watch | None = None

    def evaluate(self, *arrays: Any) -> Any:
        if not _is_traced(arrays):
            return jax.tree.map(jnp.array, self._run(self.call.value, arrays))
        return _later(lambda *arrays: self._run(self.call.value, arrays), self._outlines(arrays), *arrays)

    def forward(self, *primals: Any) -> tuple[Any, Any]:
        arrays = [primal.value for primal in primals]
        active = [index for index, primal in enumerate(primals) if primal.perturbed]
        outlines = {index: _outline(arrays[index]) for index in active}
        linearized = functools.partial(self.call.value_with_pullback, active=[self.places[i] for i in active])
        # A `Partial` takes a function to `backward` as structure, beside the arrays, which are traced.
        if not _is_traced(arrays):
            value, pullback = self._run(linearized, arrays)
            return jax.tree.map(jnp.array, value), Partial(functools.partial(self._pulled, pullback, outlines))

        def pullback_again(arrays: list[Any], first: Any, tangents: list[Any]) -> Any:
            value, pullback = self._run(linearized, arrays)
            if any(self.written.values()) or not all(jax.tree.leaves(jax.tree.map(_agree, first, value))):
                raise RuntimeError(
                    "under jit, vmap or scan to_jax calls its function again for the backward pass, and this one draws "
                    "random numbers or gave another result; pass it the noise, a seed or its state as an argument"
                )
            return pullback(tangents)

        value = _later(lambda *arrays: self._run(linearized, arrays)[0], self._outlines(arrays), *arrays)
        return value, Partial(functools.partial(self._pulled, pullback_again, outlines), arrays, value)

    def backward(self, pulled: Callable[..., Any], result_tangent: Any) -> tuple[Any, ...]:
        self._require_unchanged()
        found = pulled([_dense(tangent) for tangent in jax.tree.leaves(result_tangent)])
        return tuple(found.get(index) for index in range(len(self.places)))

    @staticmethod
    def _pulled(pullback: Callable[..., Any], outlines: dict[int, Any], *arguments: Any) -> dict[int, Any]:
        def gradients(*arguments: Any) -> dict[int, Any]:
            # JAX's complex gradients are the conjugates of ours.
            found = pullback(*arguments[:-1], jax.tree.map(lambda each: np.conj(np.asarray(each)), arguments[-1]))
            return {index: np.asarray(np.conj(each), outlines[index].dtype) for index, each in zip(outlines, found)}

        if _is_traced(arguments):
            return _later(gradients, outlines, *arguments)
        return jax.tree.map(jnp.array, gradients(*arguments))

    def _outlines(self, arrays: Sequence[Any]) -> Any:
        if self.watch is None:
            self.watch = Watch({getattr(self.call.f, "__name__", "f"): self.call.f, "arguments": self.call.leaves})
        like = self._run(self.call.value, map(_stand_in, arrays)) if self.result_like is None else self.result_like
        return jax.tree.map(_outline, like)

    def _run(self, method: Callable[..., Any], arrays: Iterable[Any]) -> Any:
        self._require_unchanged()
        given = dict(zip(self.places, map(to_numpy, arrays)))
        result = method([given.get(index, leaf) for index, leaf in enumerate(copied(self.call.leaves))])
        if self.watch is not None:
            self.written |= {path: isinstance(x, GENERATORS) for path, x in self.watch.changed().items()}
        return result

    def _require_unchanged(self) -> None:
        if self.watch is not None and (paths := [path for path in self.watch.changed() if path not in self.written]):
            raise RuntimeError(
                f"`{paths[0]}` has changed since to_jax was called, and under jit, vmap or scan the function runs "
                "later; pass it as an argument, or bind it as in `lambda x, k=k: ...`"
            )


def _agree(first: Any, second: Any) -> bool:
    first = np.asarray(first)
    second = np.asarray(second, first.dtype)
    scale = np.max(np.abs(first), where=np.isfinite(first), initial=0)
    return bool(np.allclose(first, second, rtol=0, atol=1e-6 * scale, equal_nan=True))


def _dense(tangent: Any) -> Any:
    if getattr(tangent, "dtype", None) == jax.dtypes.float0:
        return None
    return jnp.zeros(tangent.shape, tangent.dtype) if isinstance(tangent, SymbolicZero) else jnp.asarray(tangent)
