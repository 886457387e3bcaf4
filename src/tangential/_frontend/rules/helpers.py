"""`without_derivative`, `with_derivative` and `checkpointed`, in compiled code."""

from __future__ import annotations

from typing import Any

from tangential._declarations.helpers import checkpointed, with_derivative, without_derivative
from tangential._diagnostics import DifferentiationError, TangentShapeError
from tangential._frontend.boundary import callbacks
from tangential._frontend.boundary.forbidding import may_vary
from tangential._frontend.calculus import ports
from tangential._frontend.data_model import iteration
from tangential._frontend.machine import scalars
from tangential._frontend.rules import ruled_calls, tangent_maps
from tangential._frontend.running import python_rules
from tangential._frontend.state.trace import Trace
from tangential._frontend.syntax import calls
from tangential._frontend.tangents.structures import Walk
from tangential._frontend.values.compounds import Range
from tangential._frontend.values.numbers import settled
from tangential._frontend.values.queries import is_instance
from tangential._frontend.values.stand_ins import DETACHED, Array, Object
from tangential._intrinsics.registry import native


class _Copy(Walk):
    """Copies a value for `without_derivative`. In Python the two are one object, so neither may change afterwards."""

    def built(self, value: Any, result: Any) -> Any:
        instances = filter(is_instance, (value, result))
        keys = [each if isinstance(each, Object) else each.layout.root() for each in instances]
        self.trace.buffers.watch(keys, "without_derivative")
        return result


@native(without_derivative)
def _without_derivative(trace: Trace, x: Any) -> Any:
    def leaf(value: Any) -> Any:
        if isinstance(value, Array):
            result = Array(value.pointer, value.offset, value.shape, value.steps, value.dtype, value.flags | DETACHED)
            result.identity = value.identity
            return result
        return settled(scalars.map_parts(scalars.lift(trace, value), lambda part: trace.builder.scalar("detach", part)))

    if not trace.here.depth:
        return x
    trace.observed.detaches = True
    trace.observed.departures += 1
    return _Copy(trace, "constant", leaf, makes_tangent=False).visit(x)


@native(with_derivative)
def _with_derivative(trace: Trace, x: Any, hook: Any) -> Any:
    if not trace.here.levels or trace.here.levels[-1].mode == "steering" or not may_vary(x):
        return x
    level, location = trace.here.levels[-1], trace.location

    def complain(detail: str) -> DifferentiationError:
        message = f"the hook of `with_derivative` does not return a tangent like the one that it is given: {detail}"
        return TangentShapeError("hook-result", message, location, "return the tangent, changed or not")

    def run_hook(given: Any) -> Any:
        if is_compiled:
            return calls.call(trace, hook, (given,))
        arguments = (complain, hook, given)
        return callbacks.call_back(
            trace, python_rules.run_hook, arguments, description="a hook", repeats=True, like=given
        )

    with (
        tangent_maps.at_levels(trace, trace.here.levels[:-1], None, "hook"),
        ruled_calls.compiled_if_possible(trace, "hook") as is_compiled,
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
