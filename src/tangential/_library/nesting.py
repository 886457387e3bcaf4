"""Derivatives that the library itself takes. The operators come later in the order of packages, and supply them."""

from collections.abc import Callable
from typing import Any

from tangential._frontend.intrinsics import refuse


def slope(function: Callable[[Any], Any], x: Any) -> Any:
    """`gradient(function)(x)`, which is registered for this with `implements`."""
    refuse("a derivative inside the library is only available to compiled code", "call this through an operator")
