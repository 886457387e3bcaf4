"""Tracing statements. One that is refused is skipped, so that one attempt finds many errors."""

from __future__ import annotations

import ast
import functools
import importlib.util
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from tangential import _library
from tangential._declarations.annotations import evaluate as evaluate_annotation
from tangential._diagnostics import DifferentiationError
from tangential._frontend.data_model import containers, iteration, labelled, objects, operators
from tangential._frontend.foreign import columns, foreign
from tangential._frontend.foreign.folding import evaluate_now
from tangential._frontend.machine import flow
from tangential._frontend.running.guards import can_be_found
from tangential._frontend.state.plan import Decision, Restart
from tangential._frontend.state.store import Mark
from tangential._frontend.state.trace import Poisoned, Trace
from tangential._frontend.syntax import calls, exceptions, expressions, frames, matching
from tangential._frontend.values.queries import is_known
from tangential._frontend.values.stand_ins import POISON, UNBOUND, Opaque
from tangential._ir.nodes import FALSE, INT, LARGEST_INT, TRUE, Region, Value, constant
from tangential._source.origins import is_library
from tangential._source.scopes import assigned_in

LARGEST_PROGRAM = 400_000
_MOST_UNROLLED_TURNS = 256


class _Start(NamedTuple):
    """Of one of the user's statements, with what is needed to leave it half done."""

    mark: Mark
    region: Region
    loops: int
    handled: int
    finals: int

    @classmethod
    def here(cls, trace: Trace) -> _Start:
        frame = trace.here.frame
        return cls(trace.store.mark(), trace.builder.region, len(frame.loops), len(frame.handled), frame.finals)

    def resume(self, trace: Trace) -> None:
        frame = trace.here.frame
        trace.store.rewind(self.mark)
        del frame.loops[self.loops :], frame.handled[self.handled :]
        trace.builder.region, frame.finals = self.region, self.finals


def execute(trace: Trace, statements: list[ast.stmt]) -> None:
    mark = len(pending := trace.store.pending)
    if trace.here.frame.definition.is_library or not trace.here.recovers:
        for statement in statements:
            _handler_of(trace, statement)(trace, statement)
            if len(pending) > mark:
                flow.flatten(trace, mark)
        return
    starts: list[_Start] = []
    while len(starts) < len(statements):
        statement = statements[len(starts)]
        starts.append(_Start.here(trace))
        try:
            _recovering(trace, statement, starts[-1])
            flow.flatten(trace, mark)
        except Restart as restart:
            while starts and not trace.store.can_undo(starts[-1].mark, restart.moved):
                starts.pop()
            if not starts:
                raise
            trace.plan.is_scouting = True
            starts[-1].resume(trace)
            trace.store.undo(starts.pop().mark)


def _handler_of(trace: Trace, statement: ast.stmt) -> Callable[[Trace, Any], None]:
    frames.locate(trace, statement)
    trace.observed.statements += not trace.here.frame.definition.is_library
    # Each call takes a target, so this bounds those too.
    if trace.builder.count + 8 * trace.store.targets > LARGEST_PROGRAM:
        message = f"with its calls written out, this code has more than {LARGEST_PROGRAM:,} operations"
        trace.refuse(message, "put repeated steps in a loop, over an array or a list of one type", "too-large")
    return _HANDLERS.get(type(statement), _unsupported)


def _recovering(trace: Trace, statement: ast.stmt, start: _Start) -> None:
    frame = trace.here.frame
    try:
        return _handler_of(trace, statement)(trace, statement)
    except DifferentiationError as error:
        if error.code == "too-large":
            raise
        trace.observed.errors.append(error)
    except Poisoned:
        pass
    start.resume(trace)
    for name in assigned_in(statement).keys() & frame.scope.local:
        frames.store(trace, name, POISON)
    if any(isinstance(node, ast.Return) for node in ast.walk(statement)) and type(statement) is not ast.FunctionDef:
        flow.escape(trace, frame.returns, POISON)


def _unsupported(trace: Trace, node: ast.stmt) -> None:
    if isinstance(node, ast.ClassDef):
        trace.refuse("a class cannot be defined inside compiled code", "move it out of the function")
    trace.refuse(f"the statement `{ast.unparse(node).partition(':')[0]}` is not supported", "write it another way")


def assign(trace: Trace, target: Any, value: Any) -> None:
    if isinstance(target, ast.Name):
        frames.store(trace, target.id, value)
    elif isinstance(target, ast.Attribute):
        owner = expressions.evaluate(trace, target.value)
        frames.locate(trace, target)
        objects.set_attribute(trace, owner, trace.here.frame.definition.mangled(target.attr), value)
    elif isinstance(target, ast.Subscript):
        owner, index = expressions.evaluate(trace, target.value), expressions.evaluate(trace, target.slice)
        frames.locate(trace, target)
        containers.set_item(trace, owner, index, value)
    else:
        frames.locate(trace, target)
        star = next((place for place, each in enumerate(target.elts) if isinstance(each, ast.Starred)), None)
        for each, item in zip(target.elts, iteration.destructure(trace, value, len(target.elts), star), strict=True):
            assign(trace, each.value if isinstance(each, ast.Starred) else each, item)


def _assign(trace: Trace, node: ast.Assign) -> None:
    value = expressions.evaluate(trace, node.value)
    for target in node.targets:
        assign(trace, target, value)


def _annotated_assign(trace: Trace, node: ast.AnnAssign) -> None:
    if node.value is not None:
        value = expressions.evaluate(trace, node.value)
        if isinstance(value, Opaque):
            hint = evaluate_annotation(node.annotation, trace.here.frame.definition.globals)
            trace.observed.is_repeatable = False
            value = foreign.annotated(trace, value, hint)
        assign(trace, node.target, value)


def _augmented_assign(trace: Trace, node: ast.AugAssign) -> None:
    target, name = node.target, expressions.OPERATORS[type(node.op)]

    def updated(old: Any) -> Any:
        right = expressions.evaluate(trace, node.value)
        frames.locate(trace, node)
        if columns.is_pandas(old) and isinstance(target, ast.Name) and frames.is_shared(trace, target.id, old):
            return labelled.update(trace, name, old, right, is_shared=True)
        return operators.in_place(trace, name, old, right)

    if isinstance(target, ast.Name):
        return frames.store(trace, target.id, updated(frames.load(trace, target.id)))
    owner = expressions.evaluate(trace, target.value)
    if isinstance(target, ast.Attribute):
        field = trace.here.frame.definition.mangled(target.attr)
        frames.locate(trace, target)
        objects.set_attribute(trace, owner, field, updated(objects.get_attribute(trace, owner, field)))
    else:
        index = expressions.evaluate(trace, target.slice)
        frames.locate(trace, target)
        containers.set_item(trace, owner, index, updated(containers.get_item(trace, owner, index)))


def _delete(trace: Trace, node: ast.Delete) -> None:
    targets = list(node.targets)
    for target in targets:
        if isinstance(target, ast.Tuple | ast.List):
            targets += target.elts
        elif isinstance(target, ast.Subscript):
            owner, index = expressions.evaluate(trace, target.value), expressions.evaluate(trace, target.slice)
            containers.delete_item(trace, owner, index)
        else:
            expressions.evaluate(trace, target)
            assign(trace, target, UNBOUND)


def run_body(trace: Trace, statements: list[ast.stmt]) -> Any:
    """A function's result on the paths that come to its end."""
    last = statements[-1]
    if type(last) is ast.Return and trace.here.frame.definition.is_library:  # which needs no recovery
        execute(trace, statements[:-1])
        return _returned(trace, last)
    execute(trace, statements)
    frames.keep_only(trace, frozenset())
    return None


def _return(trace: Trace, node: ast.Return) -> None:
    flow.escape(trace, trace.here.frame.returns, _returned(trace, node))


def _returned(trace: Trace, node: ast.Return) -> Any:
    value = None if node.value is None else expressions.evaluate(trace, node.value)
    frames.locate(trace, node.value or node)
    trace.observed.returned = trace.location
    if not trace.here.frame.finals:
        frames.keep_only(trace, frozenset())
    return value


def block(trace: Trace, statements: list[ast.stmt], owner: ast.stmt) -> None:
    """One arm of a compound statement, after which it joins the others."""
    if statements:
        execute(trace, statements)
    frames.keep_only(trace, trace.here.frame.scope.liveness.after[owner])


def _long_chain(trace: Trace, clauses: list[ast.If]) -> None:
    """Each clause that holds leaves for the end, so that the clauses follow one another rather than nest."""
    done, mark = trace.store.new_target(), len(trace.store.pending)

    def take(body: list[ast.stmt]) -> None:
        block(trace, body, clauses[0])
        flow.escape(trace, done)

    def try_each() -> None:
        for clause in clauses:
            condition = expressions.test(trace, clause.test)
            frames.locate(trace, clause.test)
            flow.branch(trace, condition, functools.partial(take, clause.body), lambda: None)
            flow.flatten(trace, mark)
        take(clauses[-1].orelse)

    flow.catch(trace, done, try_each)


def _if(trace: Trace, node: ast.If) -> None:
    clauses = [node]
    while len(rest := clauses[-1].orelse) == 1 and isinstance(rest[0], ast.If):
        clauses.append(rest[0])
    if len(clauses) > flow.DEEPEST_NEST:
        return _long_chain(trace, clauses)
    condition = expressions.test(trace, node.test)
    frames.locate(trace, node.test)
    if condition.constant is not None:
        return block(trace, node.body if condition.constant else node.orelse, node)
    flow.branch(trace, condition, lambda: block(trace, node.body, node), lambda: block(trace, node.orelse, node))


def _loop(trace: Trace, node: ast.For | ast.While, run: Callable[[Callable[[], None]], None]) -> None:
    """`run(turn)` makes the turns."""
    frame, live = trace.here.frame, trace.here.frame.scope.liveness
    leaves = trace.store.new_target()

    def turn() -> None:
        def body() -> None:
            execute(trace, node.body)
            frames.keep_only(trace, live.at_head[node])

        frame.loops.append((node, leaves, trace.store.new_target()))
        depth = len(frame.loops)
        try:
            flow.catch(trace, frame.loops[-1][2], body)
        finally:
            del frame.loops[depth - 1 :]

    def whole() -> None:
        frames.keep_only(trace, live.at_head[node])
        frames.locate(trace, node.iter if isinstance(node, ast.For) else node.test)
        run(turn)
        block(trace, node.orelse, node)

    flow.catch(trace, leaves, whole)


def _for(trace: Trace, node: ast.For) -> None:
    iterable = expressions.evaluate(trace, node.iter)

    def run(turn: Callable[[], None]) -> None:
        verify = iteration.watch_size(trace, iterable)

        def body(item: Any) -> None:
            assign(trace, node.target, item)
            turn()
            frames.locate(trace, node.iter)
            verify()

        iteration.iterate(trace, iterable, body, frames.assigned_by(trace, node))

    _loop(trace, node, run)


def _while(trace: Trace, node: ast.While) -> None:
    def run(turn: Callable[[], None]) -> None:
        site = trace.site()

        def step(_: Value) -> Value:
            holds = expressions.test(trace, node.test)
            frames.locate(trace, node.test)
            live = trace.here.frame.scope.liveness.at_head[node]
            flow.branch(trace, holds, turn, lambda: frames.keep_only(trace, live))
            return holds

        if trace.plan.has(Decision.UNROLLED, site):
            for _ in range(_MOST_UNROLLED_TURNS):
                if (holds := expressions.test(trace, node.test)) is FALSE:
                    return
                if holds is not TRUE:
                    break
                turn()
            frames.locate(trace, node.test)
            iteration.refuse_unsettled(trace)
        try:
            flow.loop(trace, constant(LARGEST_INT, INT), step, frames.assigned_by(trace, node))
        except flow.Unsettled:
            trace.plan.retrace(Decision.UNROLLED, site)

    _loop(trace, node, run)


def _jump(trace: Trace, node: ast.Break | ast.Continue) -> None:
    loop, leaves, continues = trace.here.frame.loops[-1]
    if not trace.here.frame.finals:
        frames.keep_only(trace, trace.here.frame.scope.liveness.at_head[loop])
    flow.escape(trace, leaves if isinstance(node, ast.Break) else continues)


def _define(trace: Trace, node: ast.FunctionDef) -> None:
    decorators = [expressions.evaluate(trace, decorator) for decorator in node.decorator_list]
    function = expressions.define(trace, node)
    for decorator in reversed(decorators):
        function = calls.call(trace, decorator, (function,))
    frames.store(trace, node.name, function)


def _import(trace: Trace, node: ast.Import | ast.ImportFrom) -> None:
    package = trace.here.frame.definition.globals.get("__package__")

    def imported(name: str) -> Any:
        whole, inputs = importlib.util.resolve_name(name, package) if package else name, trace.inputs
        try:
            module = evaluate_now(trace, importlib.import_module, (name, package))
        finally:
            if whole not in sys.modules:
                inputs.guard_once(f"{inputs.name_of(can_be_found)}({whole!r}) is not {can_be_found(whole)}")
        if not is_library(whole):
            inputs.require(f"{inputs.name_of(sys)}.modules[{whole!r}]", module)
        _library.load()
        return module

    for alias in node.names:
        if isinstance(node, ast.Import):
            value, root = imported(alias.name), alias.name.partition(".")[0]
            frames.store(trace, alias.asname or root, value if alias.asname else imported(root))
            continue
        module = imported("." * node.level + (node.module or ""))
        if not hasattr(module, alias.name) and hasattr(module, "__path__") and is_known(module):
            imported(f"{module.__name__}.{alias.name}")
        frames.store(trace, alias.asname or alias.name, objects.get_attribute(trace, module, alias.name))


_HANDLERS: dict[type, Callable[[Trace, Any], Any]] = {
    ast.Expr: lambda trace, node: expressions.evaluate(trace, node.value),
    ast.Assign: _assign,
    ast.AnnAssign: _annotated_assign,
    ast.AugAssign: _augmented_assign,
    ast.Delete: _delete,
    ast.Return: _return,
    ast.If: _if,
    ast.For: _for,
    ast.While: _while,
    ast.Break: _jump,
    ast.Continue: _jump,
    ast.FunctionDef: _define,
    ast.Import: _import,
    ast.ImportFrom: _import,
    ast.Raise: lambda trace, node: exceptions.raise_statement(trace, node),
    ast.Assert: lambda trace, node: exceptions.assert_statement(trace, node),
    ast.Try: lambda trace, node: exceptions.try_statement(trace, node),
    ast.With: lambda trace, node: exceptions.with_statement(trace, node),
    ast.Match: lambda trace, node: matching.match_statement(trace, node),
    **dict.fromkeys((ast.Pass, ast.Global, ast.Nonlocal), lambda trace, node: None),
}
