"""Rules, transposes and hooks that cannot be compiled, and so run in Python."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from tangential._declarations import Rule, ValueWithDifferential, ValueWithPullback
from tangential._diagnostics import DifferentiationError, Location, TangentShapeError
from tangential._frontend.running.handlers import name_of
from tangential._frontend.running.snapshots import Snapshot
from tangential._protocols import StructTangent, StructureError, moved, stored_fields, zero_tangent_vector_initializer

_LARGEST_COPY = 2**16  # bytes; a larger constant is passed read-only
PAIRS = (ValueWithDifferential, ValueWithPullback)


def rule_error(rule: Rule, code: str, problem: str, fix: str) -> DifferentiationError:
    message = f"{problem}\n  expected: {rule.expected}\n  found:    {rule.written}"
    return (TangentShapeError if code == "rule-shape" else DifferentiationError)(code, message, rule.location, fix)


def not_a_pair(rule: Rule, found: str) -> DifferentiationError:
    fix = "return tg.ValueWithDifferential(value, differential) or tg.ValueWithPullback(value, pullback)"
    return rule_error(rule, "rule-result", f"the rule for `{name_of(rule.target)}` returns a `{found}`", fix)


def wrong_tangent(rule: Rule, detail: str) -> DifferentiationError:
    problem = f"the rule for `{name_of(rule.target)}` gives a tangent that does not fit: {detail}"
    if "shape" in detail or "items" in detail or "length" in detail:
        return rule_error(rule, "rule-shape", problem, "give each tangent the shape of its value")
    fix = "a differential takes a tangent for each of `wrt`; a pullback returns one, or a tuple for several"
    return rule_error(rule, "rule-linear-map", problem, fix)


def ruled_write(function: Any, location: Location | None) -> DifferentiationError:
    message = f"`{name_of(function)}` has a rule, so it may not write to its arguments"
    return DifferentiationError("ruled-write", message, location, "have it work on a copy, and return a new value")


def _own(value: Any, is_whole: bool = True) -> Any:
    """Arrays arrive as read-only views of compiled code's memory."""
    if isinstance(value, np.ndarray):
        return value.copy() if is_whole or value.nbytes <= _LARGEST_COPY else value
    try:
        return copy.deepcopy(value) if is_whole else value
    except (TypeError, ValueError):  # it holds a lock, a file or a C pointer
        return value


def run_unwritten(function: Any, original: Any, whole: Any, location: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """Calls the function on copies of its arguments: deep ones, at the positions in `whole`."""
    given = [*arguments, *keywords.values()]
    copies = [_own(value, position in whole) for position, value in enumerate(given)]
    try:
        result = function(*copies[: len(arguments)], **dict(zip(keywords, copies[len(arguments) :], strict=True)))
    except ValueError as error:
        if "read-only" in str(error) and "source" not in str(error):
            raise ruled_write(original, location) from error
        raise
    for before, after in zip(given, copies, strict=True):
        if before is not after and _numbers(before) != _numbers(after):
            raise ruled_write(original, location)
    return result


def _numbers(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic | float | complex):
        return np.asarray(value).tobytes()
    if isinstance(value, dict | list | tuple):
        return [_numbers(item) for item in (value.values() if isinstance(value, dict) else value)]
    return _numbers(stored_fields(value)) if hasattr(value, "__dataclass_fields__") else None


def run_on_copies(function: Any, /, *tangents: Any) -> Any:
    return function(*map(_own, tangents))


def fitted(zero: Any, tangent: Any) -> Any:
    """The tangent, with exactly the structure of the zero. That of a base class leaves the other fields zero."""
    if type(zero) is tuple:
        if not isinstance(tangent, tuple | list) or len(tangent) != len(zero):
            raise StructureError(f"a `{type(tangent).__name__}` stands where a tuple of {len(zero)} tangents is needed")
        return tuple(map(fitted, zero, tangent))
    if is_base_tangent(type(tangent), type(zero)):
        tangent = type(zero)(**stored_fields(zero) | stored_fields(tangent))
    return moved(zero, along=np.asarray(tangent) if isinstance(zero, np.ndarray) and type(tangent) is list else tangent)


def is_base_tangent(found: Any, wanted: Any) -> bool:
    derived = all(isinstance(cls, type) and issubclass(cls, StructTangent) for cls in (found, wanted))
    return derived and found is not wanted and issubclass(wanted.__primal__, found.__primal__)


class KeptMap:
    """A rule's linear map, with all that it captures as it was when the rule returned."""

    def __init__(self, rule: Rule, linear_map: Callable[..., Any], results: list[Any]) -> None:
        self.rule, self.linear_map, self.snapshot = rule, linear_map, Snapshot(linear_map)
        self.zeros = [zero_tangent_vector_initializer(result) for result in results]

    def __call__(self, *tangents: Any) -> Any:
        zeros = tuple(zero() for zero in self.zeros)
        with self.snapshot.revisited():
            try:
                result = run_on_copies(self.linear_map, *tangents)
            except TypeError as error:
                if error.__traceback__.tb_next.tb_next is not None:  # type: ignore[union-attr]
                    raise
                raise wrong_tangent(self.rule, str(error)) from None
            try:
                return fitted(zeros if len(zeros) > 1 else zeros[0], result)
            except StructureError as error:
                raise wrong_tangent(self.rule, str(error)) from None


def run_rule(rule: Rule, kind: Any, wrt: Any, location: Any, /, *arguments: Any, **keywords: Any) -> Any:
    pair: Any = run_unwritten(rule.function, rule.target, wrt, location, *arguments, **keywords)
    if type(pair) != kind:  # noqa: E721
        raise not_a_pair(rule, type(pair).__name__)
    given = [*arguments, *keywords.values()]
    value = float(pair[0]) if type(pair[0]) is int else pair[0]
    return value, KeptMap(rule, pair[1], [given[at] for at in wrt] if kind is ValueWithPullback else [value])


def run_transpose(rule: Rule, zero: Any, /, *arguments: Any) -> Any:
    result = rule.function(*(_own(value, is_whole=False) for value in arguments[:-1]), _own(arguments[-1]))
    try:
        return fitted(zero, result)
    except StructureError as error:
        raise wrong_tangent(rule, str(error)) from None


def run_hook(complain: Callable[[str], DifferentiationError], hook: Any, tangent: Any) -> Any:
    zero = zero_tangent_vector_initializer(tangent)
    result = run_on_copies(hook, tangent)
    try:
        return fitted(zero(), result)
    except StructureError as error:
        raise complain(str(error)) from None
