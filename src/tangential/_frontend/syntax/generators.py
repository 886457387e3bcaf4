"""Generators and comprehensions.

A generator is traced in the place of the loop that consumes it, and that loop's body in the place of each `yield`.
One that turns out to be used again after its consumer has left it is made anew by `resuming`.
"""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable
from types import GeneratorType
from typing import Any, NoReturn

from tangential._frontend.data_model import containers, iteration
from tangential._frontend.machine import flow, heap
from tangential._frontend.machine.new_containers import new_dict, new_list
from tangential._frontend.state.plan import Decision
from tangential._frontend.state.trace import Trace
from tangential._frontend.syntax import calls, expressions, frames, resuming, statements
from tangential._frontend.values.compounds import Compound
from tangential._frontend.values.stand_ins import UNBOUND, Object, Reference
from tangential._source.scopes import Definition


class Consumer:
    """The body of a loop over a generator, with the context that it is traced in."""

    def __init__(
        self, trace: Trace, body: Callable[[Any], Any], assigned: flow.Assigned, throws_in: bool = False
    ) -> None:
        self.trace, self.body, self.assigned, self.throws_in = trace, body, assigned, throws_in
        self.here, self.node, self.location = trace.here, trace.node, trace.builder.location

    def take(self, item: Any) -> None:
        trace, here = self.trace, self.here
        handlers = trace.here.handlers if self.throws_in else here.handlers
        with trace.at(frame=here.frame, path=here.path, activations=here.activations, handlers=handlers):
            trace.node, trace.builder.location = self.node, self.location
            self.body(item)


def new_generator(trace: Trace, home: Definition, run: Callable[..., Any], *parts: Any) -> Object:
    """`run(trace, consumer, *parts)` makes the items."""
    fields = {"code": Compound(run, *parts), "state": "new", "is_users": not home.is_library}
    if not home.is_library and home.scope.cleans_up_after_yield:
        fields["made_at"] = trace.observed.statements
    return trace.store.new_object(GeneratorType, fields, trace.site("generator"))


def is_resumed(trace: Trace) -> bool:
    return trace.plan.has(Decision.RESUMED, trace.site("generator"))


def make_resumable(trace: Trace, generator: Any) -> NoReturn:
    trace.plan.retrace(Decision.RESUMED, generator.site, *(generator.frozen or ()))
    trace.refuse("this generator cannot be resumed in compiled code", "run it in one `for` loop, or make a list of it")


def consume(
    trace: Trace,
    generator: Object | Reference,
    body: Callable[[Any], Any],
    assigned: flow.Assigned,
    throws_in: bool = False,
) -> None:
    state = heap.read(trace, generator, "state")
    if state == "finished":
        return
    if state != "new" or not isinstance(generator, Object) or generator.frozen is not None:
        make_resumable(trace, generator)
    heap.write(trace, generator, "state", "started")

    def run(code: Compound) -> None:
        code.label(trace, Consumer(trace, body, assigned, throws_in), *code.parts)

    # Python closes a generator when nothing refers to it, which is at once only if no statement has stored it.
    is_kept = not throws_in and heap.read(trace, generator, "made_at") not in (UNBOUND, trace.observed.statements)
    if is_kept:
        body = functools.partial(_to_the_end, trace, body)
    flow.split(trace, heap.read(trace, generator, "code"), run)
    heap.write(trace, generator, "state", "finished")


def _to_the_end(trace: Trace, body: Callable[[Any], Any], item: Any) -> None:
    ending = flow.run(trace, lambda: body(item))
    if ending.targets:
        message = "this may leave a stored generator inside `with` or `try`, whose end Python then puts off"
        trace.refuse(message, "call the generator in the `for` statement itself")
    flow.proceed(trace, ending)


def comprehension(trace: Trace, node: Any) -> Any:
    first = expressions.evaluate(trace, node.generators[0].iter)
    frames.locate(trace, node)
    parent = trace.here.frame
    inline = parent.scope.children[node].inline
    function = Compound(parent) if inline else frames.make_closure(trace, node, (), ())
    if isinstance(node, ast.GeneratorExp):
        if is_resumed(trace) and not inline:
            return resuming.start(trace, function, function.label, {}, first)
        return new_generator(trace, parent.definition, _run_clauses, node, function, first)
    result = new_dict(trace, {}) if isinstance(node, ast.DictComp) else new_list(trace, ())

    def add(item: Any) -> None:
        if isinstance(node, ast.DictComp):
            containers.set_item(trace, result, *item)
        else:
            containers.append(trace, result, item)

    _run_clauses(trace, Consumer(trace, add, ()), node, function, first)
    return calls.call(trace, set, (result,)) if isinstance(node, ast.SetComp) else result


def _run_clauses(trace: Trace, consumer: Consumer, node: Any, function: Compound, first: Any) -> None:
    if isinstance(function.label, frames.Frame):
        frame = frames.Frame(trace, function.label.definition.child(node), None, function.label)
    else:
        frame = frames.Frame(trace, function.label, function)

    def clause(position: int, iterable: Any) -> None:
        generator = node.generators[position]
        outer = frozenset(frame.variables.fields)

        def body(item: Any) -> None:
            statements.assign(trace, generator.target, item)
            passing(0)
            frames.keep_only(trace, outer)

        def passing(count: int) -> None:
            if count < len(generator.ifs):
                holds = expressions.test(trace, generator.ifs[count])
                frames.locate(trace, generator.ifs[count])
                flow.branch(trace, holds, lambda: passing(count + 1), lambda: None)
            elif position + 1 < len(node.generators):
                clause(position + 1, expressions.evaluate(trace, node.generators[position + 1].iter))
            elif isinstance(node, ast.DictComp):
                consumer.take((expressions.evaluate(trace, node.key), expressions.evaluate(trace, node.value)))
            else:
                consumer.take(expressions.evaluate(trace, node.elt))

        frames.locate(trace, generator.iter)
        iteration.iterate(trace, iterable, body, consumer.assigned)

    def run() -> None:
        frame.bind(trace, {})
        clause(0, first)

    frames.run_in(trace, frame, run)
