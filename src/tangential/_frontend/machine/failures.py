"""Raising what Python raises: to the caller, or to a `try` in the compiled code."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NoReturn

from tangential._diagnostics import DifferentiationError
from tangential._frontend.machine import flow, scalars
from tangential._frontend.running.real_objects import CAUGHT
from tangential._frontend.state.position import Handler
from tangential._frontend.state.trace import Stopped, Trace
from tangential._frontend.values.compounds import Raised
from tangential._frontend.values.numbers import integer
from tangential._frontend.values.queries import is_known
from tangential._frontend.values.stand_ins import Variant
from tangential._ir.nodes import FALSE, Attributes, Failure, Op, Raising, Value


def handler_for(trace: Trace, cls: type) -> Handler | None:
    return next((h for h in reversed(trace.here.handlers) if h.classes is None or issubclass(cls, h.classes)), None)


def catching(trace: Trace, classes: tuple[type, ...], body: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    done, caught = trace.store.new_target(), trace.store.new_target()

    def attempt() -> None:
        handlers = [Handler(classes, caught, False)]
        flow.catch(trace, caught, lambda: flow.escape(trace, done, guarded(trace, handlers, body)))
        flow.escape(trace, done, otherwise())

    return flow.catch(trace, done, attempt)


def guarded(trace: Trace, handlers: list[Handler], body: Callable[[], Any]) -> Any:
    with trace.at(handlers=(*trace.here.handlers, *reversed(handlers))):
        return body()


def check(trace: Trace, condition: Value, cls: type, template: str, *details: Value) -> None:
    """`details` are ints, for the message."""
    require(trace, condition, Failure(cls, template), *details)


def require(trace: Trace, condition: Value, failure: Failure, *details: Value) -> None:
    if trace.here.unchecked or (outcome := flow.decided(trace, condition)):
        return
    if outcome is False or handler_for(trace, failure.exception):
        raised = Raised((failure.exception, failure.template), *map(integer, details))
        flow.branch(trace, trace.builder.invert(condition), lambda: throw(trace, raised), lambda: None)
    else:
        trace.journal.commit()
        trace.builder.check(condition, failure, *details)


def at_our_limit(trace: Trace, cls: type) -> AbstractContextManager[None]:
    """For a `with` around a failure that Python would not have. An `except` that took it would go the wrong way."""
    is_caught = any(issubclass(cls, handler.classes or ()) for handler in trace.here.handlers)
    return trace.at(handlers=()) if is_caught else trace.at()


def refuse_unless(trace: Trace, condition: Value, error: DifferentiationError) -> None:
    """A refusal that waits for the run, where Python would not raise. No `except` in the compiled code sees it."""
    if not trace.here.unchecked and not flow.decided(trace, condition):
        trace.journal.commit()
        trace.builder.check(condition, Failure(Raising(DifferentiationError, error.args), error.code, can_wait=True))


def fail(trace: Trace, cls: type, message: str) -> NoReturn:
    throw(trace, Raised((cls, None), message))


def rethrow(trace: Trace, error: BaseException) -> NoReturn:
    """Raise at run time what an operation on constants raised while compiling."""
    throw(trace, Raised((type(error), None), *error.args))


def throw(trace: Trace, raised: Any) -> NoReturn:
    if isinstance(raised, Variant):
        flow.split(trace, raised, lambda one: throw(trace, one))
    cls, template = raised.label
    if trace.here.unchecked:
        raise Stopped
    if handler := handler_for(trace, cls):
        flow.escape(trace, handler.target, raised if handler.keeps else None)
    trace.journal.commit()
    parts = raised.parts
    if template is not None and template != CAUGHT:
        details = [scalars.lift(trace, part).value for part in parts]
        trace.builder.emit(Op.CHECK, (FALSE, *details), (), Attributes(failure=Failure(cls, template)))
    else:
        if not is_known(parts):
            trace.interpreter.call_back(_raise, (raised,), description="raise", repeats=True, raises=True)
            parts = ()
        trace.builder.emit(Op.CHECK, (FALSE,), (), Attributes(failure=Failure(Raising(cls, parts), "")))
    raise Stopped


def _raise(error: BaseException) -> None:
    raise error
