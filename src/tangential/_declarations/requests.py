"""What an operator such as `gradient` asks of the compiler."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple


class Request(NamedTuple):
    """`make(request, function)` gives the operator as a Python object."""

    kind: str
    wrt: Any = None
    has_aux: bool = False
    make: Any = None


class Operator:
    """The base of what the public operators return."""

    _request: Request
    _function: Any


# The public operators, each with what makes its request from its options.
OPERATORS: dict[Callable[..., Any], Callable[..., Request]] = {}
