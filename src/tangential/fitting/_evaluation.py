"""The user's functions and their Jacobians, each evaluated in the fastest way that serves."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import tangential as tg

_FEWEST_SPARSE_COLUMNS = 100
_DENSEST = 0.1


class Values:
    """From native code, unless the compiler refuses."""

    def __init__(self, f: Callable[..., Any]) -> None:
        self.f, self.evaluate = f, tg.compiled(f)

    def __call__(self, *arguments: Any) -> Any:
        try:
            return self.evaluate(*arguments)
        except tg.DifferentiationError:
            if self.evaluate is self.f:
                raise
            self.evaluate = self.f  # it was refused before anything ran
        return self.f(*arguments)


class Jacobians:
    """Matrices of so many columns. Unless `sparse` decides, they are sparse if the first is large and mostly empty."""

    def __init__(self, f: Callable[..., Any], columns: int, sparse: bool | None = None) -> None:
        self.f, self.columns = f, columns
        self.is_sparse = False if sparse is None and columns < _FEWEST_SPARSE_COLUMNS else sparse

    def __call__(self, *arguments: Any) -> Any:
        if self.is_sparse is False:
            return np.reshape(tg.jacobian(self.f, 0)(*arguments), (-1, self.columns))
        matrix = tg.jacobian(self.f, 0, sparse=True)(*arguments)
        if self.is_sparse is None:
            self.is_sparse = bool(matrix.nnz <= _DENSEST * math.prod(matrix.shape))
        return matrix if self.is_sparse else matrix.toarray()
