"""SciPy's optimizers on any differentiable value."""

from ._least_squares import least_squares
from ._minimize import minimize

__all__ = ["least_squares", "minimize"]
