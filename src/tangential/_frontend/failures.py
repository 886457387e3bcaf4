"""Raising what Python raises: to the caller, or to a `try` in the compiled code."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from tangential._diagnostics import DifferentiationError
from tangential._frontend import callbacks, flow, scalars
from tangential._frontend.tracing import Stopped, Trace
from tangential._frontend.values import Raised, Variant, integer, is_known
from tangential._ir.nodes import FALSE, Failure, Value


class Handler(NamedTuple):
    """An `except` clause, or a `finally` if it has no classes. It is given the exception only if it `keeps` it."""

    classes: tuple[type, ...] | None
    target: int
    keeps: bool


def handler_for(trace: Trace, cls: type) -> Handler | None:
    return next((h for h in reversed(trace.handlers) if h.classes is None or issubclass(cls, h.classes)), None)


def catching(trace: Trace, classes: tuple[type, ...], body: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    done, caught = flow.new_target(trace), flow.new_target(trace)

    def attempt() -> None:
        flow.catch(
            trace, caught, lambda: flow.escape(trace, done, guarded(trace, [Handler(classes, caught, False)], body))
        )
        flow.escape(trace, done, otherwise())

    return flow.catch(trace, done, attempt)


def guarded(trace: Trace, handlers: list[Handler], body: Callable[[], Any]) -> Any:
    outer, trace.handlers = trace.handlers, [*trace.handlers, *reversed(handlers)]
    try:
        return body()
    finally:
        trace.handlers = outer


def check(trace: Trace, condition: Value, cls: type, template: str, *details: Value) -> None:
    """`details` are ints, for the message."""
    require(trace, condition, Failure(cls, template), *details)


def require(trace: Trace, condition: Value, failure: Failure, *details: Value) -> None:
    if trace.unchecked or (outcome := flow.decided(trace, condition)):
        return
    if outcome is False or handler_for(trace, failure.exception):
        raised = Raised((failure.exception, failure.template), *map(integer, details))
        flow.branch(trace, trace.builder.invert(condition), lambda: throw(trace, raised), lambda: None)
    else:
        trace.journal.commit()
        trace.builder.check(condition, failure, *details)


def refuse_unless(trace: Trace, condition: Value, error: DifferentiationError) -> None:
    """A refusal that waits for the run, where Python would not raise. No `except` in the compiled code sees it."""
    if not trace.unchecked and not flow.decided(trace, condition):
        trace.journal.commit()
        trace.builder.check(condition, Failure(lambda _: DifferentiationError(*error.args), error.code, can_wait=True))


def fail(trace: Trace, cls: type, message: str) -> NoReturn:
    throw(trace, Raised((cls, None), message))


def rethrow(trace: Trace, error: BaseException) -> NoReturn:
    """Raise at run time what an operation on constants raised while compiling."""
    throw(trace, Raised((type(error), None), *error.args))


def throw(trace: Trace, raised: Any) -> NoReturn:
    if isinstance(raised, Variant):
        flow.split(trace, raised, lambda one: throw(trace, one))
    cls, template = raised.label
    if trace.unchecked:
        raise Stopped
    if handler := handler_for(trace, cls):
        flow.escape(trace, handler.target, raised if handler.keeps else None)
    trace.journal.commit()
    parts = raised.parts
    if template is not None and template != CAUGHT:
        details = [scalars.lift(trace, part).value for part in parts]
        trace.builder.emit("check", (FALSE, *details), (), {"failure": Failure(cls, template)})
    else:
        if not is_known(parts):
            callbacks.call_back(trace, _raise, (raised,), description="raise", pure=False, repeats=True)
            parts = ()
        trace.builder.emit("check", (FALSE,), (), {"failure": Failure(lambda _: cls(*parts), "")})
    raise Stopped


# In place of a template: the one part is the exception itself, as a callback raised it.
CAUGHT = "<caught>"


def exception_from(label: tuple[Any, Any], *parts: Any) -> Any:
    cls, template = label
    return parts[0] if template == CAUGHT else cls(*parts) if template is None else cls(template.format(*parts))


def _raise(error: BaseException) -> None:
    raise error
