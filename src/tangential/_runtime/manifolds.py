"""Checks the derivative of a manifold's `move` at zero, where exponential maps are often singular."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from tangential._diagnostics import DifferentiationError
from tangential._frontend.calls import location_of
from tangential._protocols import flatten, moved, zero_tangent_vector
from tangential._protocols.graph import Graph, Kind

_checked: weakref.WeakSet[Any] = weakref.WeakSet()


def _moved(step: Any, point: Any) -> Any:
    return moved(point, along=step)


def validate(classes: set[type], arguments: Any, differential: Callable[[Any], Any]) -> None:
    """Once for each `move`, on the first instance that is among the arguments."""
    for leaf in _manifolds_in(arguments):
        cls: Any = type(leaf)
        if cls in classes and cls.move not in _checked:
            _checked.add(cls.move)
            try:
                _compare(leaf, differential)
            except BaseException:
                _checked.discard(cls.move)
                raise


def _manifolds_in(arguments: Any) -> list[Any]:
    found = []
    for argument in arguments:
        try:
            found += [leaf.value for leaf in Graph(argument).leaves if leaf.kind is Kind.MANIFOLD]
        except ValueError:  # a cyclic argument, which is not one that is differentiated
            continue
    return found


def _compare(point: Any, differential: Callable[[Any], Any]) -> None:
    zero = zero_tangent_vector(point)
    vector, unflatten = flatten(zero)
    size = float(np.finfo(flatten(point)[0].dtype).eps) ** (1 / 3)
    linear = differential(_moved)(zero, point)
    for direction in np.random.default_rng(0).standard_normal((2, len(vector))):
        direction /= np.linalg.norm(direction) or 1.0
        ahead, behind = (flatten(moved(point, along=unflatten(sign * size * direction)))[0] for sign in (1, -1))
        expected, found = (ahead - behind) / (2 * size), flatten(linear(unflatten(direction)))[0]
        scale = np.linalg.norm(expected) + size * np.linalg.norm(ahead)
        if found.shape == expected.shape and not np.linalg.norm(found - expected) <= 20 * size * scale:
            raise DifferentiationError(
                "singular-move",
                f"the derivative of `{type(point).__name__}.move` at the zero tangent disagrees with its differences",
                location_of(type(point).move),
                "make it smooth there: use a series for small steps, and take no square root of a length that is zero",
            )
