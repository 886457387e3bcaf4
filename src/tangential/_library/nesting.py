"""Derivatives that the library itself takes. The operators come later in the order of packages, and supply them."""

from collections.abc import Callable

from tangential._frontend.intrinsics import refuse


def slope(function: Callable[[float], float], x: float) -> float:
    """`gradient(function)(x)`, which is registered for this with `implements`."""
    refuse("a derivative inside the library is only available to compiled code", "call this through an operator")
