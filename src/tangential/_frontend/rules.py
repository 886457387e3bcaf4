"""Calls of functions that have rules or declarations.

A rule is applied at the innermost level: it runs on arguments that are constant there, and its linear map gives the
result its tangent. While it runs only the outer levels remain, so a rule that calls its original gives higher orders.
"""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, get_args

import numpy as np

from tangential._declarations import (
    Rule,
    ValueWithDifferential,
    ValueWithPullback,
    applicable_rules,
    check_declared,
    registry,
    result_annotation,
)
from tangential._declarations.storage import key_of
from tangential._diagnostics import DifferentiationError
from tangential._frontend import (
    arrays,
    callbacks,
    calls,
    examples,
    flow,
    foreign,
    iteration,
    ports,
    protocol_functions,
    structures,
)
from tangential._frontend.ports import Level
from tangential._frontend.structures import FLOAT, Walk
from tangential._frontend.tracing import Restart, Trace
from tangential._frontend.values import (
    DETACHED,
    NOTHING,
    Array,
    Cells,
    Native,
    Object,
    Opaque,
    Reference,
    Scalar,
    Variant,
    is_list,
    keys_of,
    leaves_of,
    parts_of,
    type_name,
    with_parts,
)


def forbid(trace: Trace, value: Any, level: Level | None, error: DifferentiationError) -> None:
    """An error if the value is varied at that level, or at any."""
    operands = []
    for leaf in leaves_of(value):
        if isinstance(leaf, Scalar):
            operands += [part for part in leaf.parts if part.type.is_float and part.constant is None]
        elif isinstance(leaf, Reference) or (
            isinstance(leaf, Array) and leaf.dtype.kind in "fc" and not leaf.flags & DETACHED
        ):
            operands.append(leaf.pointer)
    if operands:
        trace.builder.emit("forbid", operands, (), {"level": level and level.number, "diagnostic": error})


class Call:
    """A call's values, in the order of the original's parameters. Raises TypeError if they do not fit."""

    def __init__(
        self, trace: Trace, signature: inspect.Signature, arguments: tuple[Any, ...], keywords: calls.Keywords
    ) -> None:
        bound = signature.bind(*arguments, **keywords)
        for name, parameter in signature.parameters.items():
            if name not in bound.arguments and parameter.default is not parameter.empty:
                bound.arguments[name] = trace.inputs.trusted(parameter.default)
        self.count, self.names = len(bound.args), tuple(bound.kwargs)
        self.values = [*bound.args, *bound.kwargs.values()]
        self.examples = examples.Inventor(trace, with_data=False).example(tuple(self.values))

    def split(self, values: list[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return tuple(values[: self.count]), dict(zip(self.names, values[self.count :], strict=True))


def enforce_declarations(trace: Trace, function: Any, arguments: tuple[Any, ...], keywords: calls.Keywords) -> None:
    declarations = registry.declarations.get(key_of(function))
    if not declarations or not trace.levels:
        return
    try:
        call = Call(trace, inspect.Signature(declarations[0].parameters.interface.parameters), arguments, keywords)
    except TypeError:
        return
    for position, value in enumerate(call.values):
        if position or function.__name__ != "__init__":
            try:
                check_declared(function, call.examples, [position], trace.location)
            except DifferentiationError as error:
                for level in trace.levels:
                    forbid(trace, value, level, error)


@contextmanager
def at_levels(trace: Trace, levels: list[Level], linear: Level | None, step: object) -> Iterator[None]:
    outer = trace.levels, trace.linear, trace.path
    trace.levels, trace.linear, trace.path = levels, linear, trace.extend_path(trace.node, step, len(levels))
    try:
        yield
    finally:
        trace.levels, trace.linear, trace.path = outer


def apply(trace: Trace, function: Any, arguments: tuple[Any, ...], keywords: calls.Keywords) -> Any:
    """NotImplemented if no rule applies."""
    if not trace.levels and trace.linear is None:
        return NotImplemented
    if any(isinstance(argument, Variant) for argument in arguments):
        return flow.split_all(trace, arguments, lambda *plain: calls.call(trace, function, plain, keywords))
    registered = registry.rules[key_of(function)]
    try:
        call = Call(trace, registered[0].signature, arguments, keywords)
    except TypeError as error:
        if all(rule.builtin for rule in registered) or not trace.levels:
            return NotImplemented
        message = f"the rule for `{foreign.name_of(function)}` does not take these arguments: {error}"
        for level in trace.levels:
            forbid(
                trace,
                (arguments, tuple(keywords.values())),
                level,
                trace.error("rule-parameters", message, "add them to the rule"),
            )
        return NotImplemented
    found = applicable_rules(function, call.examples)
    derivatives = [rule for rule in found if rule.kind != "transpose"]
    if derivatives and trace.levels:
        return _apply_derivatives(trace, function, call, derivatives)
    if len(derivatives) < len(found):
        return _apply_transpose(trace, function, call, next(rule for rule in found if rule.kind == "transpose"))
    return NotImplemented


def _forbid_others(trace: Trace, function: Any, call: Call, covered: Any, levels: list[Level], rule: Rule) -> None:
    for position, value in enumerate(call.values):
        if position not in covered:
            spelled = rule.parameters.interface.spell_positions((position,))
            message = f"`{foreign.name_of(function)}` is given a differentiated value for {spelled}, which no rule of it covers"
            error = trace.error(
                "outside-rule", message, "add it to the rule's `wrt`, or pass it through tg.without_derivative"
            )
            for level in levels:
                forbid(trace, value, level, error)


def _positions(rule: Rule, call: Call) -> list[int]:
    return [position % len(call.values) for position in rule.positions(call.examples) if position < len(call.values)]


def _each(trace: Trace, step: str, function: Callable[[Any], Any], values: Any) -> list[Any]:
    """Each value's objects get sites of their own."""
    results = []
    for position, value in enumerate(values):
        with at_levels(trace, trace.levels, trace.linear, (step, position)):
            results.append(function(value))
    return results


@contextmanager
def _unwritten(trace: Trace, function: Any, values: Any) -> Iterator[None]:
    seen: set[Object] = set()
    keys = [
        leaf.pointer if isinstance(leaf, Array) else leaf.layout.root()
        for leaf in leaves_of(tuple(values), seen)
        if isinstance(leaf, Array | Reference)
    ]
    before, clock = {each: each.fields.copy() for each in seen if each.cls is not Cells}, trace.clock
    callbacks = trace.callback_writes
    yield
    changed = any(
        len(each.fields) != len(old)
        or any(each.fields[key] is not old[key] for key in keys_of(old) if key in keys_of(each.fields))
        for each, old in before.items()
    )
    if changed or any(trace.written.get(key, 0) > clock and trace.written[key] not in callbacks for key in keys):
        message = f"`{foreign.name_of(function)}` has a rule, so it may not write to its arguments"
        trace.refuse(message, "have it return a new value", "ruled-write")


def _apply_derivatives(trace: Trace, function: Any, call: Call, found: list[Rule]) -> Any:
    *outer, level = trace.levels
    preferred = "pullback" if level.mode == "reverse" else "differential"
    chosen: list[tuple[Rule, list[int]]] = []
    covered: set[int] = set()
    for rule in sorted(found, key=lambda rule: (-len(_positions(rule, call)), rule.kind != preferred)):
        if fresh := [position for position in _positions(rule, call) if position not in covered]:
            chosen.append((rule, fresh))
            covered.update(fresh)
    if not chosen:
        return NotImplemented
    _forbid_others(trace, function, call, covered, [level], chosen[0][0])
    values = [
        protocol_functions.as_float(trace, value) if position in covered and structures.is_leaf(value, FLOAT) else value
        for position, value in enumerate(call.values)
    ]
    fixed = list(values)
    for position, copied in zip(
        sorted(covered),
        _each(trace, "detach", lambda value: ports.detach(trace, level, value), [values[p] for p in sorted(covered)]),
        strict=True,
    ):
        fixed[position] = copied
    value, total = NOTHING, NOTHING
    for rule, fresh in chosen:
        with at_levels(trace, outer, None, rule), _compiled_or_called_back(trace, rule) as is_compiled:
            with _unwritten(trace, function, fixed):
                pair = _run_rule(trace, rule, call, fixed) if is_compiled else _call_rule_back(trace, rule, call, fixed)
            value = pair[0] if value is NOTHING else value
            points = [values[p] if p in fresh else fixed[p] for p in _positions(rule, call)]
            tangent = _tangent_by_rule(trace, level, outer, rule, pair, points, is_compiled)
        total = (
            tangent
            if total is NOTHING
            else Walk(trace, "total", lambda a, b: calls.call(trace, np.add, (a, b))).visit(total, (tangent,))
        )
    return value if total is None else ports.attach(trace, level, value, total)


@contextmanager
def _compiled_or_called_back(trace: Trace, rule: Rule) -> Iterator[bool]:
    """A user's rule that cannot be compiled runs in Python."""
    site = trace.site("rule")
    if rule.builtin or site in trace.hints.refused:
        yield rule.builtin
        return
    recovers, trace.recovers = trace.recovers, False
    try:
        yield True
    except DifferentiationError as error:
        if error.code not in ("unsupported", "opaque-value", "not-constant", "unstable-type", "float-exception"):
            raise
        trace.hints.refused[site] = error
        raise Restart from None
    finally:
        trace.recovers = recovers


def _run_rule(trace: Trace, rule: Rule, call: Call, values: list[Any]) -> Any:
    function = rule.function if rule.builtin else trace.inputs.constant(rule.function)
    pair = calls.call(trace, function, *call.split(values))
    if isinstance(pair, Opaque | Variant):
        trace.refuse("the result of this rule is not known while compiling", "return one kind of pair")
    if type(pair) not in (ValueWithDifferential, ValueWithPullback):
        message = (
            f"a rule must return one of the two pairs\n  expected: {rule.expected}\n  found:    a `{type_name(pair)}`"
        )
        raise DifferentiationError(
            "rule-result", message, rule.location, "return tg.ValueWithDifferential or tg.ValueWithPullback"
        )
    if isinstance(pair[0], Opaque):
        return type(pair)(foreign.typed(trace, pair[0], _value_like(trace, rule, call, values)[1]), pair[1])
    return pair


def _value_like(trace: Trace, rule: Rule, call: Call, values: list[Any]) -> tuple[Any, Any]:
    """The kind of pair that a rule in Python returns, and the pattern of its value. It is tried if need be."""
    hints = (*get_args(result_annotation(rule.function))[:1], result_annotation(rule.target))
    like = next(
        (
            each
            for hint in hints
            if hint in (float, complex) or get_args(hint)
            if (each := foreign.like_annotation(trace, hint)) is not NOTHING
        ),
        NOTHING,
    )
    if like is not NOTHING and rule.kind is not None:
        return ValueWithPullback if rule.kind == "pullback" else ValueWithDifferential, like
    trial = foreign.try_on_examples(trace, rule.function, *call.split(values))
    if trial is None or type(trial.result) not in (ValueWithDifferential, ValueWithPullback):
        message = f"this rule runs in Python, and the type of its value is not known\n  expected: {rule.expected}"
        raise DifferentiationError("rule-result", message, rule.location, "annotate its result")
    return type(trial.result), examples.Describer(trace, is_result=True).pattern(trial.result[0], trace.site("value"))


def _run_on_copies(function: Any, *arguments: Any, **keywords: Any) -> Any:
    """What a linear map captures must outlive the buffers that it came from."""
    return function(
        *[np.array(x) if isinstance(x, np.ndarray) else copy.copy(x) if isinstance(x, list) else x for x in arguments],
        **keywords,
    )


def _run_rule_in_python(function: Any, *arguments: Any, **keywords: Any) -> Any:
    value, linear_map = _run_on_copies(function, *arguments, **keywords)
    for cell in getattr(linear_map, "__closure__", None) or ():
        if (
            cell != type(cell)()
            and isinstance(cell.cell_contents, np.ndarray)
            and cell not in (function.__closure__ or ())
        ):
            cell.cell_contents = cell.cell_contents.copy()
    return value, linear_map


def _call_rule_back(trace: Trace, rule: Rule, call: Call, values: list[Any]) -> Any:
    kind, like = _value_like(trace, rule, call, values)
    arguments, keywords = call.split(values)
    name = f"the rule `{foreign.name_of(rule.function)}`"
    pair = callbacks.call_back(
        trace,
        _run_rule_in_python,
        (rule.function, *arguments),
        keywords,
        description=name,
        pure=False,
        like=(like, foreign.opaque_like()),
    )
    return kind(*pair)


def _tangent_by_rule(
    trace: Trace, level: Level, outer: list[Level], rule: Rule, pair: Any, points: list[Any], is_compiled: bool
) -> Any:
    value, linear_map = pair
    if not structures.has_tangent(value):
        return None
    is_pullback = type(pair) is ValueWithPullback
    if not is_compiled:
        like = _each(
            trace, "like", lambda each: protocol_functions.zero_tangent(trace, each), points if is_pullback else [value]
        )
        linear_map = Native(
            _call_map_back, linear_map, like[0] if len(like) == 1 else tuple(like), foreign.name_of(rule.function)
        )
    if is_pullback:
        _keep_captures(trace, linear_map, set())
        return by_adjoint(trace, level, points, value, lambda tangent: calls.call(trace, linear_map, (tangent,)))
    tangents = _each(trace, "tangent", lambda point: ports.tangents_of(trace, level, point), points)
    with at_levels(trace, outer, level, "differential"):
        tangent = calls.call(trace, linear_map, tuple(tangents))
    # Its shape is checked while an error can still send the rule to Python.
    return Walk(trace, "checked", lambda _, leaf: leaf).visit(value, (tangent,))


def _call_map_back(trace: Trace, linear_map: Opaque, like: Any, name: str, *tangents: Any) -> Any:
    return callbacks.call_back(
        trace, _run_on_copies, (linear_map, *tangents), description=f"the linear map of `{name}`", pure=True, like=like
    )


def _keep_captures(trace: Trace, value: Any, seen: set[Object]) -> Any:
    """A pullback runs later, so it gets copies of the arrays that something else may write to by then."""
    if isinstance(value, Array):
        is_own = (
            value.pointer.operation is not None
            and value.pointer.region is trace.builder.region
            and trace.is_sole_pointer(value.pointer)
        )
        return value if is_own and not value.pointer.made_by("with_shadow") else arrays.copy_of(trace, value)
    if isinstance(value, Object) and value not in seen and value.born is trace.epochs[-1] and value.frozen is None:
        seen.add(value)
        for key in keys_of(value.fields):
            value.fields[key] = _keep_captures(trace, value.fields[key], seen)
    elif parts := parts_of(value):
        return with_parts(value, [_keep_captures(trace, part, seen) for part in parts])
    return value


def by_adjoint(
    trace: Trace, level: Level, points: list[Any], value: Any, pull_back: Callable[[Any], Any], linear: bool = True
) -> Any:
    """The tangent of `value`, by a linear map from those of `points` that is given by its transpose."""
    builder = trace.builder
    sources = _each(trace, "source", lambda point: ports.send(trace, level, point), points)
    target = ports.ports_for(trace, level, value)

    def body() -> None:
        tangents = pull_back(ports.read(trace, target))
        if len(sources) > 1 and not isinstance(tangents, tuple | Variant) and not is_list(tangents):
            trace.refuse(
                f"this pullback must return a tuple of {len(sources)} tangents",
                "return one for each parameter in `wrt`",
                "rule-result",
            )
        for source, tangent in zip(
            sources,
            iteration.destructure(trace, tangents, len(sources), None) if len(sources) > 1 else (tangents,),
            strict=True,
        ):
            ports.write(trace, source, tangent, accumulate=True)

    handlers, trace.handlers = trace.handlers, []
    try:
        arm = flow.run_inside(trace, builder.open("adjoint"), body)
    finally:
        trace.handlers = handlers
    if any(trace.inputs.is_stand_in(changed) or changed.cls is Cells or is_list(changed) for changed in arm.changes):
        trace.refuse(
            "this runs in the reverse pass, where it cannot change objects from outside", "write to an array, or print"
        )
    builder.emit("adjoint", (), (), {"level": level.number, "linear": linear}, (arm.region,))
    return ports.read(trace, target)


def _apply_transpose(trace: Trace, function: Any, call: Call, rule: Rule) -> Any:
    positions = _positions(rule, call)
    levels = [*trace.levels, *([trace.linear] if trace.linear else [])]
    _forbid_others(trace, function, call, positions, trace.levels, rule)
    others = tuple(value for position, value in enumerate(call.values) if position not in positions)
    transposed = rule.function if rule.builtin else trace.inputs.constant(rule.function)

    def forward(points: list[Any]) -> list[Any]:
        values = list(call.values)
        for position, point in zip(positions, points, strict=True):
            values[position] = point
        with _unwritten(trace, function, values):
            result = calls.call_without_rules(trace, function, *call.split(values))
        if isinstance(result, Opaque):
            trial = foreign.try_on_examples(trace, function, *call.split(values))
            like = (
                examples.Describer(trace, is_result=True).pattern(trial.result, trace.site("value")) if trial else 0.0
            )
            result = foreign.typed(trace, result, like)
        return [result]

    def backward(tangents: list[Any]) -> list[Any]:
        result = calls.call(trace, transposed, (*others, *tangents))
        results = iteration.destructure(trace, result, len(positions), None) if len(positions) > 1 else (result,)
        return [
            foreign.typed(trace, one, call.values[p]) if isinstance(one, Opaque) else one
            for one, p in zip(results, positions, strict=True)
        ]

    return _linear_call(trace, levels, forward, backward, [call.values[position] for position in positions])[0]


def _linear_call(trace: Trace, levels: list[Level], forward: Any, backward: Any, points: list[Any]) -> list[Any]:
    """A linear function is its own differential, and the transpose of its transpose."""
    if not levels:
        with at_levels(trace, [], None, forward.__name__):
            results: list[Any] = forward(points)
            return results
    *outer, level = levels
    with at_levels(trace, outer, None, "value"):
        values = _linear_call(
            trace,
            outer,
            forward,
            backward,
            _each(trace, "detach", lambda point: ports.detach(trace, level, point), points),
        )
    with at_levels(trace, outer, None, "tangent"):
        if level.mode == "forward":
            tangents = _each(trace, "tangent", lambda point: ports.tangents_of(trace, level, point), points)
            tangent = tuple(_linear_call(trace, outer, forward, backward, tangents))
        else:

            def pull_back(given: Any) -> Any:
                found = _linear_call(trace, outer, backward, forward, list(tuple.__iter__(given)))
                return tuple(found) if len(found) > 1 else found[0]

            tangent = by_adjoint(trace, level, points, tuple(values), pull_back)
        return list(ports.attach(trace, level, tuple(values), tangent))
