"""The public entry points."""

from tangential._declarations.helpers import checkpointed, with_derivative, without_derivative
from tangential._operators.checking import check
from tangential._operators.differences import check_gradient
from tangential._operators.explaining import explain
from tangential._operators.operators import (
    compiled,
    differential,
    gradient,
    hessian,
    hessian_vector_product,
    jacobian,
    pullback,
    trace_nonfinite,
    value_with_differential,
    value_with_gradient,
    value_with_pullback,
)

__all__ = [
    "check",
    "check_gradient",
    "checkpointed",
    "compiled",
    "differential",
    "explain",
    "gradient",
    "hessian",
    "hessian_vector_product",
    "jacobian",
    "pullback",
    "trace_nonfinite",
    "value_with_differential",
    "value_with_gradient",
    "value_with_pullback",
    "with_derivative",
    "without_derivative",
]
