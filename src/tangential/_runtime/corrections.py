"""Puts the findings of an examination into the result of each kind of operator."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tangential._declarations.requests import Request
from tangential._diagnostics import DifferentiationError
from tangential._findings import Direction, Findings, Rehearsal, Summary
from tangential._frontend.running.real_objects import Finished
from tangential._frontend.running.recordings import Recording
from tangential._protocols import flatten
from tangential._runtime.examination import Experience, examine
from tangential._runtime.linear_maps import LinearMap, Sweeps
from tangential._runtime.neighbourhoods import Correction
from tangential._runtime.rehearsals import Outcome, Rehearser, Settings
from tangential._runtime.specializations import Saved

_NEGLIGIBLE_SHARE = 1e-4


def review(
    request: Request,
    rehearse: Callable[[Rehearsal, Settings], Any],
    experience: Experience,
    outputs: Sequence[float],
    has_nan: bool,
    is_nested: bool,
    saved: Saved,
    recording: Recording | None,
) -> Callable[[Any], Any]:
    """Runs before the call's effects are handed over. The function that it gives runs after them, on the result."""
    kind, has_aux = request.kind, request.has_aux
    found = Findings(*outputs) if has_nan else Findings(*outputs)._replace(poles=0.0)
    rehearser = Rehearser(rehearse, saved, recording, found.turns, is_nested)
    is_map = kind.endswith(("pullback", "differential")) or kind.startswith("sparse")
    vector_of = _derivatives_taken if not request.differentiates else _probed if is_map else _flat
    try:
        with rehearser.undone():
            correction = examine(rehearser, found, vector_of, experience)
        if correction is not None and not request.differentiates:
            return _refuse_in_compiled_code(correction)
    except DifferentiationError as error:
        return _raising(error.with_traceback(None))
    if correction is None:
        return lambda result: result
    if not is_map:
        return lambda result: _corrected(kind, has_aux, result, correction.vector(_flat))
    if kind.startswith("sparse"):
        return lambda pair: type(pair)(pair[0], _CorrectedSweeps(pair[1], correction))
    if kind.startswith("value"):
        return lambda pair: type(pair)(pair[0], _CorrectedMap(pair[1], correction))
    return lambda linear_map: _CorrectedMap(linear_map, correction)


def _raising(error: DifferentiationError) -> Callable[[Any], Any]:
    def refuse(_: Any) -> Any:
        raise error

    return refuse


def _flat(outcome: Outcome) -> np.ndarray:
    return flatten(outcome.result)[0]


def _probed(outcome: Outcome) -> np.ndarray:
    """A loop that is held may run out, and the function then return None."""
    return np.zeros(0) if (tangent := outcome.result.probe()) is None else flatten(tangent)[0]


def _derivatives_taken(outcome: Outcome) -> np.ndarray:
    return outcome.summaries[Summary.DERIVATIVES, :1]


def _refuse_in_compiled_code(correction: Correction) -> Callable[[Any], Any]:
    """The rest of the call has already used those derivatives."""
    taken, right = _derivatives_taken(correction.centre), correction.vector(_derivatives_taken)
    if correction.levels and abs(right - taken)[0] <= _NEGLIGIBLE_SHARE * correction.centre.size(Summary.DERIVATIVES):
        return lambda result: result
    message = "the derivative along the path taken is wrong at this point, and inside tg.compiled it cannot be mended"
    fix = "call the operator from plain Python, or use a formula that holds around the point"
    raise DifferentiationError("singular-point", message, correction.place, fix)


def _corrected(kind: str, has_aux: bool, result: Any, vector: np.ndarray) -> Any:
    """A rehearsal gives the value too if that may rest on a derivative."""
    if kind != "value_with_gradient":
        return flatten(result)[1](vector)
    value, (own, unflatten) = result[0], flatten(result[1])
    if len(vector) > len(own):
        number = type(value[0] if has_aux else value)(vector[0])
        value = (number, value[1]) if has_aux else number
    return value, unflatten(vector[len(vector) - len(own) :])


class _CorrectedMap(Finished):
    def __init__(self, original: LinearMap, correction: Correction) -> None:
        self._original, self._correction = original, correction

    def __call__(self, *tangents: Any) -> Any:
        unflatten = flatten(self._original(*tangents))[1]
        return unflatten(self._correction.vector(lambda outcome: flatten(outcome.result(*tangents))[0]))

    def latest_result(self) -> Any:
        return self._original.latest_result()

    def __repr__(self) -> str:
        return repr(self._original)


class _CorrectedSweeps:
    """The structure of the path taken says nothing of the limit's."""

    def __init__(self, original: Sweeps, correction: Correction) -> None:
        self.shape, self.dtype, self.mode, self.bare = original.shape, original.dtype, original.mode, original.bare
        self._correction = correction

    def __call__(self, direction: Direction, vector: np.ndarray) -> np.ndarray | None:
        if direction is Direction.STRUCTURE:
            return None
        return self._correction.vector(lambda outcome: outcome.result(direction, vector))
