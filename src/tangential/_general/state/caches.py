"""Remembering what has been found out about a class, a module or a piece of code."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])


def remembered(function: F) -> F:
    return cast(F, functools.lru_cache(4096)(function))
