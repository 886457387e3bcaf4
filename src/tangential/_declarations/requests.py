"""What an operator such as `gradient` asks of the compiler."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Final, NamedTuple


class Tier:
    COMPILED: Final = "compiled"
    GENERAL: Final = "general"
    EITHER: Final = "either"  # the general tier, if the compiler refuses
    PART: Final = "part"  # a loop that the general tier hands over


class WritesMore(Exception):
    """A part writes to arguments at these positions, which are not among those that it may. -1 is anything else."""

    def __init__(self, positions: set[int]) -> None:
        self.positions = positions


class NeverReturns(Exception):
    """The compiler finds that a function raises on every path. Python may know better, so it is asked."""


class HasEffects(Exception):
    """A trial has been stopped, at this location, before it had an effect that could not be undone."""


class Request(NamedTuple):
    """`make(request, function)` gives the operator as a Python object."""

    kind: str
    wrt: Any = None
    has_aux: bool = False
    make: Any = None
    # A saved model may hold an operator. So that older files open, these are text, None or code, which are not stored.
    tier: str = Tier.COMPILED
    writable: int | None = None  # how many arguments a part may write to, from the first
    try_call: Any = None  # runs the user's code with no effects, for the type of its result

    @property
    def differentiates(self) -> bool:
        """The others only run the function. The `wrt` of a `vmap` is its axes."""
        return self.kind not in ("compiled", "vmap")


class Operator:
    """The base of what the public operators return."""

    _request: Request
    _function: Any


# The public operators, each with what makes its request from its options.
OPERATORS: dict[Callable[..., Any], Callable[..., Request]] = {}
