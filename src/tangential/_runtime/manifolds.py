"""Checks the derivative of a manifold's `move` at zero, where exponential maps are often singular.

Every call is at that point, so finding a limit there would make them all slow.
"""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tangential._diagnostics import DifferentiationError
from tangential._frontend.syntax.binding import location_of
from tangential._protocols import flatten, moved, zero_tangent_vector
from tangential._protocols.graph import Graph, Kind

_checked: weakref.WeakSet[Any] = weakref.WeakSet()


def _moved(step: Any, point: Any) -> Any:
    return moved(point, along=step)


def validate(samples: dict[type, Any], arguments: Any, differential: Callable[..., Any]) -> None:
    """Once for each `move`: on the first instance among the arguments, or else on one like that which was traced."""
    cls: Any
    for cls, sample in samples.items():
        if cls.move in _checked:
            continue
        point = next((leaf for leaf in _manifolds_in(arguments) if type(leaf) is cls), None)
        if point is None and not _can_move(point := sample):
            continue
        _checked.add(cls.move)
        try:
            _compare(point, differential)
        except BaseException:
            _checked.discard(cls.move)
            raise


def _manifolds_in(arguments: Any) -> Iterator[Any]:
    for argument in arguments:
        with contextlib.suppress(ValueError):  # a cyclic argument, which is not one that is differentiated
            yield from [leaf.value for leaf in Graph(argument).leaves if leaf.kind is Kind.MANIFOLD]


def _can_move(sample: Any) -> bool:
    """A sample may be made up, and so lie where `move` is not defined."""
    try:
        with np.errstate(all="raise", under="ignore"):
            return bool(np.isfinite(flatten(moved(sample, along=zero_tangent_vector(sample) + 1e-5))[0]).all())
    except Exception:
        return False


def _compare(point: Any, differential: Callable[..., Any]) -> None:
    zero = zero_tangent_vector(point)
    vector, unflatten = flatten(zero)
    size = float(np.finfo(flatten(point)[0].dtype).eps) ** (1 / 3)
    linear = differential(_moved, (zero, point), {})
    for direction in np.random.default_rng(0).standard_normal((2, len(vector))):
        direction /= np.linalg.norm(direction) or 1.0
        ahead, behind = (flatten(moved(point, along=unflatten(sign * size * direction)))[0] for sign in (1, -1))
        expected, found = (ahead - behind) / (2 * size), flatten(linear(unflatten(direction)))[0]
        scale = np.linalg.norm(expected) + size * np.linalg.norm(ahead)
        if found.shape == expected.shape and not np.linalg.norm(found - expected) <= 20 * size * scale:
            message = (
                f"the derivative of `{type(point).__name__}.move` at the zero tangent disagrees with its differences"
            )
            fix = "make it smooth there: use a series for small steps, and take no square root of a length that is zero"
            raise DifferentiationError("singular-move", message, location_of(type(point).move), fix)
