"""Generators and comprehensions.

A generator is traced in the place of the loop that consumes it, and that loop's body in the place of each `yield`.
So it cannot be resumed: once its consumer has left it, it cannot be used again.
"""

from __future__ import annotations

import ast
from collections.abc import Callable
from types import GeneratorType
from typing import Any

from tangential._frontend import calls, containers, dicts, expressions, flow, frames, heap, iteration, statements
from tangential._frontend.tracing import Trace
from tangential._frontend.values import Compound, Object, Reference


class Consumer:
    """The body of a loop over a generator, with the context that it is traced in."""

    def __init__(
        self, trace: Trace, body: Callable[[Any], Any], assigned: flow.Assigned, throws_in: bool = False
    ) -> None:
        self.trace, self.body, self.assigned, self.throws_in = trace, body, assigned, throws_in
        self.context = self._context()

    def _context(self) -> tuple[Any, ...]:
        trace = self.trace
        return trace.frame, trace.path, trace.node, trace.builder.location, trace.handlers, trace.activations

    def _switch(self, context: tuple[Any, ...]) -> None:
        trace = self.trace
        trace.frame, trace.path, trace.node, trace.builder.location, trace.handlers, trace.activations = context

    def take(self, item: Any) -> None:
        own = self._context()
        handlers = self.trace.handlers
        self._switch(self.context)
        if self.throws_in:
            self.trace.handlers = handlers
        try:
            self.body(item)
        finally:
            self._switch(own)


def new_generator(trace: Trace, run: Callable[..., Any], *parts: Any) -> Object:
    """`run(trace, consumer, *parts)` makes the items."""
    fields = {"code": Compound(run, *parts), "state": "new"}
    return trace.new_object(GeneratorType, fields, trace.site("generator"))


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
        message = "a generator cannot be resumed in compiled code: this one may have been started already"
        trace.refuse(message, "run it in one `for` loop, or make a list of it")
    heap.write(trace, generator, "state", "started")

    def run(code: Compound) -> None:
        code.label(trace, Consumer(trace, body, assigned, throws_in), *code.parts)

    flow.split(trace, heap.read(trace, generator, "code"), run)
    heap.write(trace, generator, "state", "finished")


def comprehension(trace: Trace, node: Any) -> Any:
    first = expressions.evaluate(trace, node.generators[0].iter)
    frames.locate(trace, node)
    parent = trace.frame
    inline = parent.scope.children[node].inline
    function = Compound(parent) if inline else frames.make_closure(trace, node, (), ())
    if isinstance(node, ast.GeneratorExp):
        return new_generator(trace, _run_clauses, node, function, first)
    result = dicts.new_dict(trace, {}) if isinstance(node, ast.DictComp) else containers.new_list(trace, ())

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

    calls.in_frame(trace, frame, run)


def is_expression(generator: Any) -> bool:
    return isinstance(generator, Object) and getattr(generator.fields.get("code"), "label", None) is _run_clauses
