"""The statements that raise and catch: `raise`, `assert`, `try` and `with`."""

from __future__ import annotations

import ast
import contextlib
import functools
from collections.abc import Callable
from typing import Any

from tangential._frontend.data_model import objects, opaque, operators
from tangential._frontend.machine import failures, flow
from tangential._frontend.running.real_objects import CAUGHT
from tangential._frontend.state.position import Handler
from tangential._frontend.state.trace import Trace
from tangential._frontend.syntax import calls, expressions, frames, generators, statements
from tangential._frontend.values.compounds import Compound, Native, Raised
from tangential._frontend.values.queries import is_known
from tangential._frontend.values.stand_ins import Opaque, Variables
from tangential._intrinsics.registry import native
from tangential._source.origins import is_scientific


class Managed(Compound):
    """What a function under `contextlib.contextmanager` returns. The part is its generator."""


class Suppressing(Compound):
    """The parts are the classes that `contextlib.suppress` was given."""


@native(contextlib.suppress)
def _suppress(trace: Trace, *classes: type) -> Suppressing:
    return Suppressing(None, *classes)


@native(contextlib.contextmanager)
def manager_from(trace: Trace, function: Any) -> Native:
    return Native(_start_manager, function)


def _start_manager(trace: Trace, function: Any, /, *arguments: Any, **keywords: Any) -> Managed:
    return Managed(None, calls.call(trace, function, arguments, keywords))


def raise_statement(trace: Trace, node: ast.Raise) -> None:
    if node.exc is None and not trace.here.frame.handled:
        failures.fail(trace, RuntimeError, "No active exception to reraise")
    raised = trace.here.frame.handled[-1] if node.exc is None else expressions.evaluate(trace, node.exc)
    frames.locate(trace, node)

    def throw(one: Any) -> None:
        if isinstance(one, type) and issubclass(one, BaseException):
            one = Raised((one, None))
        elif isinstance(one, Opaque) and issubclass(one.cls or object, BaseException):
            one = Raised((one.cls, CAUGHT), one)
        if not isinstance(one, Raised):
            failures.fail(trace, TypeError, "exceptions must derive from BaseException")
        failures.throw(trace, one)

    flow.split(trace, raised, throw)


def assert_statement(trace: Trace, node: ast.Assert) -> None:
    def fail() -> None:
        message = () if node.msg is None else (expressions.evaluate(trace, node.msg),)
        frames.locate(trace, node)
        failures.throw(trace, Raised((AssertionError, None), *message))

    if __debug__:
        flow.branch(trace, trace.builder.invert(expressions.test(trace, node.test)), fail, lambda: None)


def try_statement(trace: Trace, node: ast.Try) -> None:
    if node.finalbody:
        finally_(trace, lambda: _try_except(trace, node), lambda: statements.execute(trace, node.finalbody))
    else:
        _try_except(trace, node)
    frames.keep_only(trace, trace.here.frame.scope.liveness.after[node])


def _classes(trace: Trace, clause: ast.ExceptHandler) -> tuple[type, ...]:
    classes = BaseException if clause.type is None else expressions.evaluate(trace, clause.type)
    if not is_known(classes):
        trace.refuse("the classes of this `except` depend on the data", "name them")
    return classes if isinstance(classes, tuple) else (classes,)


def keeps_exception(clause: ast.ExceptHandler) -> bool:
    return bool(clause.name) or any(isinstance(node, ast.Raise) and node.exc is None for node in ast.walk(clause))


def _try_except(trace: Trace, node: ast.Try) -> None:
    def finish(body: list[ast.stmt]) -> None:
        if node.finalbody:
            statements.execute(trace, body)
        else:
            statements.block(trace, body, node)

    body = functools.partial(statements.execute, trace, node.body)
    catching(trace, node.handlers, body, lambda: finish(node.orelse), lambda clause: finish(clause.body))


def _reports_float_errors(cls: type) -> bool:
    """Whether NumPy or SciPy raises it only under a setting, such as a filter that makes warnings errors."""
    is_theirs = is_scientific(cls.__module__) and (issubclass(cls, Warning) or cls.__name__ == "SpecialFunctionError")
    return is_theirs or cls in (Warning, RuntimeWarning)


def catching(
    trace: Trace,
    clauses: list[ast.ExceptHandler],
    body: Callable[[], None],
    otherwise: Callable[[], None],
    handle: Callable[[ast.ExceptHandler], None],
) -> None:
    """Trace `body`, and then `handle` the clause that has caught an exception, or else `otherwise`."""
    frame, done = trace.here.frame, trace.store.new_target()
    handlers = [Handler(_classes(trace, each), trace.store.new_target(), keeps_exception(each)) for each in clauses]
    for clause, handler in zip(clauses, handlers, strict=True):
        if any(map(_reports_float_errors, handler.classes or ())):
            frames.locate(trace, clause.type)
            message = "compiled code gives inf or nan for a float error, and cannot raise or report it"
            trace.refuse(message, "test the result with np.isfinite instead", "float-exception")

    def up_to(count: int) -> None:
        """The body with its first `count` clauses. Only an exception for the last of them gets past its `catch`."""
        if not count:
            failures.guarded(trace, handlers, body)
            otherwise()
            flow.escape(trace, done)
        raised = flow.catch(trace, handlers[count - 1].target, lambda: up_to(count - 1))
        clause = clauses[count - 1]
        if clause.name:
            frames.store(trace, clause.name, raised)
        frame.handled.append(raised)
        try:
            handle(clause)
        finally:
            frame.handled.pop()
        flow.escape(trace, done)

    flow.catch(trace, done, lambda: up_to(len(handlers)))


def finally_(trace: Trace, body: Callable[[], Any], final: Callable[[], Any]) -> None:
    """Run `final` however `body` ends, and then go on as it would have."""
    frame, failed, done = trace.here.frame, trace.store.new_target(), trace.store.new_target()

    def protected() -> None:
        frame.finals += 1
        ending = flow.run(trace, lambda: failures.guarded(trace, [Handler(None, failed, True)], body))
        frame.finals -= 1
        if not ending.is_dead:
            leaving = trace.store.control.fields["exit"]
            trace.store.write(trace.store.control)["exit"] = 0
            final()
            trace.store.write(trace.store.control)["exit"] = leaving
        flow.proceed(trace, ending)
        flow.escape(trace, done)

    flow.catch(trace, done, lambda: failures.throw(trace, flow.catch(trace, failed, protected)))


def with_statement(trace: Trace, node: ast.With, position: int = 0) -> None:
    if position == len(node.items):
        return statements.execute(trace, node.body)
    item = node.items[position]
    manager = expressions.evaluate(trace, item.context_expr)
    frames.locate(trace, item.context_expr)

    def body(entered: Any) -> None:
        if item.optional_vars is not None:
            statements.assign(trace, item.optional_vars, entered)
        with_statement(trace, node, position + 1)

    if isinstance(manager, contextlib.nullcontext):
        return body(manager.enter_result)
    if isinstance(manager, Suppressing):
        return failures.catching(trace, manager.parts, lambda: body(None), lambda: None)  # type: ignore[no-any-return]
    if isinstance(manager, Managed):
        return _with_generator(trace, manager.parts[0], body)
    if isinstance(manager, Opaque):
        entered = opaque.enter_context(trace, manager)
        return finally_(trace, lambda: body(entered), lambda: opaque.exit_context(trace, manager))
    leave = objects.get_attribute(trace, manager, "__exit__")
    entered = calls.call(trace, objects.get_attribute(trace, manager, "__enter__"), ())
    caught, done = trace.store.new_target(), trace.store.new_target()

    def attempt() -> None:
        trace.here.frame.finals += 1
        ending = flow.run(trace, lambda: failures.guarded(trace, [Handler(None, caught, True)], lambda: body(entered)))
        trace.here.frame.finals -= 1
        if not ending.is_dead:
            leaving, builder = trace.store.control.fields["exit"], trace.builder
            clean = builder.invert(flow.exits_to(trace, caught))
            trace.store.write(trace.store.control)["exit"] = 0
            flow.branch(trace, clean, leave_cleanly, lambda: None)
            trace.store.write(trace.store.control)["exit"] = leaving
        flow.proceed(trace, ending)
        flow.escape(trace, done)

    def leave_cleanly() -> None:
        calls.call(trace, leave, (None, None, None))

    def offer(raised: Raised) -> None:
        swallowed = operators.truth(trace, calls.call(trace, leave, (raised.cls, raised, None)))
        flow.branch(trace, swallowed, lambda: None, lambda: failures.throw(trace, raised))

    flow.catch(trace, done, lambda: flow.split(trace, flow.catch(trace, caught, attempt), offer))


def _with_generator(trace: Trace, generator: Any, body: Callable[[Any], None]) -> None:
    """The body runs at the `yield`. Its exceptions go to the generator, and its other exits wait until that ends."""
    frame, first = trace.here.frame, trace.store.targets
    waiting = trace.store.new_object(Variables, {"exit": 0}, trace.site("with"))
    postponed: set[int] = set()
    catching = {handler.target for handler in trace.here.handlers}

    def at_yield(entered: Any) -> None:
        frame.finals += 1
        ending = flow.run(trace, lambda: body(entered))
        frame.finals -= 1
        jumps = {target for target in ending.targets if target <= first and target not in catching}
        postponed.update(jumps)
        for target in sorted(jumps):

            def postpone(target: int = target) -> None:
                trace.store.write(waiting)["exit"], trace.store.write(trace.store.control)["exit"] = target, 0

            flow.branch(trace, flow.exits_to(trace, target), postpone, lambda: None)
        flow.proceed(trace, flow.Ending(None, ending.falls or bool(jumps), ending.targets - jumps))

    generators.consume(trace, generator, at_yield, (), throws_in=True)
    trace.store.write(trace.store.control)["exit"] = waiting.fields["exit"]
    flow.proceed(trace, flow.Ending(None, True, frozenset(postponed)))
