"""Naming a place inside a nested value."""

from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .hints import describe
from .structs import assign, is_mutable, replaced

# The way down to a place, as (the way to its parent, is it an attribute, key): a walk extends it in constant time.
Trail: TypeAlias = "tuple[Trail, bool, Any] | None"


class Step(NamedTuple):
    is_attribute: bool
    key: Any

    def take(self, x: Any) -> Any:
        return getattr(x, self.key) if self.is_attribute else x[self.key]


@dataclass(frozen=True, repr=False)
class KeyPath:
    """The place of one leaf. The same path reads a value and its tangent."""

    steps: tuple[Step, ...] = ()

    def get(self, x: Any) -> Any:
        for step in self.steps:
            x = step.take(x)
        return x

    def set(self, x: Any, value: Any) -> None:
        """Put `value` at this place in `x`, rebuilding any frozen objects and tuples just above it."""
        if not self.steps and isinstance(x, np.ndarray):
            x[...] = value
            return
        holders = [x]
        for step in self.steps:
            holders.append(step.take(holders[-1]))
        for holder, step in reversed(list(zip(holders, self.steps, strict=False))):
            if is_mutable(holder):
                assign(holder, {step.key: value})
                return
            value = replaced(holder, {step.key: value})
        raise TypeError(f"cannot set `{self}` in place: {describe(type(x))} is immutable")

    def __str__(self) -> str:
        return "".join(f".{key}" if attribute else f"[{key!r}]" for attribute, key in self.steps).removeprefix(".")

    def __repr__(self) -> str:
        return f"KeyPath({self})"


def key_path(trail: Trail) -> KeyPath:
    steps = []
    while trail is not None:
        trail, is_attribute, key = trail
        steps.append(Step(is_attribute, key))
    return KeyPath(tuple(reversed(steps)))


def place(trail: Trail) -> str:
    return "the top level" if trail is None else f"`{key_path(trail)}`"


class StructureError(ValueError, TypeError):
    """A value has the wrong shape, length or type for its place. One mistake is often both, as a float for a list."""

    @classmethod
    def at(cls, trail: Trail, problem: str) -> "StructureError":
        return cls(f"at {place(trail)}: {problem}")


def summarize(x: Any) -> str:
    """What `x` is, for an error message."""
    if isinstance(x, np.ndarray):
        return f"an array of {x.dtype} with shape {x.shape}"
    if isinstance(x, dict):
        return f"a dict with keys {list(x)}"
    if type(x) in (list, tuple) or (isinstance(x, list | tuple) and not hasattr(x, "_fields")):
        return f"a {'list' if isinstance(x, list) else 'tuple'} of length {len(x)}"
    return "None" if x is None else f"a value of type {describe(type(x))}"
