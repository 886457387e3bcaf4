"""Values that stay on a curved space as they move: unit vectors, rotations and positive-definite matrices.

A gradient is the derivative of `move` at the zero tangent, so each `move` is smooth there: nothing takes the square
root of a length that may be zero.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import tangential as tg

__all__ = ["PositiveDefinite", "Rotation", "Sphere"]


@dataclass(init=False)
class Sphere(tg.Differentiable):
    """A unit vector of any length, `point`, in the direction given.

    The tangent's `point` is a velocity in the same coordinates. Its part along `point` is ignored.
    """

    point: np.ndarray

    def __init__(self, point: ArrayLike) -> None:
        direction = np.asarray(point) * 1.0
        length = np.sqrt(np.sum(direction * direction))
        if direction.ndim != 1 or not 0.0 < length < math.inf:
            raise ValueError("a Sphere needs a vector that is finite and not zero")
        self.point = direction / length

    def move(self, along: Any) -> None:
        """Follow the great circle."""
        point = self.point
        step = tg.moved(np.zeros_like(point), along=along.point)
        # Dividing by a length that should be 1 makes its rounding error shrink from step to step, not grow.
        velocity = step - point * (np.sum(point * step) / np.sum(point * point))
        squared_angle = float(np.sum(velocity * velocity))
        self.point = point + (_sinc(squared_angle) * velocity - squared_angle * _cosc(squared_angle) * point)


@dataclass(init=False)
class Rotation(tg.Differentiable):
    """A rotation in three dimensions, as an orthogonal `matrix`. The default is the identity."""

    matrix: np.ndarray

    @dataclass
    class TangentVector(tg.Differentiable, tg.VectorProtocol, tg.PointwiseMultiplicative, tg.ElementaryFunctions):
        """A further rotation about `vector`, in the fixed axes, by as many radians as its length."""

        vector: np.ndarray

    def __init__(self, matrix: ArrayLike | None = None) -> None:
        given = np.eye(3) if matrix is None else np.asarray(matrix) * 1.0
        if given.shape != (3, 3) or not np.max(np.abs(given @ given.T - np.eye(3))) < 1e-5 or np.linalg.det(given) < 0:
            raise ValueError("a Rotation needs an orthogonal 3 by 3 matrix with determinant 1")
        self.matrix = given

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """Rotate one point, or each row."""
        return points @ self.matrix.T

    @property
    def zero_tangent_vector(self) -> "Rotation.TangentVector":
        return Rotation.TangentVector(np.zeros_like(self.matrix[0]))

    def move(self, along: Any) -> None:
        """Turn by Rodrigues' formula."""
        axis = tg.moved(np.zeros_like(self.matrix[0]), along=along.vector)
        cross = np.zeros_like(self.matrix)
        cross[2, 1] = axis[0]
        cross[0, 2] = axis[1]
        cross[1, 0] = axis[2]
        skew = cross - cross.T
        squared_angle = float(np.sum(axis * axis))
        self.matrix = self.matrix + (_sinc(squared_angle) * skew + _cosc(squared_angle) * (skew @ skew)) @ self.matrix


@dataclass(init=False)
class PositiveDefinite(tg.Differentiable):
    """A symmetric positive-definite `matrix`, such as a covariance.

    The tangent's `matrix` is a relative change: its symmetric part `S` takes `L @ L.T` to `L @ expm(S) @ L.T`, where
    `L` is the Cholesky factor. So a gradient step does not depend on the units of the matrix.
    """

    matrix: np.ndarray

    def __init__(self, matrix: ArrayLike) -> None:
        given = np.asarray(matrix) * 1.0
        if given.ndim != 2 or given.shape[0] != given.shape[1]:
            raise ValueError("a PositiveDefinite needs a square matrix")
        if not np.max(np.abs(given - given.T)) <= 1e-5 * np.max(np.abs(given)) or np.linalg.eigvalsh(given)[0] <= 0:
            raise ValueError("a PositiveDefinite needs a symmetric matrix whose eigenvalues are positive")
        self.matrix = _symmetric(given)

    def move(self, along: Any) -> None:
        """Follow the geodesic of the affine-invariant metric."""
        step = _symmetric(tg.moved(np.zeros_like(self.matrix), along=along.matrix))
        factor = np.linalg.cholesky(self.matrix)
        squared_size = float(np.sum(step * step))
        if squared_size < 0.0625:
            self.matrix = self.matrix + _symmetric(factor @ _small_expm1(step) @ factor.T)
            return
        # Scaling and squaring. The result is a matrix times its transpose, so rounding leaves it positive.
        halvings = 0
        while 0.0625 <= squared_size < math.inf:
            squared_size *= 0.25
            halvings += 1
        half_way = _small_expm1(step * 0.5 ** (halvings + 1)) + np.eye(len(step), dtype=step.dtype)
        for _ in range(halvings):
            half_way = half_way @ half_way
        factor = factor @ half_way
        self.matrix = _symmetric(factor @ factor.T)


def _sinc(squared: float) -> float:
    """sin(x) / x, from the square of x."""
    if squared < 0.01:
        return 1.0 - squared / 6.0 * (1.0 - squared / 20.0 * (1.0 - squared / 42.0 * (1.0 - squared / 72.0)))
    angle = math.sqrt(squared)
    return math.sin(angle) / angle


def _cosc(squared: float) -> float:
    """(1 - cos(x)) / x², from the square of x."""
    return 0.5 * _sinc(0.25 * squared) ** 2


def _symmetric(matrix: np.ndarray) -> np.ndarray:
    return 0.5 * (matrix + matrix.T)


def _small_expm1(matrix: np.ndarray) -> np.ndarray:
    """The exponential less the identity, to rounding error for a norm up to 1/4."""
    total = np.zeros_like(matrix)
    for order in range(12, 0, -1):
        total = (matrix + matrix @ total) / order
    return total
