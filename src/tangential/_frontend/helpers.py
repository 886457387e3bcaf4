"""`without_derivative`, `with_derivative` and `checkpointed`: in plain Python, and in compiled code."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from tangential._diagnostics import DifferentiationError, TangentShapeError
from tangential._frontend import callbacks, calls, iteration, ports, python_rules, ruled_calls, scalars, tangent_maps
from tangential._frontend.natives import native
from tangential._frontend.structures import Walk
from tangential._frontend.tracing import Trace
from tangential._frontend.values import (
    DETACHED,
    Array,
    Object,
    Range,
    is_instance,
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
    if not trace.levels or trace.levels[-1].mode == "steering" or not ruled_calls.may_vary(x):
        return x
    level, location = trace.levels[-1], trace.location

    def complain(detail: str) -> DifferentiationError:
        message = f"the hook of `with_derivative` does not return a tangent like the one that it is given: {detail}"
        return TangentShapeError("hook-result", message, location, "return the tangent, changed or not")

    def run_hook(given: Any) -> Any:
        if is_compiled:
            return calls.call(trace, hook, (given,))
        arguments = (complain, hook, given)
        return callbacks.call_back(
            trace, python_rules.run_hook, arguments, description="a hook", pure=False, repeats=True, like=given
        )

    with (
        tangent_maps.at_levels(trace, trace.levels[:-1], None, "hook"),
        python_rules.compiled_if_possible(trace, "hook") as is_compiled,
    ):
        tangent = tangent_maps.by_adjoint(trace, level, [x], x, run_hook, complain)
    result = ports.attach(trace, level, x, tangent)
    ruled_calls.seal(trace, x, result, "with_derivative")
    return result


@native(checkpointed)
def _checkpointed(trace: Trace, steps: Any) -> Any:
    if not isinstance(steps, range | Range):
        trace.refuse("`checkpointed` takes a range", "write `for t in tg.checkpointed(range(n))`, and index with `t`")
    return iteration.Checkpointed(None, steps)
