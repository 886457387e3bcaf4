"""Products and solves of matrices, which are too common to wait for the compiler."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from tangential._frontend.running.snapshots import shared_copy
from tangential._general.leaves.compiled import compiled
from tangential._general.leaves.marking import doubting_singular
from tangential._general.running.table import leaf
from tangential._general.state.run import Run, suspended
from tangential._general.state.tape import Port, may_have_nan

_LARGEST_OWN_COPY = 256  # a larger operand may be the same on every turn of a loop


def _kept(operand: np.ndarray) -> np.ndarray:
    if operand.size <= _LARGEST_OWN_COPY:
        return operand.copy()
    with suspended():
        return shared_copy(operand)


def _are_matrices(*values: Any) -> bool:
    return all(type(each) is np.ndarray and each.dtype.kind in "fc" and 0 < each.ndim <= 2 for each in values)


@leaf(np.linalg.solve)
def solve(run: Run, function: Any, /, a: Any, b: Any) -> Any:
    if not _are_matrices(a, b) or not any(ports := [run.shadows.port(a), run.shadows.port(b)]):
        return compiled(run, function, a, b)
    with suspended():
        result = doubting_singular(run, function, a, b)
    matrix, columns = _kept(a), result.reshape(len(a), -1).copy()

    def push(*tangents: np.ndarray) -> Any:
        change = (tangents[-1] if ports[1] else 0) - ((tangents[0] @ columns).reshape(result.shape) if ports[0] else 0)
        return np.linalg.solve(matrix, change)

    def pull(tangent: np.ndarray) -> list[np.ndarray]:
        right = np.linalg.solve(matrix.conj().T, tangent)
        return ([-right.reshape(columns.shape) @ columns.conj().T] if ports[0] else []) + [right] * bool(ports[1])

    return run.shadows.derive(result, [*filter(None, ports)], push, pull)


@leaf(np.linalg.inv)
def invert(run: Run, function: Any, /, a: Any) -> Any:
    if not _are_matrices(a) or (port := run.shadows.port(a)) is None:
        return compiled(run, function, a)
    with suspended():
        result = function(a)
    inverse, adjoint = result.copy(), result.conj().T.copy()
    return run.shadows.derive(result, [port], lambda t: -inverse @ t @ inverse, lambda t: [-adjoint @ t @ adjoint])


@leaf(np.linalg.slogdet)
def log_determinant(run: Run, function: Any, /, a: Any) -> Any:
    if not _are_matrices(a) or a.dtype.kind == "c" or (port := run.shadows.port(a)) is None:
        return compiled(run, function, a)
    with suspended():
        result = function(a)
        slopes = np.linalg.inv(a).T if result.sign else None
    if slopes is None:
        return compiled(run, function, a)
    size = run.shadows.derive(result.logabsdet, [port], lambda t: (slopes * t).sum(), lambda t: [slopes * t])
    return result._replace(logabsdet=size)


def _product(left: np.ndarray, right: np.ndarray) -> Any:
    """In which zero times infinity or NaN is zero."""
    if not may_have_nan(product := left @ right):
        return product
    counts = (left != 0) @ ~np.isfinite(right) | ~np.isfinite(left) @ (right != 0)
    return np.where(counts, product, np.where(np.isfinite(left), left, 0) @ np.where(np.isfinite(right), right, 0))


def record(run: Run, result: Any, operands: list[np.ndarray], ports: list[Port | None]) -> Port:
    left, right = _kept(operands[0]) if ports[1] else None, _kept(operands[1]) if ports[0] else None
    is_row, is_column = operands[0].ndim == 1, operands[1].ndim == 1

    def push(*tangents: np.ndarray) -> Any:
        terms = [] if right is None else [_product(tangents[0], right)]
        return functools.reduce(np.add, terms if left is None else [*terms, _product(left, tangents[-1])])

    def pull(tangent: np.ndarray) -> list[np.ndarray]:
        tangent = tangent[..., None] if is_column else tangent
        tangent, parts = tangent[..., None, :] if is_row else tangent, []
        if right is not None:
            part = _product(tangent, (right[None] if is_column else right.mT).conj())
            parts.append(part[..., 0, :] if is_row else part)
        if left is not None:
            part = _product((left[:, None] if is_row else left.mT).conj(), tangent)
            parts.append(part[..., 0] if is_column else part)
        return parts

    return run.tape.record(result, [*filter(None, ports)], push, pull)
