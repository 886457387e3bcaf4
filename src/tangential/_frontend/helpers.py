"""`without_derivative`, `with_derivative` and `checkpointed`: in plain Python, and in compiled code."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from tangential._frontend import calls, heap, iteration, ports, rules, scalars
from tangential._frontend.natives import native
from tangential._frontend.structures import Walk
from tangential._frontend.tracing import Trace
from tangential._frontend.values import (
    DETACHED,
    SEALED,
    Array,
    Object,
    Range,
    Reference,
    is_instance,
    leaves_of,
    settled,
)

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


class _Copy(Walk):
    """Python would give the object itself, so neither it nor its copy may change afterwards."""

    name = ""

    def built(self, value: Any, result: Any) -> Any:
        for each in filter(is_instance, (value, result)):
            self.trace.watched[each if isinstance(each, Object) else each.layout.root()] = self.name
        return result


@native(without_derivative)
def _without_derivative(trace: Trace, x: Any) -> Any:
    def leaf(value: Any) -> Any:
        if isinstance(value, Array):
            return Array(value.pointer, value.offset, value.shape, value.steps, value.dtype, value.flags | DETACHED)
        return settled(scalars.map_parts(scalars.lift(trace, value), lambda part: trace.builder.scalar("detach", part)))

    if not trace.depth:
        return x
    trace.detaches = True
    walk = _Copy(trace, "constant", leaf, makes_tangent=False)
    walk.name = "without_derivative"
    return walk.visit(x)


@native(with_derivative)
def _with_derivative(trace: Trace, x: Any, hook: Any) -> Any:
    if not trace.levels:
        return x
    level = trace.levels[-1]
    with rules.at_levels(trace, trace.levels[:-1], None, "hook"):
        tangent = rules.by_adjoint(trace, level, [x], x, lambda given: calls.call(trace, hook, (given,)), linear=False)
    result = ports.attach(trace, level, x, tangent)
    seen: set[Object] = set()
    for leaf in leaves_of((x, result), seen):
        if isinstance(leaf, Array | Reference):
            keys = [leaf.pointer] if isinstance(leaf, Array) else heap.layouts_in(leaf)
            trace.watched.update(dict.fromkeys(keys, "with_derivative"))
    trace.watched.update(dict.fromkeys(seen, "with_derivative"))
    for leaf in leaves_of(result):
        if isinstance(leaf, Array) and leaf.dtype.kind in "fc":
            leaf.flags |= SEALED
    return result


@native(checkpointed)
def _checkpointed(trace: Trace, steps: Any) -> Any:
    if not isinstance(steps, range | Range):
        trace.refuse("`checkpointed` takes a range", "write `for t in tg.checkpointed(range(n))`, and index with `t`")
    return iteration.Checkpointed(None, steps)
