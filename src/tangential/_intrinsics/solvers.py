"""What solvers are written with. Each body says what the intrinsic means."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tangential._diagnostics import DifferentiationError
from tangential._intrinsics import Array, refuse


class Watch(NamedTuple):
    """What to do about a function's decisions: see `decisions.Watch`. A log is an array of ints with two columns."""

    log: Array
    room: int
    plan: Array
    forced: int
    chosen: int
    strict: bool


def outlined(function: Callable[..., Any], *examples: Any, steers: bool = False) -> Callable[..., Any]:
    """The function, traced once for numbers and dense arrays like the examples, however often it is called.

    One that `steers` only guides a solver, so no derivative that is being taken outside applies to it. A call of it
    may say `slopes=False`: the derivatives that it takes with `along` are then not wanted, and may be anything.
    """
    return lambda *arguments, slopes=True: function(*arguments)


def watched(function: Callable[..., Any], watch: Watch, *arguments: Any) -> tuple[Any, float, int, int]:
    """The result, the chosen guard, a signature of the decisions that the arguments lead to, and their count.

    The count is known to be zero if there can be none.
    """
    return function(*arguments), 0.0, 0, 0


def nudged(function: Callable[..., Any], nudge: Callable[[float, int], float], *arguments: Any) -> tuple[Any, int]:
    """The result, and the number of parameters: the floats that the function captures, and that have tangents.

    In place of its own derivative, each has that of `nudge(value, number)`. This is for an outline that steers.
    """
    return function(*arguments), 0


def along(function: Callable[[float], Any], x: float) -> tuple[Any, Any]:
    """The result and its derivative, for steering: what has no derivative is constant, and is not refused.

    In plain Python nothing has one.
    """
    result = function(x)
    return result, _zero_like(result)


def _zero_like(value: Any) -> Any:
    return tuple(map(_zero_like, value)) if isinstance(value, tuple) else np.zeros_like(value)


def varies(x: float) -> bool:
    """Whether the number has a tangent, or Python has made it from one. A branch on this costs nothing at run time."""
    return False


def departures() -> int:
    """How often the code so far has met a rule of the user's or `without_derivative`. It is known while compiling."""
    return 0


def grown(buffer: Array, size: int) -> Array:
    """A vector with room for that many elements, the new ones zero. Its length means nothing: use `view`."""
    return buffer if size <= len(buffer) else np.concatenate((buffer, np.zeros(size, buffer.dtype)))


def refuse_unless(condition: bool, code: str, message: str, fix: str) -> None:
    """An error at the user's line, when the call runs."""
    if not condition:
        raise DifferentiationError(code, message, None, fix)


def with_effects(function: Callable[[Any], Any], x: Any) -> tuple[Any, bool]:
    """`function(x)`, and whether it may store something that outlasts it. That is known while compiling."""
    return function(x), True


def slope(function: Callable[[Any], Any], x: Any) -> Any:
    """`gradient(function)(x)`."""
    refuse("a derivative inside the library is only available to compiled code", "call this through an operator")
