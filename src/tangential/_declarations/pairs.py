"""The two results that a rule can have."""

from typing import Generic, NamedTuple, TypeVar

Value = TypeVar("Value")
LinearMap = TypeVar("LinearMap")


class ValueWithDifferential(NamedTuple, Generic[Value, LinearMap]):
    """A function's value, and the linear map from its parameters' tangents to its result's."""

    value: Value
    differential: LinearMap


class ValueWithPullback(NamedTuple, Generic[Value, LinearMap]):
    """A function's value, and the linear map from its result's tangent to its parameters'."""

    value: Value
    pullback: LinearMap


ValueWithDifferential.__module__ = ValueWithPullback.__module__ = "tangential"

PAIRS: dict[str, type] = {"differential": ValueWithDifferential, "pullback": ValueWithPullback}
