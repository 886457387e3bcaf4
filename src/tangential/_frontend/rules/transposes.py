"""Calls of linear functions that have a transpose. Such a function is its own differential."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from tangential._declarations import Rule
from tangential._frontend.boundary import callbacks
from tangential._frontend.calculus import ports
from tangential._frontend.foreign import result_types
from tangential._frontend.rules import ruled_calls
from tangential._frontend.rules.ruled_calls import Call
from tangential._frontend.rules.tangent_maps import (
    at_levels,
    by_adjoint,
    each,
    is_tangent_at,
    linear,
    separated,
    without_foreign_values,
)
from tangential._frontend.running import python_rules
from tangential._frontend.running.handlers import name_of
from tangential._frontend.state.position import Level
from tangential._frontend.state.trace import Trace
from tangential._frontend.syntax import calls
from tangential._frontend.tangents import protocol_functions
from tangential._frontend.tangents.structures import FLOAT, is_leaf
from tangential._frontend.values.stand_ins import NOTHING

Map = Callable[[list[Any]], list[Any]]


def apply(trace: Trace, call: Call, rules: list[Rule]) -> Any:
    levels = [*trace.here.levels, *([trace.here.linear] if trace.here.linear else [])]
    covered = {position for rule in rules for position in call.positions(rule)}
    ruled_calls.forbid_others(trace, call, covered, trace.here.levels, rules[0])
    values = [
        protocol_functions.as_float(trace, value) if position in covered and is_leaf(value, FLOAT) else value
        for position, value in enumerate(call.values)
    ]
    with ruled_calls.compiled_if_possible(trace, "transpose", rules[0].builtin) as is_compiled:
        if covered.issubset(call.positions(rules[0])):
            function = _Linear(trace, call, rules[0], values, is_compiled)
            return function.apply(levels, function.forward, function.backward, function.points)[0]
        return _multilinear(trace, call, rules, values, levels, is_compiled)


def _multilinear(trace: Trace, call: Call, rules: list[Rule], values: Any, levels: Any, is_compiled: bool) -> Any:
    """A product has a transpose for each side. Its tangent has a term for each, in which the others are constant."""
    *outer, level = levels
    fixed = each(trace, "detach", lambda value: ports.detach(trace, level, value), values)

    def again(given: list[Any]) -> Any:
        if trace.here.levels:
            return calls.call(trace, rules[0].target, *call.split(given))
        function = _Linear(trace, call, rules[0], given, is_compiled)
        return function.forward(function.points)[0]

    with at_levels(trace, outer, None, "value"):
        value = again(fixed)
    terms, covered = [], set[int]()
    for rule in rules:
        function = _Linear(trace, call, rule, fixed, is_compiled)
        points = [fixed[at] if at in covered else values[at] for at in function.positions]
        covered.update(function.positions)
        with at_levels(trace, outer, None, rule):
            if level.mode == "forward":
                tangents = each(trace, "tangent", lambda point: ports.tangents_of(trace, level, point), points)
                terms.append(again(function.placed(tangents)))
            else:
                terms.append(function.pulled(level, points, [value], function.backward)[0])
    return ports.attach(trace, level, value, ports.total(trace, terms))


class _Linear:
    """The function and its transpose, each as a map of lists, with the other arguments fixed."""

    def __init__(self, trace: Trace, call: Call, rule: Rule, values: list[Any], is_compiled: bool) -> None:
        self.trace, self.call, self.rule, self.values, self.is_compiled = trace, call, rule, values, is_compiled
        self.positions = call.positions(rule)
        self.points = [values[position] for position in self.positions]
        self.complain = functools.partial(python_rules.wrong_tangent, rule)
        self.like: Any = NOTHING

    def placed(self, points: list[Any]) -> list[Any]:
        given = dict(zip(self.positions, points, strict=True))
        return [given.get(position, value) for position, value in enumerate(self.values)]

    def _compiled(self, body: Callable[[], Any]) -> Any:
        return body() if self.rule.builtin else without_foreign_values(self.trace, body)

    def _call_back(self, function: Any, whole: Any, arguments: Any, keywords: Any, like: Any) -> Any:
        given = (function, self.rule.target, whole, self.trace.location, *arguments)
        description = f"`{name_of(function)}`"
        return callbacks.call_back(
            self.trace, python_rules.run_unwritten, given, keywords, description=description, pure=True, like=like
        )

    def forward(self, points: list[Any]) -> list[Any]:
        trace, function, values = self.trace, self.rule.target, self.placed(points)
        arguments, keywords = self.call.split(values)
        if self.is_compiled:
            with ruled_calls.unwritten(trace, function, values, values):
                return [self._compiled(lambda: calls.call_without_rules(trace, function, arguments, keywords))]
        if self.like is NOTHING:
            self.like = result_types.ruled_result(trace, function, arguments, keywords)
        self.like = self._call_back(function, tuple(self.positions), arguments, keywords, self.like)
        return [self.like]

    def backward(self, tangents: list[Any]) -> list[Any]:
        trace, function = self.trace, self.rule.function
        others = tuple(value for position, value in enumerate(self.values) if position not in self.positions)
        if self.is_compiled:
            function = function if self.rule.builtin else trace.inputs.constant(function)
            result = self._compiled(lambda: calls.call(trace, function, (*others, *tangents)))
        else:
            zeros = each(trace, "like", lambda point: protocol_functions.zero_tangent(trace, point), self.points)
            like = zeros[0] if len(zeros) == 1 else tuple(zeros)
            operands, name = (self.rule, like, *others, *tangents), f"`{name_of(function)}`"
            result = callbacks.call_back(
                trace, python_rules.run_transpose, operands, description=name, pure=True, like=like
            )
        return list(separated(trace, result, len(self.points), self.complain))

    def pulled(self, level: Level, points: list[Any], values: list[Any], backward: Map) -> tuple[Any, ...]:
        def pull_back(given: Any) -> Any:
            found = backward([given] if len(values) == 1 else list(tuple.__iter__(given)))
            return tuple(found) if len(found) > 1 else found[0]

        value = values[0] if len(values) == 1 else tuple(values)
        tangent = by_adjoint(self.trace, level, points, value, pull_back, self.complain, self.rule)
        return (tangent,) if len(values) == 1 else tangent

    def apply(self, levels: list[Level], forward: Map, backward: Map, points: list[Any]) -> list[Any]:
        """Every order follows, since the function is the transpose of its transpose."""
        trace = self.trace
        if not levels:
            with at_levels(trace, [], None, forward.__name__):
                return forward(points)
        *outer, level = levels

        def differential() -> tuple[Any, ...]:
            tangents = each(trace, "tangent", lambda point: ports.tangents_of(trace, level, point), points)
            # Rules cannot be applied to a tangent, so the outer levels differentiate the code where they can.
            by_body = self.is_compiled and not self.rule.builtin
            return tuple(forward(tangents) if by_body else self.apply(outer, forward, backward, tangents))

        with at_levels(trace, outer, None, "value"):
            fixed = each(trace, "detach", lambda point: ports.detach(trace, level, point), points)
            values = self.apply(outer, forward, backward, fixed)
        with at_levels(trace, outer, None, "tangent"):
            if level.mode == "forward":
                tangent = linear(trace, self.rule, differential, is_tangent_at(level), transposable=True)
            else:
                tangent = self.pulled(level, points, values, lambda given: self.apply(outer, backward, forward, given))
            results = list(ports.attach(trace, level, tuple(values), tangent))
        if ruled_calls.shares_memory(tuple(values), tuple(fixed)):
            ruled_calls.seal(trace, tuple(points), tuple(results), name_of(self.rule.target))
        return results
