"""Giving a result its nodes, and noting the choices that are made by its numbers."""

from __future__ import annotations

from typing import Any

import numpy as np

from tangential._findings import MOST_STEPPED_DIGITS
from tangential._general.leaves.numbers import as_numbers, has_objects
from tangential._general.running import foreign
from tangential._general.state.doubts import NARROW
from tangential._general.state.places import refusal
from tangential._general.state.run import Run
from tangential._general.state.shadows import SCALARS, is_inexact, renewed

ARRAYS = np.ndarray, np.generic
FINE_STEPS = 1e5  # a number this large changes its whole part with the least change of its own
FINE_GAIN = 0.99 / NARROW


def _steps(numbers: np.ndarray) -> np.ndarray:
    return np.array([np.floor(numbers), np.ceil(numbers), np.rint(numbers)])


def note_steps(run: Run, value: Any, per_unit: float = 1.0, rounds_up: bool = False) -> None:
    """Rounding to many digits leaves a value that moves, with no derivative. Rounding to zero may be a guard."""
    if run.shadows.is_active(value) and is_inexact(value):
        sizes = np.abs(np.asarray(value))
        run.doubts.follow_step(lambda: _steps(per_unit * np.asarray(value).real), value)
        if np.logical_or.reduce((sizes * per_unit > FINE_STEPS) & (sizes < np.inf), None) or per_unit >= FINE_STEPS:
            run.doubts.note("rounding")
        elif np.logical_or.reduce(are_small := sizes <= 1, None):
            node = np.asarray(run.shadows.of(value))[are_small].real.max()
            if node and run.tape.gain(node) >= FINE_GAIN:
                run.doubts.note_guard("rounding")
        if rounds_up:  # which gives the floor only at a whole number
            note_zeros(run, value, np.floor(np.asarray(value)))


def rounded_to(run: Run, result: Any, value: Any, digits: Any, rounds_up: bool = False) -> Any:
    """The result of rounding the value to so many decimals."""
    if digits and digits > MOST_STEPPED_DIGITS:
        return following(run, result, value)
    note_steps(run, value, 10.0 ** (digits or 0), rounds_up)
    return result


def give(run: Run, result: Any, nodes: Any) -> Any:
    """Marks a result of any kind. The nodes may have another shape of the same size."""
    if isinstance(result, list):
        result[:] = (give(run, item, part) for item, part in zip(result, nodes, strict=True))
    elif has_objects(result):
        for item, node in zip(np.asarray(result).flat, np.asarray(nodes).flat, strict=True):
            if node and isinstance(item, SCALARS) and not run.shadows.is_active(item):
                run.shadows.mark(item, node)
    elif is_inexact(result) and not (isinstance(result, SCALARS) and run.shadows.is_active(result)):
        return run.shadows.mark(result, np.asarray(nodes).reshape(getattr(result, "shape", ())))
    return result


def following(run: Run, result: Any, formula: Any) -> Any:
    """The result, with the derivative of another way to compute it."""
    if isinstance(result, tuple):
        parts = formula if isinstance(formula, tuple) else [formula] * len(result)
        return tuple.__new__(type(result), [following(run, *pair) for pair in zip(result, parts, strict=True)])
    if (nodes := run.shadows.of(as_numbers(formula))) is None:
        return result
    if not is_inexact(result):
        message = f"the derivative is not known where the result is a `{type(result).__name__}`"
        return foreign.denied(run, result, (), refusal("unknown-derivative", message, foreign.GIVE_A_RULE))
    nodes, shape = np.asarray(nodes), getattr(result, "shape", ())
    nodes = nodes.reshape(shape) if nodes.size == np.size(result) else np.broadcast_to(nodes, shape)
    nodes = nodes + 0j if np.iscomplexobj(result) else nodes
    return run.shadows.mark(result if isinstance(result, np.ndarray) else renewed(result), nodes)


def doubting_singular(run: Run, function: Any, *arguments: Any) -> Any:
    """If the call rejects a differentiated matrix, the user may catch that as a guard."""
    try:
        return function(*arguments)
    except np.linalg.LinAlgError:
        run.doubts.note_guard("singular")
        raise


def note_zeros(run: Run, value: Any, origin: Any = None) -> None:
    """A choice is being made by whether numbers are zero, or equal to the `origin`."""
    if (nodes := run.shadows.of(value)) is not None and is_inexact(value):
        numbers = np.asarray(value) if origin is None else np.asarray(value) - origin
        zeros = int(np.count_nonzero(numbers) < numbers.size and np.count_nonzero((numbers == 0) & (nodes != 0)))
        run.doubts.follow(zeros, numbers)
        run.doubts.follow_step(lambda: (numbers.real < 0) & (nodes != 0), numbers)
        if zeros:
            run.doubts.note("zero")


def note_place(run: Run, values: Any, neighbours: Any, is_right: bool) -> None:
    """A search has put the values beside these. It takes a narrow bracket, or a tie from both sides, to be a guard."""
    centres, ties = np.rint(neighbours), run.memos.setdefault("ties", (set(), set()))
    widths, tied = np.abs(neighbours - centres), values[values == neighbours].tolist()
    ties[is_right].update(tied)
    is_narrow = (widths > 0) & (widths <= NARROW) & (np.abs(values - centres) <= NARROW)
    if is_narrow.any() or not ties[not is_right].isdisjoint(tied):
        run.doubts.note_guard("place")
