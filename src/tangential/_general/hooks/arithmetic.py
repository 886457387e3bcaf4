"""Operators and comparisons. Floats take a short cut, and anything else goes by Python's own protocol."""

from __future__ import annotations

import collections
import gc
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tangential._general.leaves import elementwise
from tangential._general.leaves.elementwise import OPERATORS, watch
from tangential._general.leaves.marking import ARRAYS, FINE_GAIN, note_zeros
from tangential._general.leaves.numbers import NUMBERS, as_numbers, overrides
from tangential._general.running.calls import is_hooked, member_of, seen, special, unknown
from tangential._general.running.rewriting import BINARY, COMPARISONS, HOOKS, UNARY, hook
from tangential._general.running.table import leaf, method
from tangential._general.state.doubts import NARROW, exits_at
from tangential._general.state.run import Run, current
from tangential._source.origins import is_generated

_NUMERIC = frozenset({np.ndarray, float, int, bool, complex, *(np.dtype(code).type for code in "?bBhHiIlLqQefdgFDG")})
_SEQUENCES = list, tuple, str, bytes, collections.deque


def _power_slopes(x: float, y: float) -> tuple[float, float] | None:
    return (y * x ** (y - 1), x**y * math.log(x)) if 1e-30 < x < 1e30 and abs(y) < 9 else None


# These give None where a slope may be singular.
_SLOPES: dict[str, Callable[[float, float], tuple[float, float] | None]] = {
    "add": lambda x, y: (1.0, 1.0),
    "sub": lambda x, y: (1.0, -1.0),
    "mul": lambda x, y: (y, x),
    "truediv": lambda x, y: (1 / y, -x / y / y) if abs(y) > NARROW else None,
    "pow": _power_slopes,
}


def _is_real(value: Any) -> bool:
    return value.dtype.kind == "f" if type(value) is np.ndarray else type(value) in (float, np.float64)


def _binary(name: str, in_place: bool) -> Callable[[Any, Any], Any]:
    operation, ufunc, slopes = getattr(operator, f"__{'i' * in_place}{name}__"), OPERATORS[name], _SLOPES.get(name)
    is_simple = name in ("add", "sub", "mul", "matmul") and not in_place

    def binary(left: Any, right: Any) -> Any:
        if (run := current.run) is None:
            return operation(left, right)
        shadows = run.shadows
        if type(left) in shadows.reals and type(right) in shadows.reals:
            first, second = shadows.scalars.get(id(left), 0), shadows.scalars.get(id(right), 0)
            if not (first or second):
                return operation(left, right)
            if slopes and (found := slopes(float(left), float(right))):
                by_first, by_second = found
                return shadows.derive_scalar(operation(left, right), first, by_first, second, by_second)
            if name == "pow" and not second and right == 2:
                return shadows.derive_scalar(operation(left, right), first, 2.0 * float(left))
        if is_simple and _is_real(left) and _is_real(right) and not shadows.taints:
            return elementwise.combine(run, ufunc, operation, left, right)
        out = left if in_place and type(left) is np.ndarray else None
        if name == "pow" and type(right) is int and right == 2 and _is_real(left) and not shadows.taints:
            return elementwise.apply(run, np.square, (left,), lambda: operation(left, 2), out)
        if type(left) in _NUMERIC and type(right) in _NUMERIC:
            return elementwise.apply(run, ufunc, (left, right), lambda: operation(left, right), out)
        return by_protocol(name, operation, left, right, in_place)

    return binary


def by_protocol(name: str, operation: Any, left: Any, right: Any, in_place: bool = False) -> Any:
    own = [(left, f"__{prefix}{name}__", right) for prefix in ("i", "")[not in_place :]]
    mine, theirs, reflected = type(left), type(right), f"__r{name}__"
    is_subclass = issubclass(theirs, mine) and member_of(theirs, reflected) is not member_of(mine, reflected)
    # Joining and repeating come after every numeric method.
    is_joining = isinstance(left, _SEQUENCES) and name in ("add", "mul") and not isinstance(right, _SEQUENCES)
    place = 0 if is_joining and not is_hooked(left, f"__{name}__") else len(own) - is_subclass
    own[place:place] = [(right, reflected, left)] * (mine is not theirs)
    for receiver, method_name, other in own:
        if (found := special(receiver, method_name)) and (result := found(other)) is not NotImplemented:
            return result
    return operation(left, right)


def _unary(name: str) -> Callable[[Any], Any]:
    operation, ufunc = getattr(operator, name), OPERATORS[name]

    def unary(value: Any) -> Any:
        if (run := current.run) is None:
            return operation(value)
        if type(value) in run.shadows.reals:
            if not (node := run.shadows.scalars.get(id(value))) or (name == "pos" and type(value) is float):
                return operation(value)
            if name == "neg" or (name == "abs" and abs(value) > 0):
                return run.shadows.derive_scalar(operation(value), node, -1.0 if name == "neg" or value < 0 else 1.0)
        if type(value) in _NUMERIC:
            return elementwise.apply(run, ufunc, (value,), lambda: operation(value))
        return (special(value, f"__{name}__") or (lambda: operation(value)))()

    return unary


@hook
def is_same(left: Any, right: Any, site: int = 0) -> bool:
    """Each path to a differentiated value has a copy. A cache may know the original, but not a point nearby."""
    if left is right or (run := current.run) is None or (original := run.origins.get(id(left))) is None:
        return left is right
    if original is not run.origins.get(id(right)):
        return False
    if original is left or original is right:
        if run.is_moved:
            return False
        run.doubts.note_guard(site)
    return True


def _comparison(name: str) -> Callable[..., Any]:
    operation = getattr(operator, name)

    def compare(left: Any, right: Any, site: int = 0) -> Any:
        if (run := current.run) is None:
            return operation(left, right)
        if type(left) in run.shadows.reals and type(right) in run.shadows.reals:
            first, second = id(left) in run.shadows.scalars, id(right) in run.shadows.scalars
            outcome = operation(left, right)
            if not (first or second) or left is right or max(abs(left), abs(right)) > 1e308:
                return outcome
            value, other = (right, left) if second and (not first or abs(right) < abs(left)) else (left, right)
            if not value and run.tape.gain(run.shadows.scalars[id(value)]) >= FINE_GAIN:  # as in `-1 < x * 1e9 < 1`
                run.doubts.note_guard(site)
            return run.doubts.compare(site, float(value), float(other), outcome, exits_at(site))
        by_identity = name in ("eq", "ne") and type(left).__eq__ is object.__eq__
        if by_identity and left is not right and is_same(left, right, site):
            return name == "eq"
        return note_comparison(run, site, left, right, operation(seen(left), seen(right)), name)

    return compare


def note_comparison(run: Run, site: int, left: Any, right: Any, outcome: Any, name: str) -> Any:
    are_numbers = [isinstance(each, (np.ndarray, *NUMBERS)) for each in (left, right)]
    if any(are_numbers):
        if not all(are_numbers) and not isinstance(right if are_numbers[0] else left, list | tuple):
            return outcome
        is_array = isinstance(outcome, ARRAYS) or all(are_numbers)
        return watch(run, site, as_numbers(left), as_numbers(right), outcome, exits_at(site)) if is_array else outcome
    if outcome is (name != "ne") and name in ("eq", "ne") and left is not right and not is_hooked(left, f"__{name}__"):
        note_match(run, left, right)
    return outcome


def holds_active(run: Run, value: Any) -> bool:
    """Any other class compares by identity, or else with hooks."""
    if isinstance(value, tuple | list | set | frozenset | dict) or is_generated(type(value).__eq__):
        return any(holds_active(run, part) for part in gc.get_referents(value) if not isinstance(part, type))
    return run.shadows.is_active(value)


def note_match(run: Run, *values: Any) -> None:
    """These have been found equal to something. If they are differentiated, that may have been a cache's key."""
    if holds_active(run, values):
        run.doubts.note_guard("match")


def _register(name: str, function: Callable[..., Any], *targets: Any) -> None:
    setattr(HOOKS, name, function)
    leaf(getattr(operator, f"__{name}__"), *targets)(lambda _, __, *operands: function(*operands))


for _name in BINARY.values():
    _register(_name, _binary(_name, False))
    _register(f"i{_name}", _binary(_name, True))
for _name in UNARY.values():
    _register(_name, _unary(_name))
for _name in COMPARISONS.values():
    _register(_name, _comparison(_name))
_register("abs", _unary("abs"), abs)


@hook
class Link:
    """An operand in a chain of comparisons."""

    def __init__(self, value: Any, site: int) -> None:
        self.value, self.site = value, site

    def __contains__(self, other: Link) -> Any:
        return HOOKS.is_in(other.value, self.value)


def _linking(compare: Callable[..., Any]) -> Callable[[Link, Link], Any]:
    return lambda left, right: compare(left.value, right.value, right.site)


for _name in COMPARISONS.values():
    setattr(Link, f"__{_name}__", _linking(getattr(HOOKS, _name)))


@hook
def truth(value: Any) -> Any:
    """Python is about to test it."""
    if type(value) is not bool and value is not None and (run := current.run) is not None:
        if isinstance(value, np.ndarray) or id(value) in run.shadows.scalars:
            note_zeros(run, value)
        else:
            seen(value)
    return value


def _defers(receiver: Any, other: Any) -> bool:
    """Whether the receiver's method leaves the work to the other operand's class."""
    if isinstance(other, NUMBERS) or not isinstance(receiver, ARRAYS):
        return not isinstance(other, NUMBERS)
    priority = getattr(other, "__array_priority__", None) if not isinstance(other, np.ndarray) else None
    return overrides(other, "__array_ufunc__") or (priority is not None and priority > receiver.__array_priority__)


def _operator_method(run: Run, function: Any, receiver: Any, /, *others: Any) -> Any:
    name = function.__name__.strip("_")
    prefix, name = ("", name) if name in OPERATORS else (name[0], name[1:])
    if overrides(receiver, "__array_ufunc__") or any(_defers(receiver, other) for other in others[:1]):
        return function(receiver, *others)
    is_repeat = name == "mul" and not isinstance(receiver, np.ndarray) and isinstance(others[0], _SEQUENCES)
    if len(others) > 1 or is_repeat or (others and isinstance(others[0], str | bytes)):
        return unknown(run, function, receiver, *others) if len(others) > 1 else function(receiver, *others)
    operands, out = (*others, receiver) if prefix == "r" else (receiver, *others), receiver if prefix == "i" else None
    return elementwise.apply(run, OPERATORS[name], operands, lambda: function(receiver, *others), out)


def _comparison_method(run: Run, function: Any, receiver: Any, other: Any, /) -> Any:
    outcome = function(receiver, seen(other))
    return outcome if outcome is NotImplemented else note_comparison(run, 0, receiver, other, outcome, "")


_NUMBER_CLASSES = *ARRAYS, float, complex, int
method(_NUMBER_CLASSES, " ".join(f"__{prefix}{name}__" for name in OPERATORS for prefix in ("", "r", "i")))(
    _operator_method
)
method(_NUMBER_CLASSES, " ".join(f"__{name}__" for name in COMPARISONS.values()))(_comparison_method)
