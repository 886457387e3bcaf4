"""The public entry points."""

from tangential._frontend.helpers import checkpointed, with_derivative, without_derivative
from tangential._operators.operators import (
    compiled,
    differential,
    gradient,
    hessian,
    hessian_vector_product,
    jacobian,
    pullback,
    value_with_differential,
    value_with_gradient,
    value_with_pullback,
)

__all__ = [
    "checkpointed",
    "compiled",
    "differential",
    "gradient",
    "hessian",
    "hessian_vector_product",
    "jacobian",
    "pullback",
    "value_with_differential",
    "value_with_gradient",
    "value_with_pullback",
    "with_derivative",
    "without_derivative",
]
