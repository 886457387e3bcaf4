"""`check_gradient`: a gradient beside central differences of the function, as Python runs it."""

from __future__ import annotations

import copy
import functools
import inspect
import math
import random
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from tangential._declarations import ALL, resolve_wrt
from tangential._declarations.selection import Wrt
from tangential._operators.operators import Operator, request
from tangential._protocols import KeyPath, has_tangent, key_paths, moved, sum_tied, zero_tangent_vector
from tangential._protocols.paths import Step

_MOST_ELEMENTS = 64  # of one array, which is otherwise probed along random directions and at its largest slopes
_PROBES = 8


class _Comparison(NamedTuple):
    excess: float  # the error, in units of what is allowed
    where: str
    derivative: float
    estimate: float


def check_gradient(f: Callable[..., Any], /, *args: Any, wrt: Wrt = None) -> None:
    """Raises AssertionError, naming the worst key path, unless the gradient agrees with finite differences.

    `f` runs many times, on copies of the arguments.
    """
    __tracebackhide__ = True
    function, arguments, bound = (f.__func__, (f.__self__, *args), 1) if inspect.ismethod(f) else (f, args, 0)
    names = _names(function, len(arguments))
    comparisons = []
    for position in _positions(function, arguments, wrt, bound):
        if position >= len(arguments):
            raise TypeError(f"check_gradient needs a value for argument {position}, which `wrt` selects")
        comparisons += _compare(function, arguments, position, names[position])
    worst = max(comparisons, key=lambda comparison: comparison.excess, default=None)
    if worst is not None and worst.excess > 1:
        count = sum(comparison.excess > 1 for comparison in comparisons)
        raise AssertionError(
            f"the gradient is wrong at {worst.where}: it is {worst.derivative:.9g}, and finite differences give "
            f"{worst.estimate:.9g} ({count} of {len(comparisons)} comparisons fail)"
        )


def _signature(function: Any) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):
        return inspect.Signature([inspect.Parameter("arguments", inspect.Parameter.VAR_POSITIONAL)])


def _names(function: Any, count: int) -> list[str]:
    parameters = _signature(function).parameters.values()
    names = [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    return names + [f"argument {position}" for position in range(len(names), count)]


def _positions(function: Any, arguments: tuple[Any, ...], wrt: Wrt, bound: int) -> tuple[int, ...]:
    if wrt is ALL:
        return tuple(position for position in range(bound, len(arguments)) if has_tangent(arguments[position]))
    return resolve_wrt(function, _signature(function), wrt, bound, None).positions or ()


def _compare(function: Any, arguments: tuple[Any, ...], position: int, name: str) -> Iterator[_Comparison]:
    point = float(arguments[position]) if type(arguments[position]) is int else arguments[position]
    states = np.random.get_state(), random.getstate()

    def call(callee: Any, value: Any) -> Any:
        np.random.set_state(states[0])
        random.setstate(states[1])
        return callee(*_copied(arguments[:position]), *_copied((value,)), *_copied(arguments[position + 1 :]))

    def along(tangent: Any, step: float) -> float:
        try:
            with np.errstate(all="ignore"):
                return float(call(function, moved(point, along=tangent * step)))
        except (ArithmeticError, ValueError):  # the step has left the function's domain
            return math.nan

    value, gradient = call(Operator(request("value_with_gradient", position), function), point)
    # Tied weights move together, so what is measured is the sum of their paths' tangents.
    total = sum_tied(point, gradient)
    for path in key_paths(total):
        slopes = np.asarray(path.get(total))
        precision = float(max(np.finfo(slopes.dtype).eps, np.finfo(np.result_type(value, 0.0)).eps))
        where = name + "." * bool(path.steps and path.steps[0].is_attribute) + str(path)
        for label, direction, size in _directions(slopes, _magnitudes(path, point, slopes)):
            holder = [zero_tangent_vector(total)]
            leaf = direction if isinstance(path.get(total), np.ndarray) else type(path.get(total))(direction)
            KeyPath((Step(False, 0), *path.steps)).set(holder, leaf)
            slope = float(np.sum(slopes[direction != 0] * direction[direction != 0].conj()).real)
            excess, estimate = _difference(functools.partial(along, holder[0]), slope, size, precision)
            yield _Comparison(excess, where + label, slope, estimate)


def _difference(along: Callable[[float], float], slope: float, size: float, precision: float) -> tuple[float, float]:
    """The error in units of what is allowed, and the estimate, from the step at which that is most certain."""
    tolerance, best = precision**0.38, (math.inf, math.nan)
    for scale in dict.fromkeys([size, 1.0]):
        for factor in (1.0, 30.0, 1 / 30, 1e-3, 1e3):
            step = scale * factor * precision ** (1 / 3)
            values = [along(multiple * step) for multiple in (2, 1, -1, -2)]
            wide, narrow = (values[0] - values[3]) / (4 * step), (values[1] - values[2]) / (2 * step)
            estimate = narrow + (narrow - wide) / 3
            if abs(estimate - slope) < tolerance * abs(slope):
                return 0.0, estimate
            uncertainty = abs(narrow - wide) + 4 * precision * max(map(abs, values)) / step
            # A step so short that it changes nothing says nothing, if a longer one has.
            if uncertainty < best[0] and (len(set(values)) > 1 or math.isnan(best[1])):
                best = uncertainty, estimate
        if slope == best[1] == 0 and scale >= 1:
            break
    allowed = 4 * best[0] + tolerance * abs(best[1]) + sys.float_info.min
    excess = abs(slope - best[1]) / allowed
    return (math.inf if math.isnan(excess) else excess), best[1]


def _copied(arguments: tuple[Any, ...]) -> Iterator[Any]:
    for argument in arguments:
        try:
            yield copy.deepcopy(argument)
        except (TypeError, ValueError):  # a lock, a file or a C pointer
            yield argument


def _magnitudes(path: KeyPath, point: Any, leaf: np.ndarray) -> np.ndarray:
    """The scale of each element's steps. A manifold's tangent has no field of the value to go by."""
    try:
        found = np.broadcast_to(np.abs(path.get(point)), leaf.shape)
    except (AttributeError, LookupError, TypeError, ValueError):
        return np.ones(leaf.shape)
    return np.where(np.isfinite(found) & (found > 0), found, 1.0)


def _directions(slopes: np.ndarray, magnitudes: np.ndarray) -> Iterator[tuple[str, np.ndarray, float]]:
    units = {"": 1.0} if slopes.dtype.kind == "f" else {".real": 1.0, ".imag": 1j}
    generator = np.random.default_rng(0)
    chosen: Any = range(slopes.size)
    if slopes.size > _MOST_ELEMENTS:
        largest = np.argsort(np.abs(slopes), axis=None)[-_PROBES:]
        chosen = {0, slopes.size - 1, *largest, *generator.choice(slopes.size, 2 * _PROBES)}
    for part, unit in units.items():
        for flat in chosen:
            index, direction = np.unravel_index(flat, slopes.shape), np.zeros_like(slopes)
            direction[index] = unit
            yield f"[{', '.join(map(str, index))}]" * bool(index) + part, direction, float(magnitudes[index])
        for _ in range(_PROBES if slopes.size > _MOST_ELEMENTS else 0):
            direction = (unit * generator.choice([-1.0, 1.0], slopes.shape)).astype(slopes.dtype)
            yield f"{part}, along a random direction", direction, float(np.median(magnitudes))
