"""A NumPy function as one differentiable operation inside PyTorch or JAX. Each is imported only when it is used."""

from collections.abc import Callable
from typing import Any

__all__ = ["to_jax", "to_torch"]


def to_torch(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f` on tensors, or lists, tuples and dicts of them, with a backward pass. `f` sees copies, as NumPy arrays."""
    from ._torch import wrap

    return wrap(f)


def to_jax(f: Callable[..., Any], *, result_like: Any = None) -> Callable[..., Any]:
    """`f` on JAX arrays or pytrees, for `jax.grad`, `jax.jit` and `jax.vmap`. `f` sees copies, as NumPy arrays.

    In a trace JAX calls `f` later and repeats it, so what `f` captures must not change, nor its result.

    Tracing needs the shapes of the result, and finds them by one call of `f` on ones. If `f` cannot take those, give
    `result_like`: arrays or `jax.ShapeDtypeStruct`s arranged like the result.
    """
    from ._jax import wrap

    return wrap(f, result_like)
