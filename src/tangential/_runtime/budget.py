"""How much memory a call that has a tape may use, and what it does when that runs out."""

from __future__ import annotations

import functools
import math
import os
import re
import time
from collections.abc import Hashable
from typing import Any

import numpy as np

from tangential._backend.native.layout import NO_ROOM
from tangential._platform.memory import free_memory

_SHARE, _LAST_SHARE = 0.6, 0.9  # of what is free. The C library and Python need some of any budget.
_SECONDS_BETWEEN_LOOKS = 1.0
_SIZE = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)
_free, _next_look = 0, 0.0


def setting() -> str | None:
    return os.environ.get("TANGENTIAL_MEMORY")


def limit(is_last_try: bool = False) -> int:
    """The bytes that native code may use."""
    global _free, _next_look
    if text := setting():
        return math.ceil(_parsed(text) * _LAST_SHARE)
    if (now := time.monotonic()) > _next_look or is_last_try:
        _free, _next_look = free_memory(), now + _SECONDS_BETWEEN_LOOKS
    return max(int(_free * (_LAST_SHARE if is_last_try else _SHARE)), 1)


@functools.cache
def _parsed(text: str) -> int:
    if not (match := _SIZE.fullmatch(text)) or not float(match[1]):
        raise ValueError(f"TANGENTIAL_MEMORY is {text!r}; leave it unset, or give a size such as 200MB or 1.5GiB")
    unit = (1024 if match[3] else 1000) ** " kmgt".index((match[2] or " ").lower())
    return min(math.ceil(float(match[1]) * unit), 2**60)  # type: ignore[no-any-return]


def is_overflow(error: BaseException) -> bool:
    return type(error) is MemoryError and error.args == (NO_ROOM,)


def size_of(value: Any, depth: int = 3) -> Hashable:
    """Enough of the arguments to guess that a call is as large as an earlier one."""
    if isinstance(value, np.ndarray | int):
        return value.shape if isinstance(value, np.ndarray) else value
    parts = value if isinstance(value, list | tuple) else getattr(value, "__dict__", value)
    parts = list(parts.values()) if isinstance(parts, dict) else parts
    if not depth or not isinstance(parts, list | tuple):
        return None
    return len(parts), *(size_of(part, depth - 1) for part in parts[:16])


def exhausted(places: list[str], obstacle: str) -> MemoryError:
    loops = f"the loop at {places[0]}" if len(places) == 1 else f"the loops at {', and at '.join(places)}"
    allowed = (
        f"{limit(True) / _LAST_SHARE / 1e6:,.4g} MB that {'TANGENTIAL_MEMORY allows' if setting() else 'are free'}"
    )
    cause = f"and cannot be checkpointed: {obstacle}" if obstacle else "even with checkpoints"
    fix = "allow more memory, or keep less from each turn of the loop"
    return MemoryError(f"the derivative of {loops} needs more than the {allowed}, {cause}\nhelp: {fix}")
