"""How well the residuals determine the parameters, from their Jacobian at the solution."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse.linalg
from scipy import sparse

import tangential as tg

from ._chart import Chart

_MOST_DENSE_WORK = 4e9  # rows times columns squared
_RIDGE, _LEAST_RIDGE = 1e-14, 1e-22
_COLUMNS_AT_ONCE = 64


class Uncertainty:
    """Its vectors and matrices are in the order of the chart's vector. Nothing is computed until it is needed."""

    def __init__(self, chart: Chart, found: Any, is_absolute: bool) -> None:
        self.chart, self.values, self.is_at_bound = chart, found.x, found.active_mask != 0
        self.basis = _free_directions(chart)
        self.jacobian = found.jac @ self.basis if chart.manifolds else found.jac
        self.freedom = len(found.fun) - self.basis.shape[1]
        self.scale = 1.0 if is_absolute else 2 * found.cost / self.freedom if self.freedom > 0 else np.inf
        self.precision = np.finfo(chart.elements.dtype).eps

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_solved"}

    @functools.cached_property
    def _solved(self) -> tuple[Any, np.ndarray]:
        """The inverse of the normal equations as an operator, and the parameters that they leave free.

        The columns are scaled to one length first, so that the units of the parameters do not matter.
        """
        jacobian, (rows, columns) = self.jacobian, self.jacobian.shape
        is_sparse = sparse.issparse(jacobian)
        lengths = sparse.linalg.norm(jacobian, axis=0) if is_sparse else np.linalg.norm(jacobian, axis=0)
        units = sparse.diags_array(1 / np.where(lengths > 0, lengths, 1.0))
        jacobian, outward = jacobian @ units, self.basis @ units
        if is_sparse and rows * columns**2 > _MOST_DENSE_WORK:
            solve, free = _by_factors(jacobian)
        else:
            solve, free = _by_singular_values(jacobian.toarray() if is_sparse else jacobian, self.precision)
        return lambda right: outward @ solve(outward.T @ right), abs(self.basis) @ free > 1e-8

    @property
    def is_free(self) -> np.ndarray:
        return self._solved[1]

    def _blocks(self) -> Iterator[tuple[int, np.ndarray]]:
        size = len(self.values)
        for start in range(0, size, _COLUMNS_AT_ONCE):
            block = self._solved[0](np.eye(size, min(_COLUMNS_AT_ONCE, size - start), -start))
            yield start, block * self.scale if np.isfinite(self.scale) else np.full_like(block, np.inf)

    def covariance(self) -> np.ndarray:
        matrix = np.hstack([block for _, block in self._blocks()])
        matrix[self.is_free], matrix[:, self.is_free] = np.inf, np.inf
        return (matrix + matrix.T) / 2

    @functools.cached_property
    def errors(self) -> np.ndarray:
        variances = np.concatenate([np.diagonal(block, -start).copy() for start, block in self._blocks()])
        return np.sqrt(np.where(self.is_free, np.inf, np.abs(variances)))


def _free_directions(chart: Chart) -> sparse.csr_array:
    """Columns that span the chart's vector, but for the tangents that do not move a manifold."""
    blocks = [sparse.eye_array(chart.count)] if chart.count else []
    for point in (path.get(chart.start) for path in chart.manifolds):
        motion = tg.jacobian(_moved_numbers)(tg.zero_tangent_vector(point), point)
        blocks.append(sparse.coo_array(scipy.linalg.orth(motion.reshape(len(motion), -1).T, 1e-6)))
    return sparse.csr_array(sparse.block_diag(blocks))


def _moved_numbers(step: Any, point: Any) -> np.ndarray:
    return tg.flatten(tg.moved(point, along=step))[0]


def _by_singular_values(jacobian: np.ndarray, precision: float) -> tuple[Any, np.ndarray]:
    rows, columns = jacobian.shape
    _, values, vectors = np.linalg.svd(np.linalg.qr(jacobian, "r") if rows > columns else jacobian)
    rank = np.count_nonzero(values > values[0] * max(precision * min(max(rows, columns), 100), 1e-12))
    root = vectors[:rank] / values[:rank, None]
    return lambda right: root.T @ (root @ right), np.linalg.norm(vectors[rank:], axis=0) > np.sqrt(precision) * 10


def _by_factors(jacobian: Any) -> tuple[Any, np.ndarray]:
    """A slight ridge makes the equations regular. Only what they leave free is much magnified by their inverse."""
    size = jacobian.shape[1]
    normal = sparse.csc_array(jacobian.T @ jacobian + _RIDGE * sparse.eye_array(size))
    solve = sparse.linalg.splu(normal, "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True}).solve
    if not (free := _magnified(solve, size, _RIDGE)).any():
        return solve, free
    # The normal equations square the condition number. Before calling a parameter free, try a system that does not.
    rows, root = jacobian.shape[0], np.sqrt(_LEAST_RIDGE)
    blocks = [[root * sparse.eye_array(rows), jacobian], [jacobian.T, -root * sparse.eye_array(size)]]
    factors = sparse.linalg.splu(sparse.block_array(blocks, format="csc"), diag_pivot_thresh=0.01)

    def solve_finely(right: np.ndarray) -> np.ndarray:
        return factors.solve(np.vstack([np.zeros((rows, right.shape[1])), -right / root]))[rows:]

    return solve_finely, _magnified(solve_finely, size, _LEAST_RIDGE)


def _magnified(solve: Any, size: int, ridge: float) -> np.ndarray:
    remains = np.random.default_rng(0).standard_normal((size, 4))
    for _ in range(4):
        remains = ridge * solve(remains)
    return np.abs(remains).max(1) > 1e-6
