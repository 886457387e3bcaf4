"""The operators: each takes a function, and returns a function of the same parameters."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from types import MethodType
from typing import Any, ParamSpec, TypeVar

from tangential._declarations import ValueWithDifferential, ValueWithPullback, requests
from tangential._declarations.requests import OPERATORS, Request, Tier
from tangential._declarations.selection import Wrt
from tangential._operators.tiers import Fallback, tier_for, try_call
from tangential._protocols.batches import as_axes
from tangential._runtime.specializations import Versions, versions_of

P = ParamSpec("P")
T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


class Operator(requests.Operator):
    """A compiled function. Its code is shared with every other that is made from the same code."""

    def __init__(self, request: Request, function: Any, traces: bool = False) -> None:
        if not callable(function):
            raise TypeError(f"tg.{request.kind} takes a function, and was given a {type(function).__name__}")
        self._request, self._function, self._traces = request, function, traces
        versions = versions_of(request, function, traces)
        if versions.fallback is None and request.tier != Tier.COMPILED and not traces:
            versions.fallback = Fallback(request)
        self._call = functools.partial(sparse_call, versions) if request.kind.startswith("sparse") else versions.call

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self._call(self._function, arguments, keywords)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    @property
    def __name__(self) -> str:
        return f"{self._request.kind}({getattr(self._function, '__name__', type(self._function).__name__)})"

    @property
    def __signature__(self) -> inspect.Signature:
        signature = inspect.signature(self._function).replace(return_annotation=inspect.Signature.empty)
        if self._request.kind != "hessian_vector_product":
            return signature
        first, *rest = signature.parameters.values()
        return signature.replace(parameters=[first, first.replace(name="direction"), *rest])

    def __reduce__(self) -> tuple[Any, ...]:
        return Operator, (self._request, self._function, self._traces)

    def __repr__(self) -> str:
        return f"<{self.__name__}>"


def sparse_call(versions: Versions, *call: Any) -> Any:
    from tangential._sparsity.matrices import assemble, in_blocks

    (counts, sweeps), is_hessian = versions.call(*call), versions.request.kind.endswith("hessian")
    matrix, versions.colouring = assemble(sweeps, is_hessian, versions.colouring)
    return matrix if sweeps.bare else in_blocks(matrix, counts, is_hessian)


def request(kind: str, wrt: Wrt = None, has_aux: bool = False, strict: bool = False, sparse: bool = False) -> Request:
    kind, wrt = "sparse_" * bool(sparse) + kind, tuple(wrt) if isinstance(wrt, list | range) else wrt
    return Request(kind, wrt, bool(has_aux), Operator, tier_for(kind, strict), None, try_call)


def _nests(function: F) -> F:
    """Lets the operator be called inside compiled code."""
    OPERATORS[function] = functools.partial(request, function.__name__)
    function.__module__ = "tangential"
    return function


@_nests
def gradient(f: Callable[P, Any], wrt: Wrt = None, *, strict: bool = False) -> Callable[P, Any]:
    """The gradient of a scalar result: a tangent for one parameter, or a tuple of them if `wrt` is a tuple."""
    return Operator(request("gradient", wrt, strict=strict), f)


@_nests
def value_with_gradient(
    f: Callable[P, T], wrt: Wrt = None, has_aux: bool = False, *, strict: bool = False
) -> Callable[P, tuple[T, Any]]:
    """The value and the gradient. With `has_aux`, `f` returns `(scalar, extra)`, and that pair is the value."""
    return Operator(request("value_with_gradient", wrt, has_aux, strict), f)


@_nests
def value_with_pullback(
    f: Callable[P, T], wrt: Wrt = None, *, strict: bool = False
) -> Callable[P, ValueWithPullback[T, Callable[[Any], Any]]]:
    """The value, and the linear map from a tangent of the result to the tangents of `wrt`."""
    return Operator(request("value_with_pullback", wrt, strict=strict), f)


@_nests
def value_with_differential(
    f: Callable[P, T], wrt: Wrt = None, *, strict: bool = False
) -> Callable[P, ValueWithDifferential[T, Callable[..., Any]]]:
    """The value, and the linear map from the tangents of `wrt` to a tangent of the result."""
    return Operator(request("value_with_differential", wrt, strict=strict), f)


@_nests
def pullback(f: Callable[P, Any], wrt: Wrt = None, *, strict: bool = False) -> Callable[P, Callable[[Any], Any]]:
    """The linear map of `value_with_pullback` alone."""
    return Operator(request("pullback", wrt, strict=strict), f)


@_nests
def differential(f: Callable[P, Any], wrt: Wrt = None, *, strict: bool = False) -> Callable[P, Callable[..., Any]]:
    """The linear map of `value_with_differential` alone."""
    return Operator(request("differential", wrt, strict=strict), f)


@_nests
def jacobian(f: Callable[P, Any], wrt: Wrt = None, *, sparse: bool = False, strict: bool = False) -> Callable[P, Any]:
    """An array of shape `result.shape + x.shape`, in which a struct counts as its `flatten`, or a `csr_array`."""
    return Operator(request("jacobian", wrt, strict=strict, sparse=sparse), f)


@_nests
def hessian(f: Callable[P, Any], wrt: Wrt = None, *, sparse: bool = False) -> Callable[P, Any]:
    """For a scalar result, the Jacobian of the gradient. If `wrt` is a tuple, a tuple of rows of blocks."""
    return Operator(request("hessian", wrt, sparse=sparse), f)


@_nests
def hessian_vector_product(f: Callable[..., Any]) -> Callable[..., Any]:
    """Takes `(x, direction, *rest)`, as SciPy's `hessp` does."""
    return Operator(request("hessian_vector_product"), f)


@_nests
def compiled(f: Callable[P, T]) -> Callable[P, T]:
    """The value alone, from native code."""
    return Operator(request("compiled"), f)


def vmap(f: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Callable[..., Any]:
    """Calls `f` for each member of a batch, and stacks the results. Axes are given as in JAX."""
    return Operator(_mapping(in_axes, out_axes), f)


def _mapping(in_axes: Any = 0, out_axes: Any = 0) -> Request:
    return request("vmap", (as_axes(in_axes), as_axes(out_axes)))


OPERATORS[vmap], vmap.__module__ = _mapping, "tangential"


def trace_nonfinite(f: Callable[P, T]) -> Callable[P, T]:
    """An operator such as `gradient(g)`, which now raises FloatingPointError where a derivative stops being finite.

    Any other function is compiled, and the derivatives that it takes are traced.
    """
    if isinstance(f, Operator):
        return Operator(f._request, f._function, traces=True)
    return Operator(request("compiled"), f, traces=True)
