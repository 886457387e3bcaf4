"""Falling back on the general tier, for a call that the compiler has refused."""

from __future__ import annotations

import functools
import os
import warnings
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

from tangential._declarations import registry
from tangential._declarations.requests import NeverReturns, Operator, Request, Tier
from tangential._declarations.storage import key_of
from tangential._diagnostics import DifferentiationError, DifferentiationWarning
from tangential._protocols.batches import map_in_python
from tangential._runtime.specializations import Call, exclusively, outline

if TYPE_CHECKING:
    from tangential._general.setting_up import SetUp
    from tangential._runtime.linking import Run

# These say that the code does not compile, and not that it is mistaken.
_NOT_COMPILED = {"unsupported", "not-constant", "unstable-type", "type-conflict", "too-large", "float-exception"}
_NOT_COMPILED |= {"opaque-call", "opaque-value", "no-source", "stale-source", "unknown-derivative", "active-global"}
_NOT_COMPILED |= {"integer-conversion", "string-conversion", "write-through"}
_SECOND_ORDER = "hessian", "sparse_hessian", "hessian_vector_product"
_MOST_REFUSALS = 32
_ALWAYS_RAISES = "compiled code would raise on every path", None, "mend the line at which strict=True raises"


def tier_for(kind: str, strict: bool) -> str:
    if strict or kind == "compiled":
        return Tier.COMPILED
    name = os.environ.get("TANGENTIAL_TIER")
    if name and name not in ("compiled", "general"):
        raise ValueError(f"TANGENTIAL_TIER is {name!r}, and should be 'compiled' or 'general', or be unset")
    return Tier.EITHER if not name or (kind in _SECOND_ORDER and name == "general") else name


def _key(call: Call) -> Hashable:
    given = call.function, *call.arguments, *call.keywords.values()
    return registry.version, *call.keywords, *map(outline, given)


def _is_declared(function: Any) -> bool:
    inner = getattr(function, "__func__", function), getattr(type(function), "__call__", None)  # noqa: B004
    return any(key_of(each) in registry.declarations for each in inner)


class Fallback:
    """Remembers the refusals of one operator on one function's code."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.is_unexplained = False  # whether the warning waits until the call has returned
        self.refusals: dict[Hashable, Run] = {}

    def route(self, call: Call) -> Run | None:
        """What carries out the call, if the compiler is known to refuse it."""
        if self.request.tier == Tier.GENERAL:
            return self._in_general
        return self.refusals.get(_key(call)) if self.refusals else None

    def can_serve(self, error: Exception, function: Any) -> bool:
        if isinstance(error, Warning | MemoryError) or (_is_declared(function) and self.request.differentiates):
            return False
        if isinstance(error, DifferentiationError) and error.code not in _NOT_COMPILED:
            return False
        is_nested = isinstance(function, Operator) and function._request.differentiates and self.request.differentiates
        if self.request.kind in _SECOND_ORDER or is_nested:
            error.add_note("note: a second derivative needs code that compiles; the general tier gives only the first")
            return False
        return True

    def set_up_of(self, error: Exception, call: Call) -> SetUp | None:
        """The start of the function, if all that is refused lies there, and plain Python can run it."""
        if not isinstance(error, DifferentiationError) or self.request.kind == "vmap":
            return None
        general_tier()
        with exclusively():
            from tangential._general.setting_up import SetUp
            from tangential._source.dividing import Indivisible

            try:
                return SetUp(self.request, call, error)
            except (Indivisible, TypeError):  # the general tier will say what is wrong with the call
                return None

    def accept(self, error: Exception, call: Call) -> Run | None:
        """Warns, if it does."""
        if isinstance(error, NeverReturns):
            self.is_unexplained = True
            return self._in_general
        if not self.can_serve(error, call.function):
            return None
        warning = warning_for(error)
        warnings.warn_explicit(warning, None, warning.filename or "<unknown>", warning.lineno or 0)
        run: Run = self.set_up_of(error, call) or self._in_general
        self.refusals = dict([(_key(call), run), *self.refusals.items()][:_MOST_REFUSALS])
        return run

    def accept_once(self, error: DifferentiationError, call: Call) -> Run | None:
        """For a call that compiled code has turned down for its values."""
        refusal = DifferentiationError("unsupported", error.message, error._location, error._fix)
        return self.route(call) or self.accept(refusal, call)

    def _in_general(self, function: Any, arguments: Any, keywords: Any, settings: Any = None) -> Any:
        is_unexplained, self.is_unexplained = self.is_unexplained, False
        if self.request.kind == "vmap":
            result = map_in_python(self.request.wrt, function, arguments, keywords)
        else:
            result = general_tier().call(self.request, function, arguments, keywords)
        if is_unexplained:
            self.accept(DifferentiationError("unsupported", *_ALWAYS_RAISES), Call(function, arguments, keywords))
        return result


def warning_for(error: Exception) -> DifferentiationWarning:
    fix = "to compile it, "
    if isinstance(error, DifferentiationError):
        reason, location, fix = f"{error.message} [{error.code}]", error._location, fix + error._fix
    else:
        reason, location, fix = f"the compiler failed with {error!r}", None, "please report this"
    message = f"this runs in the general tier, which is slower, because {reason}"
    return DifferentiationWarning("general-tier", message, location, fix)


@functools.cache
def general_tier() -> Any:
    with exclusively():
        from tangential._general import entry
    return entry


def try_call(*arguments: Any) -> Any:
    return general_tier().trials.try_call(*arguments)
