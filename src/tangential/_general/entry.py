"""The first-order operators, as the general tier carries them out."""

from __future__ import annotations

import collections
import functools
import numbers
import warnings
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import numpy as np

from tangential._declarations import ValueWithDifferential, ValueWithPullback
from tangential._declarations.requests import HasEffects, Request
from tangential._diagnostics import DifferentiationError, DifferentiationWarning, Location
from tangential._frontend.running.real_objects import Finished
from tangential._general import jacobians, rules
from tangential._general.examination import examine
from tangential._general.leaves.charts import Chart
from tangential._general.linearizing import Finish, Linearization
from tangential._general.running import trials
from tangential._general.running.calls import callee
from tangential._general.selection import Selected
from tangential._general.state.run import Run
from tangential._protocols import FieldRole

_REGISTERED = rules
Sweep = Callable[[Linearization], np.ndarray]


def _finish(request: Request, selected: Selected) -> Finish:
    if request.kind.endswith("jacobian"):
        return functools.partial(jacobians.rows_of, functools.partial(_any, selected))
    is_gradient = request.kind.endswith("gradient")
    return functools.partial(_scalar, request.has_aux, selected) if is_gradient else functools.partial(_any, selected)


def survey(request: Request, function: Any, arguments: Any) -> tuple[collections.Counter[Any], Location | None]:
    """Counts of what a call would run where, from a trial. That ends at the location, if there is one."""
    selected = Selected(request.wrt, function, arguments, {})
    try:
        with trials.harmless() as run:
            Linearization(selected, functools.partial(_any, selected), run)
    except HasEffects as error:
        return run.calls, error.args[0]
    finally:
        run.calls["in CPython", "steps on the tape"] = len(run.tape.steps)
    return run.calls, None


def call(request: Request, function: Any, arguments: Any, keywords: Mapping[str, Any], instead: Any = None) -> Any:
    """`instead(function, arguments, keywords)` is run in the place of the function."""
    kind, selected, run = request.kind, Selected(request.wrt, function, arguments, keywords), Run()
    selected.instead = instead
    is_gradient, finish = kind.endswith("gradient"), _finish(request, selected)
    run.goes_forward = not is_gradient and not kind.endswith("pullback")
    try:
        found = Linearization(selected, finish, run)
        probe = found.probe() if is_gradient or run.tape.has_poison else None
        correction = examine(selected, finish, found, probe)
    except DifferentiationError as error:
        error._location = error._location or selected.location
        raise
    finally:
        run.release()
    if not found.target.nodes.any() and not (run.departs or run.doubts):  # type: ignore[union-attr]
        _warn_of_constant(selected)

    def swept(sweep: Sweep) -> np.ndarray:
        return correction.vector(sweep) if correction else sweep(found)  # type: ignore[arg-type]

    if kind.endswith("jacobian"):
        sweeps = jacobians.Sweeps(found, swept, selected.bare)
        return (sweeps.counts, sweeps) if kind.startswith("sparse") else sweeps.dense()
    if is_gradient:
        gradients = found.tangents(swept(Linearization.probe) if correction or probe is None else probe)
        gradient = gradients[0] if selected.bare else gradients
        return gradient if kind == "gradient" else (found.value, gradient)
    linear_map = _LinearMap(found, swept, kind.endswith("pullback"), selected.bare)
    pair = ValueWithPullback if kind.endswith("pullback") else ValueWithDifferential
    return pair(found.value, linear_map) if kind.startswith("value") else linear_map


class _LinearMap(Finished):
    def __init__(self, found: Linearization, swept: Callable[[Sweep], np.ndarray], pulls: bool, bare: bool) -> None:
        self._found, self._swept, self._pulls, self._bare = found, swept, pulls, bare

    def __call__(self, *tangents: Any) -> Any:
        found, count = self._found, 1 if self._pulls else len(self._found.inputs)
        if len(tangents) != count:
            raise TypeError(f"this {repr(self)[1:-1]} takes {count} tangents, but {len(tangents)} were given")
        if not self._pulls:
            vector = found.vector(tangents)
            return found.output.tangent(self._swept(lambda each: each.push_forward(vector)))
        vector = found.output.vector(found.output.leaves_of(tangents[0]))
        results = found.tangents(self._swept(lambda each: each.pull_back(vector)))
        return results[0] if self._bare else results

    def __repr__(self) -> str:
        return "<pullback>" if self._pulls else "<differential>"


def _refuse_result(selected: Selected, result: Any, needed: str, fix: str, code: str) -> NoReturn:
    found = f"an array of rank {result.ndim}" if isinstance(result, np.ndarray) else f"a `{type(result).__name__}`"
    raise DifferentiationError(code, f"the function returns {found}, where {needed} is needed", selected.location, fix)


def _scalar(has_aux: bool, selected: Selected, result: Any) -> tuple[Any, Chart]:
    if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
        _refuse_result(selected, result, "a pair", "return (scalar, extra), or leave has_aux out", "non-scalar-result")
    number = result[0] if has_aux else result
    if isinstance(number, np.ndarray) and not number.ndim:
        number = callee(number.__getitem__)(())
    if not isinstance(number, numbers.Real | np.bool_):
        fix = "reduce it to one real number, pass has_aux=True for a pair, or use tg.jacobian or tg.pullback"
        _refuse_result(selected, number, "one real number", fix, "non-scalar-result")
    as_float = number if isinstance(number, float | np.floating) else callee(float)(number)
    return (number, result[1]) if has_aux else number, Chart(as_float)


def _any(selected: Selected, result: Any) -> tuple[Any, Chart]:
    is_array_like = hasattr(type(result), "__array__") and Chart(result).root is None
    role = FieldRole.FLOAT if type(result) is int else FieldRole.BY_VALUE
    chart = Chart(callee(np.asarray)(result) if is_array_like else result, role)
    if chart.root is None or not chart.is_flat:
        fix = "return floats, arrays or a struct of them"
        _refuse_result(selected, result, "a differentiable value", fix, "non-differentiable-result")
    return result, chart


def _warn_of_constant(selected: Selected) -> None:
    names = ", ".join(f"`{selected.name(slot)}`" for slot in selected.slots)
    message = f"the result does not depend on what it is differentiated with respect to: {names}"
    warning = DifferentiationWarning("constant-result", message, selected.location, "check `wrt`")
    warnings.warn_explicit(warning, None, warning.filename or "<unknown>", warning.lineno or 0)
