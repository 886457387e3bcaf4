"""The helpers that change a derivative, as plain Python. Compiled code gives them their meaning."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

T = TypeVar("T")
Steps = TypeVar("Steps", bound=Iterable[int])


def without_derivative(x: T) -> T:
    """`x`, as a constant."""
    return x


def with_derivative(x: T, hook: Callable[[Any], Any]) -> T:
    """`x`. The reverse pass replaces its tangent `t` with `hook(t)`."""
    return x


def checkpointed(steps: Steps) -> Steps:
    """`steps`, a range. A loop over it is reversed in memory that grows as the square root of its length."""
    return steps


for _function in (without_derivative, with_derivative, checkpointed):
    _function.__module__ = "tangential"
