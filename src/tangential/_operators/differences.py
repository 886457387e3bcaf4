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
    comparisons: list[_Comparison] = []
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

    def probe(path: KeyPath, direction: np.ndarray) -> _Comparison:
        leaf, chosen = path.get(total), direction != 0
        holder = [zero_tangent_vector(total)]
        like_leaf = direction if isinstance(leaf, np.ndarray) else type(leaf)(direction)
        KeyPath((Step(False, 0), *path.steps)).set(holder, like_leaf)
        slope = float(np.sum(np.asarray(leaf)[chosen] * direction[chosen].conj()).real)
        size = float(np.median(_magnitudes(path, point, direction)[chosen]))
        precision = float(max(np.finfo(direction.dtype).eps, np.finfo(np.result_type(value, 0.0)).eps))
        excess, estimate = _difference(functools.partial(along, holder[0]), slope, size, precision)
        where = name + "." * bool(path.steps and path.steps[0].is_attribute) + str(path) + _label(direction)
        return _Comparison(excess, where, slope, estimate)

    for path in key_paths(total):
        for direction in _directions(np.asarray(path.get(total))):
            yield _narrowed(functools.partial(probe, path), direction)


def _label(direction: np.ndarray) -> str:
    part = "" if direction.dtype.kind == "f" else ".imag" if direction.imag.any() else ".real"
    indices = np.argwhere(direction)
    if len(indices) > 1:
        return f"{part}, along a direction in {len(indices)} of its elements"
    return f"[{', '.join(map(str, indices[0]))}]" * bool(direction.ndim) + part


def _narrowed(probe: Callable[[np.ndarray], _Comparison], direction: np.ndarray) -> _Comparison:
    """A direction that fails is halved for as long as one half still does."""
    found = probe(direction)
    while found.excess > 1 and len(support := np.flatnonzero(direction)) > 1:
        half = direction.copy()
        half.flat[support[: len(support) // 2]] = 0
        probed = ((probe(each), each) for each in (half, direction - half))
        worse, direction = max(probed, key=lambda pair: pair[0].excess)
        if worse.excess <= 1:
            break
        found = worse
    return found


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


def _directions(slopes: np.ndarray) -> Iterator[np.ndarray]:
    generator, is_large = np.random.default_rng(0), slopes.size > _MOST_ELEMENTS
    chosen: Any = range(slopes.size)
    if is_large:
        largest = np.argsort(np.abs(slopes), axis=None)[-_PROBES:]
        chosen = {0, slopes.size - 1, *largest, *generator.choice(slopes.size, 2 * _PROBES)}
    for unit in (1.0,) if slopes.dtype.kind == "f" else (1.0, 1j):
        for position in chosen:
            direction = np.zeros(slopes.shape, slopes.dtype)
            direction.flat[position] = unit
            yield direction
        for _ in range(_PROBES if is_large else 0):
            yield (unit * generator.choice([-1.0, 1.0], slopes.shape)).astype(slopes.dtype)
