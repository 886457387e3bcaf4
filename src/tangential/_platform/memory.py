"""How much memory this process could still take."""

import contextlib
import ctypes
import os
import sys
from collections.abc import Iterator
from pathlib import Path

# For each version of control groups: their folder, and the names of the limit, the use, and the part that is idle.
_GROUPS = {
    "": ("/sys/fs/cgroup", "memory.max", "memory.current", "inactive_file"),
    "memory": ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def free_memory() -> int:
    if sys.platform == "win32":
        # A MEMORYSTATUSEX, which starts with its size. What can be committed may be less than what is free.
        status = (ctypes.c_uint64 * 8)(64)
        if not ctypes.windll.kernel32.GlobalMemoryStatusEx(status):
            raise ctypes.WinError()
        return int(min(status[2], status[4]))
    if Path("/proc/meminfo").exists():
        return free_on_linux(Path("/"))
    percent = ctypes.c_int(100)
    if sys.platform == "darwin":  # the figure that `memory_pressure` prints
        size, nothing = ctypes.c_size_t(ctypes.sizeof(percent)), ctypes.c_size_t(0)
        ctypes.CDLL(None).sysctlbyname(
            b"kern.memorystatus_level", ctypes.byref(percent), ctypes.byref(size), None, nothing
        )
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") * percent.value // 100


def free_on_linux(root: Path) -> int:
    amounts = [1024 * _table(root / "proc/meminfo")["MemAvailable:"]]
    with contextlib.suppress(OSError):
        amounts += _free_in_groups(root)
    return min(amounts)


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
