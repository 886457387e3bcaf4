"""Room for deep calls.

CPython maps a block for frames whenever calls pass the end of the last one, and unmaps it when they return. An
interpreter's recursion crosses such an end thousands of times.
"""

from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


def with_room(function: Callable[..., T], *arguments: Any) -> T:
    """A block is doubled until its first frame fits, so this frame leaves a megabyte free behind it."""
    return function(*arguments)


with_room.__code__ = with_room.__code__.replace(co_stacksize=2**17)
