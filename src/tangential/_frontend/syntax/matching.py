"""The `match` statement."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tangential._frontend.data_model import containers, identities, iteration, objects, operators
from tangential._frontend.machine import flow
from tangential._frontend.state.trace import Trace
from tangential._frontend.syntax import calls, expressions, frames, statements
from tangential._frontend.values.queries import is_known, type_of
from tangential._ir.nodes import FALSE, INT, TRUE, Value, constant
from tangential._library.python import mappings

_MATCH_THEMSELVES = (bool, bytes, dict, float, frozenset, int, list, set, str, tuple)


def match_statement(trace: Trace, node: ast.Match) -> None:
    done = trace.store.new_target()

    def try_cases(subject: Any) -> None:
        mark = len(trace.store.pending)
        for case in node.cases:
            following = trace.store.new_target()

            def attempt(case: ast.match_case = case, following: int = following) -> None:
                frames.locate(trace, case.pattern)
                _match(trace, case.pattern, subject, following)
                if case.guard is not None:
                    _require(trace, expressions.test(trace, case.guard), following)
                statements.block(trace, case.body, node)
                flow.escape(trace, done)

            flow.catch(trace, following, attempt)
            flow.flatten(trace, mark)
        statements.block(trace, [], node)

    subject = expressions.evaluate(trace, node.subject)
    flow.catch(trace, done, lambda: flow.split(trace, subject, try_cases))


def _require(trace: Trace, condition: Value, otherwise: int) -> None:
    flow.branch(trace, condition, lambda: None, lambda: flow.escape(trace, otherwise))


def _match(trace: Trace, pattern: Any, subject: Any, otherwise: int) -> None:
    """Bind the pattern's names, or leave for the target `otherwise`."""

    def require(holds: Any) -> None:
        _require(trace, holds if isinstance(holds, Value) else TRUE if holds else FALSE, otherwise)

    def match_all(patterns: Iterable[Any], values: Iterable[Any]) -> None:
        for inner, value in zip(patterns, values, strict=True):
            flow.split(trace, value, lambda one, inner=inner: _match(trace, inner, one, otherwise))  # type: ignore[misc]

    if isinstance(pattern, ast.MatchValue):
        wanted = expressions.evaluate(trace, pattern.value)
        require(operators.truth(trace, operators.binary(trace, "eq", subject, wanted)))
    elif isinstance(pattern, ast.MatchSingleton):
        require(identities.is_identical(trace, subject, pattern.value))
    elif isinstance(pattern, ast.MatchAs | ast.MatchStar):
        if (inner := getattr(pattern, "pattern", None)) is not None:
            _match(trace, inner, subject, otherwise)
        if pattern.name:
            frames.store(trace, pattern.name, subject)
    elif isinstance(pattern, ast.MatchOr):
        _match_any(trace, pattern.patterns, subject, otherwise)
    elif isinstance(pattern, ast.MatchSequence):
        require(_is_instance(trace, subject, Sequence))
        require(trace.builder.invert(_is_instance(trace, subject, (str, bytes, bytearray))))
        star = next((place for place, each in enumerate(pattern.patterns) if isinstance(each, ast.MatchStar)), None)
        needed = constant(len(pattern.patterns) - (star is not None), INT)
        relation = "equal" if star is None else "less_equal"
        require(trace.builder.scalar(relation, needed, containers.length(trace, subject)))
        match_all(pattern.patterns, iteration.destructure(trace, subject, len(pattern.patterns), star))
    elif isinstance(pattern, ast.MatchMapping):
        require(_is_instance(trace, subject, Mapping))
        keys = [expressions.evaluate(trace, key) for key in pattern.keys]
        for key in keys:
            require(operators.truth(trace, operators.contains(trace, subject, key)))
        match_all(pattern.patterns, [containers.get_item(trace, subject, key) for key in keys])
        if pattern.rest:
            frames.store(trace, pattern.rest, calls.call(trace, mappings.without_keys, (subject, tuple(keys))))
    else:
        cls = expressions.evaluate(trace, pattern.cls)
        if not is_known(cls) or type_of(subject) is None:
            trace.refuse("the class in this pattern, or that of its subject, is not known", "convert the subject first")
        require(calls.call(trace, isinstance, (subject, cls)))
        if cls in _MATCH_THEMSELVES:
            return match_all(pattern.patterns, [subject] * len(pattern.patterns))
        names = (*getattr(cls, "__match_args__", ())[: len(pattern.patterns)], *pattern.kwd_attrs)
        match_all((*pattern.patterns, *pattern.kwd_patterns), [objects.get_attribute(trace, subject, n) for n in names])


def _is_instance(trace: Trace, subject: Any, classes: Any) -> Value:
    return operators.truth(trace, calls.call(trace, isinstance, (subject, classes)))


def _match_any(trace: Trace, patterns: list[Any], subject: Any, otherwise: int) -> None:
    if len(patterns) == 1:
        return _match(trace, patterns[0], subject, otherwise)
    matched, failed = trace.store.new_target(), trace.store.new_target()

    def first() -> None:
        _match(trace, patterns[0], subject, failed)
        flow.escape(trace, matched)

    def either() -> None:
        flow.catch(trace, failed, first)
        _match_any(trace, patterns[1:], subject, otherwise)
        flow.escape(trace, matched)

    flow.catch(trace, matched, either)
