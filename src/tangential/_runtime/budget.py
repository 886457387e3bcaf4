"""How much memory a call that has a tape may use, and what it does when that runs out."""

from __future__ import annotations

import contextlib
import functools
import math
import os
import re
import time
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tangential._backend.native.layout import NO_ROOM

_SHARE, _LAST_SHARE = 0.6, 0.9  # of what is free. The C library and Python need some of any budget.
_SECONDS_BETWEEN_LOOKS = 1.0
_SIZE = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)
# For each version of control groups: their folder, and the names of the limit, the use, and the part that is idle.
_GROUPS = {
    "": ("/sys/fs/cgroup", "memory.max", "memory.current", "inactive_file"),
    "memory": ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}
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


def _table(path: Path) -> dict[str, int]:
    return {words[0]: int(words[1]) for words in map(str.split, path.read_text("ascii").splitlines())}


def _free_in_groups(root: Path) -> Iterator[int]:
    """A container or a batch system may limit this process's control group, or any above it."""
    for _, controllers, group in (line.split(":", 2) for line in (root / "proc/self/cgroup").read_text().splitlines()):
        for top, most, used, idle in (_GROUPS[each] for each in controllers.split(",") if each in _GROUPS):
            for folder in (root / top[1:] / each for each in (Path(group[1:]), *Path(group[1:]).parents)):
                with contextlib.suppress(OSError, ValueError):  # it is not there, or has no limit
                    room = int((folder / most).read_text()) - int((folder / used).read_text())
                    yield room + _table(folder / "memory.stat").get(idle, 0)


def free_memory(root: Path = Path("/")) -> int:
    if not (root / "proc/meminfo").exists():
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    amounts = [1024 * _table(root / "proc/meminfo")["MemAvailable:"]]
    with contextlib.suppress(OSError):
        amounts += _free_in_groups(root)
    return min(amounts)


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
