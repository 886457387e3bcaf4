"""Calls of functions that have rules or declarations.

A rule is applied at the innermost level: it runs on arguments that are constant there, and its linear map gives the
result its tangent. While it runs only the outer levels remain, so a rule that calls its original gives higher orders.
"""

from __future__ import annotations

import dataclasses
import functools
import inspect
import itertools
import types
from typing import Any

from tangential._declarations import (
    Rule,
    ValueWithDifferential,
    ValueWithPullback,
    applicable_rules,
    check_declared,
    registry,
)
from tangential._declarations.annotations import rank_of
from tangential._declarations.storage import key_of
from tangential._diagnostics import DifferentiationError
from tangential._frontend.admission.describing import Describer, opaque_like
from tangential._frontend.boundary import callbacks
from tangential._frontend.boundary.forbidding import forbid, forbid_together, may_vary
from tangential._frontend.calculus import ports
from tangential._frontend.foreign import result_types
from tangential._frontend.machine import flow
from tangential._frontend.rules import ruled_calls, tangent_maps, transposes
from tangential._frontend.rules.ruled_calls import Call
from tangential._frontend.rules.tangent_maps import at_levels, each
from tangential._frontend.running import python_rules
from tangential._frontend.running.handlers import name_of
from tangential._frontend.state.position import Level
from tangential._frontend.state.trace import Trace
from tangential._frontend.syntax import calls
from tangential._frontend.tangents import protocol_functions, structures
from tangential._frontend.tangents.structures import FLOAT
from tangential._frontend.values.compounds import Native
from tangential._frontend.values.numbers import is_number
from tangential._frontend.values.queries import leaves_of, type_name
from tangential._frontend.values.stand_ins import NOTHING, Array, Keywords, Opaque, Variant
from tangential._source.origins import is_foreign, module_of

_MOST_TOGETHER = 3


def _enforce_declarations(trace: Trace, function: Any, arguments: tuple[Any, ...], keywords: Keywords) -> None:
    """Forbids each smallest set of arguments that no declaration permits to vary together."""
    declarations = registry.declarations.get(key_of(function))
    if not declarations or not trace.here.levels:
        return
    try:
        signature = inspect.Signature(declarations[0].parameters.interface.parameters)
        call = Call(trace, function, signature, arguments, keywords)
    except TypeError:
        return
    first = int(getattr(function, "__name__", None) == "__init__")
    varying = [at for at in range(first, len(call.values)) if may_vary(call.values[at])]
    refused: list[set[int]] = []
    for size in range(1, min(len(declarations), _MOST_TOGETHER) + 1):
        for positions in itertools.combinations(varying, size):
            try:
                if not any(smaller.issubset(positions) for smaller in refused):
                    check_declared(function, call.examples, positions, trace.location)
            except DifferentiationError as error:
                refused.append(set(positions))
                for level in trace.here.levels:
                    forbid_together(trace, [call.values[at] for at in positions], level, error)


def call(trace: Trace, function: Any, arguments: tuple[Any, ...], keywords: Keywords) -> Any:
    """Of a function that has rules or declarations."""
    _enforce_declarations(trace, function, arguments, keywords)
    rules = registry.rules.get(key_of(function), ())
    trace.observed.departures += (is_users := not all(rule.builtin for rule in rules))
    with trace.at(is_ruled=trace.here.is_ruled or is_users):
        result = _apply(trace, function, arguments, keywords) if rules else NotImplemented
        return calls.call_without_rules(trace, function, arguments, keywords) if result is NotImplemented else result


def _apply(trace: Trace, function: Any, arguments: tuple[Any, ...], keywords: Keywords) -> Any:
    """NotImplemented if no rule applies."""
    if any(isinstance(argument, Variant) for argument in arguments):
        return flow.split_all(trace, arguments, lambda *plain: calls.call(trace, function, plain, keywords))
    given = arguments, tuple(keywords.values())
    if (not trace.here.levels and trace.here.linear is None) or not may_vary(given):
        return _call_original(trace, function, arguments, keywords)
    call, found = _rules_for(trace, function, arguments, keywords)
    derivatives = [rule for rule in found if rule.kind != "transpose"]
    if call is None or not found:
        return NotImplemented
    if len(derivatives) == len(found):
        if not trace.here.levels:
            return _call_original(trace, function, arguments, keywords)
        if trace.here.linear and tangent_maps.goes_by_body(trace, given):
            return NotImplemented
    with trace.at():
        trace.builder.location = trace.builder.location or (None if found[0].builtin else found[0].location)
        if derivatives and trace.here.levels:
            return _apply_derivatives(trace, call, derivatives)
        return transposes.apply(trace, call, [rule for rule in found if rule.kind == "transpose"])


def _call_original(trace: Trace, function: Any, arguments: tuple[Any, ...], keywords: Keywords) -> Any:
    """Where no derivative is needed. Only the original runs in Python if it must, so its rule can still be compiled."""
    is_own = isinstance(function, types.FunctionType) and not is_foreign(module_of(function))
    if not is_own or all(rule.builtin for rule in registry.rules[key_of(function)]):
        return NotImplemented
    with ruled_calls.compiled_if_possible(trace, "original") as is_compiled:
        if is_compiled:
            result = calls.call_without_rules(trace, function, arguments, keywords)
            _require_types(trace, result)
            return result
    like, description = result_types.ruled_result(trace, function, arguments, keywords), f"`{name_of(function)}`"
    given, run = (function, function, (), trace.location, *arguments), python_rules.run_unwritten
    return callbacks.call_back(trace, run, given, keywords, description=description, like=like)


def _require_types(trace: Trace, value: Any) -> None:
    if any(isinstance(leaf, Opaque) and leaf.cls is None for leaf in leaves_of(value)):
        trace.refuse("the type of this value is not known", "annotate it", "opaque-value")


def _rules_for(trace: Trace, function: Any, arguments: Any, keywords: Any) -> tuple[Call | None, list[Rule]]:
    registered = registry.rules[key_of(function)]
    own = [rule for rule in registered if not rule.builtin]
    try:
        call = Call(trace, function, (own or registered)[0].signature, arguments, keywords)
    except TypeError as mismatch:
        problem = f"the rule for `{name_of(function)}` does not take these arguments: {mismatch}"
        for level in trace.here.levels if own and not (trace.in_library) else ():
            error = python_rules.rule_error(own[0], "rule-parameters", problem, "add them to the rule")
            error._location = trace.location or error._location
            forbid(trace, (arguments, tuple(keywords.values())), level, error)
        return None, []
    return call, applicable_rules(function, call.examples)


def _choose(call: Call, found: list[Rule], level: Level) -> dict[Rule, list[int]]:
    """Rules that cover as many positions as possible, each with those that no earlier one has."""
    preferred = "pullback" if level.mode == "reverse" else "differential"
    chosen: dict[Rule, list[int]] = {}
    for rule in sorted(found, key=lambda rule: (-len(call.positions(rule)), rule.kind != preferred)):
        if fresh := [at for at in call.positions(rule) if not any(at in earlier for earlier in chosen.values())]:
            chosen[rule] = fresh
    return chosen


def _apply_derivatives(trace: Trace, call: Call, found: list[Rule]) -> Any:
    *outer, level = trace.here.levels
    if not (chosen := _choose(call, found, level)):
        return NotImplemented
    covered, name = sorted(itertools.chain(*chosen.values())), name_of(found[0].target)
    ruled_calls.forbid_others(trace, call, covered, [level], next(iter(chosen)))
    values = [
        protocol_functions.as_float(trace, value) if position in covered and structures.is_leaf(value, FLOAT) else value
        for position, value in enumerate(call.values)
    ]
    copies = each(trace, "detach", lambda value: ports.detach(trace, level, value), [values[at] for at in covered])
    fixed = list((dict(enumerate(values)) | dict(zip(covered, copies, strict=True))).values())
    value, tangents = NOTHING, []
    for rule, fresh in chosen.items():
        with (
            at_levels(trace, outer, None, rule),
            ruled_calls.compiled_if_possible(trace, "rule", rule.builtin) as is_compiled,
        ):
            with ruled_calls.unwritten(trace, rule.target, fixed, values):
                pair = _run_rule(trace, rule, call, fixed) if is_compiled else _call_rule_back(trace, rule, call, fixed)
            result = _as_value(trace, pair[0])
            value = result if value is NOTHING else value
            points = [values[at] if at in fresh else fixed[at] for at in call.positions(rule)]
            if structures.has_tangent(value):
                tangents.append(_tangent_by_rule(trace, level, rule, type(pair)(result, pair[1]), points, is_compiled))
    if not found[0].builtin:
        message = f"`{name}` reads a differentiated value that is not among its arguments, so its rule cannot cover it"
        forbid(trace, value, level, trace.error("outside-rule", message, "pass that value as an argument in `wrt`"))
    result = ports.attach(trace, level, value, ports.total(trace, tangents)) if tangents else value
    for original, copy in zip(values, fixed, strict=True) if tangents and not found[0].builtin else ():
        if ruled_calls.shares_memory(value, copy):
            ruled_calls.seal(trace, original, result, name)
    return result


def _as_value(trace: Trace, value: Any) -> Any:
    """A straight-through rule for `math.floor` gives an int, which would have no tangent."""
    return protocol_functions.as_float(trace, value) if is_number(value) and structures.is_leaf(value, FLOAT) else value


def _run_rule(trace: Trace, rule: Rule, call: Call, values: list[Any]) -> Any:
    function = rule.function if rule.builtin else trace.inputs.constant(rule.function)
    pair = calls.call(trace, function, *call.split(values))
    if isinstance(pair, Opaque | Variant):
        trace.refuse("the result of this rule is not known while compiling", "return one kind of pair")
    if type(pair) not in python_rules.PAIRS:
        raise python_rules.not_a_pair(rule, type_name(pair))
    _require_types(trace, pair[0])
    if not rule.builtin and not _fits(rule.parameters.interface.result, pair[0], values):
        problem = f"the rule's value is a `{type_name(pair[0])}`, which `{name_of(rule.target)}` does not return"
        raise python_rules.rule_error(rule, "rule-value", problem, "return the original's value first")
    return pair


def _fits(hint: Any, value: Any, arguments: list[Any]) -> bool:
    """A function that is annotated for floats may still be given arrays."""
    if isinstance(value, Variant):
        return True
    if hint is float:
        has_arrays = any(isinstance(leaf, Array) for leaf in leaves_of(tuple(arguments)))
        return is_number(value) or has_arrays or (isinstance(value, Array) and not value.ndim)
    if rank_of(hint):
        return isinstance(value, Array)
    is_dataclass = isinstance(hint, type) and dataclasses.is_dataclass(hint)
    return not is_dataclass or issubclass(structures.class_of(value), hint)


def _call_rule_back(trace: Trace, rule: Rule, call: Call, values: list[Any]) -> Any:
    arguments, keywords = call.split(values)
    kind = {"pullback": ValueWithPullback, "differential": ValueWithDifferential}.get(rule.kind or "")
    if kind is not None:
        like = result_types.ruled_result(trace, rule.target, arguments, keywords, rule)
    elif trial := result_types.try_ruled(trace, rule.function, arguments, keywords):
        if (kind := type(trial.result)) not in python_rules.PAIRS:
            raise python_rules.not_a_pair(rule, kind.__name__)
        like = Describer(trace, is_result=True).pattern(trial.result[0], trace.site("value"))
    else:
        problem = "this rule runs in Python, and does not show which pair it returns"
        raise python_rules.rule_error(rule, "rule-result", problem, "annotate its result")
    name = name_of(rule.function)
    message = f"cannot take a higher derivative through the rule `{name}`, which runs in Python"
    fix = "move what cannot be compiled out of the rule, into a function with a rule of its own"
    given, likes = (rule, kind, tuple(call.positions(rule)), trace.location, *arguments), (like, opaque_like())
    options: Any = {"description": f"the rule `{name}`", "diagnostic": trace.error("opaque-call", message, fix)}
    pair = callbacks.call_back(trace, python_rules.run_rule, given, keywords, like=likes, **options)
    return kind(*pair)


def _tangent_by_rule(trace: Trace, level: Level, rule: Rule, pair: Any, points: list[Any], is_compiled: bool) -> Any:
    (value, linear_map), is_pullback = pair, type(pair) is ValueWithPullback
    complain = functools.partial(python_rules.wrong_tangent, rule)
    if not is_compiled:
        results = points if is_pullback else [value]
        like = each(trace, "like", lambda result: protocol_functions.zero_tangent(trace, result), results)
        linear_map = Native(_call_map_back, linear_map, like[0] if len(like) == 1 else tuple(like), rule)
    elif isinstance(linear_map, Opaque):
        trace.refuse("this linear map is not known while compiling", "let the rule run in Python")
    if is_pullback:
        kept = tangent_maps.keep_lists(trace, linear_map, set())
        pull_back = lambda tangent: calls.call(trace, kept, (tangent,))  # noqa: E731
        return tangent_maps.by_adjoint(trace, level, points, value, pull_back, complain, rule)

    def differential() -> Any:
        tangents = tuple(each(trace, "tangent", lambda point: ports.tangents_of(trace, level, point), points))
        with at_levels(trace, trace.here.levels, level, "differential"):
            if rule.builtin:
                return calls.call(trace, linear_map, tangents)
            tangent = tangent_maps.must_return(trace, lambda: calls.call(trace, linear_map, tangents), complain)
        return tangent_maps.conformed(trace, value, tangent, complain)

    return tangent_maps.linear(trace, rule, differential, tangent_maps.is_tangent_at(level), transposable=True)


def _call_map_back(trace: Trace, linear_map: Opaque, like: Any, rule: Rule, *tangents: Any) -> Any:
    description = f"the linear map of `{name_of(rule.function)}`"
    return callbacks.call_back(trace, linear_map, tangents, description=description, pure=True, like=like)
