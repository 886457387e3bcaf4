"""A generator that is advanced one item at a time, as a machine whose states are the blocks between its yields."""

from __future__ import annotations

import ast
import copy
import dataclasses
import functools
from collections import defaultdict
from typing import Any

from tangential._frontend.data_model import iteration
from tangential._frontend.machine import flow, heap
from tangential._frontend.numeric import indexing
from tangential._frontend.state.trace import Trace
from tangential._frontend.syntax import calls, exceptions, expressions, frames, statements
from tangential._frontend.values.compounds import Compound, Native
from tangential._frontend.values.stand_ins import UNBOUND, Cells
from tangential._ir.nodes import INT, LARGEST_INT, TRUE, Value, constant
from tangential._library.python import prelude
from tangential._source.scopes import Definition

Step = tuple[Any, ...]
_FINISHED, _DEEPEST = 0, 12


def _transfers_control(node: ast.AST, in_loop: bool = False) -> bool:
    if isinstance(node, ast.FunctionDef | ast.Lambda):
        return False
    jumps_out = isinstance(node, ast.Break | ast.Continue) and not in_loop
    if jumps_out or isinstance(node, ast.Yield | ast.YieldFrom | ast.Return):
        return True
    in_loop = in_loop or isinstance(node, ast.For | ast.While)
    return any(_transfers_control(child, in_loop) for child in ast.iter_child_nodes(node))


class Machine:
    """Each block is a step, named by its first item, and ends by choosing the next block."""

    def __init__(self, definition: Definition) -> None:
        scope = copy.copy(definition.scope)
        scope.cells, scope.plain = scope.local, frozenset()
        self.definition = dataclasses.replace(definition, scope=scope)
        self.blocks: list[Step] = [("finish",)]
        # For each block, the `except` clauses around it from the innermost outwards, with the blocks that they go to.
        self.clauses: dict[int, dict[ast.ExceptHandler, int]] = defaultdict(dict)
        # Where each block goes on after an error. A generator ends, but `map` and its kind go on to their next item.
        self.after_error: dict[int, int] = {}
        self.unsupported: ast.AST | None = None
        node = scope.node
        self.start = (
            self._lower(node.body, _FINISHED, ()) if scope.is_generator else self._lower_clause(node, 0, _FINISHED)
        )

    def _add(self, *step: Any) -> int:
        self.blocks.append(step)
        return len(self.blocks) - 1

    def _close_loop(self, head: int, *step: Any) -> None:
        self.blocks[head] = step
        if self.definition.is_library:
            self.after_error = dict.fromkeys(range(head, len(self.blocks)), head) | self.after_error

    def _for(self, iterable: Any, target: Any, body: Any, after: int) -> int:
        """`body(head)` lowers what follows each item."""
        head = self._add()
        self._close_loop(head, "next", target, body(head), after)
        return self._add("iterate", iterable, head)

    def _lower_clause(self, node: Any, position: int, after: int) -> int:
        if position == len(node.generators):
            return self._add("yield", node.elt, after)
        clause = node.generators[position]

        def body(head: int) -> int:
            block = self._lower_clause(node, position + 1, head)
            for condition in reversed(clause.ifs):
                block = self._add("branch", condition, block, head)
            return block

        return self._for(clause.iter if position else None, clause.target, body, after)

    def _lower(self, body: list[ast.stmt], after: int, loop: tuple[int, ...]) -> int:
        for node in reversed(body):
            after = (
                self._lower_statement(node, after, loop) if _transfers_control(node) else self._add("run", node, after)
            )
        return after

    def _lower_statement(self, node: Any, after: int, loop: tuple[int, ...]) -> int:
        if isinstance(node, ast.Break | ast.Continue):
            return loop[isinstance(node, ast.Continue)]
        if isinstance(node, ast.Return):
            computed = node.value and ast.copy_location(ast.Expr(node.value), node)
            return self._add("run", computed, _FINISHED) if computed else _FINISHED
        if isinstance(node, ast.If):
            arms = self._lower(node.body, after, loop), self._lower(node.orelse, after, loop)
            return self._add("branch", node.test, *arms)
        if isinstance(node, ast.While):
            head = self._add()
            arms = self._lower(node.body, head, (after, head)), self._lower(node.orelse, after, loop)
            self._close_loop(head, "branch", node.test, *arms)
            return head
        if isinstance(node, ast.For):
            otherwise = self._lower(node.orelse, after, loop)
            return self._for(
                node.iter, node.target, lambda head: self._lower(node.body, head, (after, head)), otherwise
            )
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Yield):
            return self._add("yield", node.value.value, after)
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.YieldFrom):
            return self._for(node.value.value, None, lambda head: head, after)
        if isinstance(node, ast.Try) and not node.finalbody and not any(map(exceptions.keeps_exception, node.handlers)):
            clauses = {clause: self._lower(clause.body, after, loop) for clause in node.handlers}
            otherwise = self._lower(node.orelse, after, loop)
            first, start = len(self.blocks), self._lower(node.body, otherwise, loop)
            for block in range(first, len(self.blocks)):
                self.clauses[block] |= clauses
            return start
        self.unsupported = node
        return after


machine_for = functools.cache(Machine)  # emptied after each compilation, as it holds the user's globals


def start(trace: Trace, function: Any, definition: Definition, values: dict[str, Any], first: Any = None) -> Any:
    """`first` is the outermost iterable of a generator expression."""
    machine = machine_for(definition)
    if machine.unsupported is not None:
        message = f"a generator that is resumed cannot yield in the statement at line {machine.unsupported.lineno}"  # type: ignore[attr-defined]
        trace.refuse(message, "run it in one `for` loop, or make a list of it")
    # One expression may make a generator and another that wraps it. With one layout, each would seem to hold itself.
    with trace.at(definition.scope):
        cells = tuple(
            heap.new(trace, Cells, {"value": values[name]} if name in values else {}, trace.site(name))
            for name in sorted(definition.scope.local)
        )
        state = heap.new(trace, Cells, {"block": machine.start}, trace.site("state"))
        advance = Native(_advance, Compound(machine), function, cells, state, first)
        return calls.call(trace, prelude.Resumable, (advance, not definition.is_library))


def _advance(trace: Trace, holder: Compound, function: Any, cells: tuple[Any, ...], state: Any, first: Any) -> Any:
    """A tuple of the next item, or None if there is none."""
    machine: Machine = holder.label
    if trace.here.machines.count(machine) >= _DEEPEST:
        message = "a generator is resumed here inside another like it, to a depth that cannot be compiled"
        trace.refuse(message, "make a list of its items", "too-large")
    frame, done = frames.Frame(trace, machine.definition, function), trace.store.new_target()
    frame.cells = dict(zip(sorted(frame.scope.local), cells, strict=True))

    def go_to(block: int) -> None:
        heap.write(trace, state, "block", block)

    def give(item: Any, block: int) -> None:
        go_to(block)
        flow.escape(trace, done, (item,))

    def run(block: int) -> None:
        kind, *parts = machine.blocks[block]
        go_to(machine.after_error.get(block, _FINISHED))
        if kind == "finish":
            flow.escape(trace, done, None)
        elif kind == "run":
            statements.execute(trace, parts[:1])
            go_to(parts[1])
        elif kind == "yield":
            give(parts[0] and expressions.evaluate(trace, parts[0]), parts[1])
        elif kind == "branch":
            flow.branch(trace, expressions.test(trace, parts[0]), lambda: go_to(parts[1]), lambda: go_to(parts[2]))
        elif kind == "iterate":
            iterable = first if parts[0] is None else expressions.evaluate(trace, parts[0])
            heap.write(trace, state, f"iterator {parts[1]}", calls.call(trace, iter, (iterable,)))
            go_to(parts[1])
        else:

            def take(item: Any) -> None:
                if item is prelude.MISSING:
                    return go_to(parts[2])
                if parts[0] is None:
                    give(item, block)
                statements.assign(trace, parts[0], item)
                go_to(parts[1])

            def advance(iterator: Any) -> None:
                if iterator is UNBOUND:
                    return go_to(_FINISHED)
                flow.split(trace, calls.call(trace, next, (iterator, prelude.MISSING)), take)

            flow.split(trace, heap.read(trace, state, f"iterator {block}"), advance)

    def choose(current: Value, low: int, high: int) -> None:
        if high - low == 1:
            clauses = machine.clauses[low]
            with trace.at(low):
                return exceptions.catching(
                    trace, list(clauses), lambda: run(low), lambda: None, lambda clause: go_to(clauses[clause])
                )
        middle = (low + high) // 2
        below = trace.builder.scalar("less", current, constant(middle, INT))
        flow.branch(trace, below, lambda: choose(current, low, middle), lambda: choose(current, middle, high))

    def step(_: Value) -> Value:
        choose(indexing.as_index(trace, heap.read(trace, state, "block")), 0, len(machine.blocks))
        return TRUE

    def steps() -> None:
        try:
            flow.loop(trace, constant(LARGEST_INT, INT), step)
        except flow.Unsettled:
            iteration.refuse_unsettled(trace)

    with trace.at(machines=(*trace.here.machines, machine)):
        return frames.run_in(trace, frame, lambda: flow.catch(trace, done, steps))
