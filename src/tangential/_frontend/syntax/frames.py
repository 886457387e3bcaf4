"""The variables of a function that is being traced, and where in the source the trace has got to."""

from __future__ import annotations

import builtins
import types
from collections.abc import Callable
from typing import Any

from tangential._diagnostics import LIBRARY, Location, users_location
from tangential._frontend.boundary.forbidding import store_global
from tangential._frontend.data_model.objects import Super
from tangential._frontend.machine import failures, flow, heap
from tangential._frontend.state.plan import Decision
from tangential._frontend.state.trace import Poisoned, Trace
from tangential._frontend.values.compounds import Closure
from tangential._frontend.values.queries import leaves_of
from tangential._frontend.values.stand_ins import POISON, UNBOUND, Cells, Object, Opaque, Variables, Variant
from tangential._intrinsics.registry import native
from tangential._source.scopes import Definition, assigned_in

_FIXED = types.FunctionType, types.BuiltinFunctionType, types.ModuleType, type


class Frame:
    """`function` is a real one or a `Closure`. An inline comprehension has its `parent` instead."""

    def __init__(self, trace: Trace, definition: Definition, function: Any, parent: Frame | None = None) -> None:
        self.definition, self.scope, self.function, self.parent = definition, definition.scope, function, parent
        self.variables = trace.store.new_object(Variables, {}, trace.site("variables"))
        self.cells: dict[str, Any] = {}
        self.given: tuple[Any, ...] = ()
        self.caller: Location | None = parent.caller if parent else users_location(trace.builder.location)
        self.returns = 0
        self.loops: list[tuple[Any, int, int]] = []  # each loop, with the targets of its `break` and `continue`
        self.consumer: Any = None  # of what a generator yields
        self.handled: list[Any] = []  # the exceptions of the `except` clauses being traced
        self.finals = 0  # how many `finally` blocks still need the variables

    def bind(self, trace: Trace, values: dict[str, Any]) -> None:
        self.given, scope = tuple(values.values()), self.scope
        for name in sorted(scope.cells) if scope.cells else ():
            fields = {"value": values.pop(name)} if name in values else {}
            self.cells[name] = heap.new(trace, Cells, fields, (trace.here.path, scope.node, name))
        unset = scope.read_before_set
        self.variables.fields = dict.fromkeys(unset, UNBOUND) | values if unset else values


def is_shared(trace: Trace, name: str, value: Opaque) -> bool:
    """Whether the caller, or another variable, is known to hold the foreign object that this one does."""
    frame = trace.here.frame
    others = tuple(held for other, held in frame.variables.fields.items() if other != name)
    holds = (isinstance(leaf, Opaque) and leaf.handle is value.handle for leaf in leaves_of((frame.given, others)))
    return name not in frame.scope.local or any(holds)


def locate(trace: Trace, node: Any) -> None:
    trace.node = node
    frame = trace.here.frame
    if not frame.definition.is_library:
        code, end = frame.definition.code, node.end_col_offset if node.end_lineno == node.lineno else None
        location = Location(code.co_filename, node.lineno, code.co_name, node.col_offset, end, frame.caller)
        trace.builder.location = location


def run_in(trace: Trace, frame: Frame, body: Callable[[], Any]) -> Any:
    """Operations in the library are laid at the line of the user's call."""
    with trace.at(trace.node, frame.scope, frame=frame):
        location = trace.builder.location
        if frame.definition.is_library and (location is None or location.function != LIBRARY):
            place = (location.filename, location.line) if location else ("<library>", 0)
            trace.builder.location = Location(*place, LIBRARY, caller=location)
        return body()


def _owner(frame: Frame, name: str) -> Frame:
    while frame.parent is not None and name not in frame.scope.local:
        frame = frame.parent
    return frame


def cell_of(trace: Trace, frame: Frame, name: str) -> Any:
    """None if the name is not in a cell."""
    frame = _owner(frame, name)
    if name not in frame.cells and name in frame.definition.enclosed:
        position, function = frame.definition.enclosed.index(name), frame.function
        if isinstance(function, Closure):
            return function.parts[2][position]
        frame.cells[name] = trace.inputs.cell(function, position, frame.definition.is_library)
    return frame.cells.get(name)


def load(trace: Trace, name: str) -> Any:
    frame = _owner(trace.here.frame, name)
    if name in frame.scope.plain:
        value = frame.variables.fields.get(name, UNBOUND)
    elif type(cell := cell_of(trace, frame, name)) is Object:
        value = cell.fields.get("value", UNBOUND)
    elif cell is not None:
        value = flow.split(trace, cell, lambda one: heap.read(trace, one, "value"))
    else:
        value = load_global(trace, frame.definition.globals, name)
        if value is UNBOUND:
            value = trace.inputs.module_attribute(builtins, name)
        if frame.definition.is_library and isinstance(value, _FIXED):
            trace.here.frame.definition.fixed[name] = value
    if isinstance(value, Variant) or value is UNBOUND:
        cls = UnboundLocalError if name in frame.scope.local else NameError
        value = flow.defined(trace, value, lambda: failures.fail(trace, cls, f"name '{name}' is not defined"))
    if value is POISON:
        raise Poisoned
    return value


def load_global(trace: Trace, space: dict[str, Any], name: str) -> Any:
    if str(space.get("__name__")).startswith("tangential._"):
        return trace.inputs.trusted(space[name], is_ours=True) if name in space else UNBOUND
    return heap.read(trace, trace.inputs.entry(space, name), "value")


def store(trace: Trace, name: str, value: Any) -> None:
    frame = _owner(trace.here.frame, name)
    if name in frame.scope.plain:
        trace.store.write(frame.variables)[name] = value
    elif (cell := cell_of(trace, frame, name)) is not None:
        flow.split(trace, cell, lambda one: heap.write(trace, one, "value", value))
    else:
        store_global(trace, trace.inputs.entry(frame.definition.globals, name), name, value)


def keep_only(trace: Trace, live: frozenset[str]) -> None:
    variables = trace.here.frame.variables
    if not live.issuperset(variables.fields):
        dead = variables.fields.keys() - live
        fields = trace.store.write(variables)
        for name in dead:
            del fields[name]


def assigned_by(trace: Trace, node: Any) -> flow.Assigned:
    """What a loop is expected to change. In a generator, that includes what the loop over it changes."""
    frame, found = trace.here.frame, []
    for name, rebound in assigned_in(node).items():
        owner = _owner(frame, name)
        if name in owner.scope.plain:
            found.append((owner.variables, name, rebound))
        elif isinstance(cell := owner.cells.get(name), Object) and cell.frozen is None:
            found.append((cell, "value", rebound))
    return (*found, *(frame.consumer.assigned if frame.consumer else ()))


def make_closure(trace: Trace, node: Any, defaults: tuple[Any, ...], keyword_defaults: tuple[Any, ...]) -> Closure:
    definition = trace.here.frame.definition.child(node)
    cells = tuple(cell_of(trace, trace.here.frame, name) for name in definition.enclosed)
    has_attributes = trace.plan.has(Decision.ATTRIBUTED, definition)
    attributes = heap.new(trace, types.SimpleNamespace, {}, trace.site("attributes")) if has_attributes else None
    return Closure(definition, defaults, keyword_defaults, cells, attributes)


@native(super)
def _super(trace: Trace, *arguments: Any) -> Super:
    frame = trace.here.frame
    while frame.parent is not None:
        frame = frame.parent
    return Super(None, *(arguments or (load(trace, "__class__"), load(trace, frame.scope.parameters[0]))))
