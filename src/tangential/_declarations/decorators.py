"""`@differentiable`, `@derivative` and `@transpose`."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar, overload

from tangential._diagnostics import DifferentiationError

from .declared import declare
from .requirements import Where
from .rules import register
from .selection import Wrt
from .signatures import DerivativeCheck, TransposeCheck
from .sites import Site

F = TypeVar("F")

_collected: ContextVar[list[DifferentiationError] | None] = ContextVar("collected", default=None)


@contextlib.contextmanager
def collecting_errors() -> Iterator[list[DifferentiationError]]:
    """While this is open, a decorator that finds an error adds it to the list and lets the import go on."""
    errors: list[DifferentiationError] = []
    token = _collected.set(errors)
    try:
        yield errors
    finally:
        _collected.reset(token)


def _decorator(record: Callable[[Any], None]) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        try:
            record(function)
        except DifferentiationError as error:
            collected = _collected.get()
            if collected is None:
                raise error.with_traceback(None) from None
            collected.append(error)
        return function

    return decorate


@overload
def differentiable(function: F, /, *, wrt: Wrt = None, where: Where = None) -> F: ...
@overload
def differentiable(*, wrt: Wrt = None, where: Where = None) -> Callable[[F], F]: ...
def differentiable(function: Any = None, /, *, wrt: Wrt = None, where: Where = None) -> Any:
    """Declare that a function can be differentiated with respect to `wrt`, or part of it, and nothing else.

    `wrt` takes names and positions, and defaults to every differentiable parameter. `where` maps type variables to
    the protocols that differentiation requires of them. The function is returned unchanged.
    """
    site = Site(sys._getframe(1))
    decorate = _decorator(lambda decorated: declare(decorated, wrt, where, site))
    return decorate if function is None else decorate(function)


def derivative(of: Any, wrt: Wrt = None, where: Where = None) -> Callable[[F], F]:
    """Register the decorated function as the derivative of `of`, for both modes and every order.

    The rule takes the parameters of `of`, and returns `ValueWithDifferential` or `ValueWithPullback`.
    """
    site = Site(sys._getframe(1))
    return _decorator(lambda rule: register(DerivativeCheck, rule, of, wrt, where, site))


def transpose(of: Any, wrt: Wrt = None, where: Where = None) -> Callable[[F], F]:
    """Register the decorated function as the transpose of `of`, which is linear in `wrt`.

    It takes the other parameters in order, then the result's tangent, and returns the tangent of `wrt`.
    """
    site = Site(sys._getframe(1))
    return _decorator(lambda rule: register(TransposeCheck, rule, of, wrt, where, site))
