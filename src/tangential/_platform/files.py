"""Where files belong, who may have written them, and locking and replacing them."""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO, TypeVar

if sys.platform != "win32":
    import fcntl

T = TypeVar("T")
_WAITS = [0.002 * 1.25**attempt for attempt in range(25)]  # two seconds in all


def cache_folder() -> Path:
    if sys.platform == "win32":
        return _local_data() / "cache"
    if sys.platform == "darwin":
        return Path.home() / "Library" / "Caches" / "tangential"
    base = Path(os.environ.get("XDG_CACHE_HOME", ""))
    return (base if base.is_absolute() else Path.home() / ".cache") / "tangential"


def _local_data() -> Path:
    return Path(os.environ.get("LOCALAPPDATA") or Path.home() / "AppData" / "Local", "tangential")


def others_may_write(file: BinaryIO) -> bool:
    """As far as its status tells. On Windows that is not at all, and `secret` serves instead."""
    status = os.fstat(file.fileno())
    return sys.platform != "win32" and (status.st_uid != os.geteuid() or bool(status.st_mode & 0o022))


@cache
def secret() -> bytes:
    """On Windows, a key to sign files with. It is kept in the user's profile, which others cannot read."""
    if sys.platform != "win32":
        return b""
    path = _local_data() / "key"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder, suppress(FileExistsError):
            Path(folder, "key").write_bytes(os.urandom(32))
            Path(folder, "key").rename(path)
    return path.read_bytes() or os.urandom(32)


def lock(file: BinaryIO) -> None:
    """Until the file is closed, or its process dies. Raises BlockingIOError if it is held.

    Windows needs none to protect a file, since one that is open cannot be deleted.
    """
    if sys.platform != "win32":
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def patiently(action: Callable[..., T], *arguments: object) -> T:
    """Windows refuses to touch a file that is in use, as it is for a moment by a reader or a virus scanner."""
    for wait in _WAITS if sys.platform == "win32" else ():
        with suppress(PermissionError):
            return action(*arguments)
        time.sleep(wait)
    return action(*arguments)


def is_standard(module: str) -> bool:
    """Whether a module is the standard library's. A user's `wave.py` is not."""
    package = module.partition(".")[0]
    if package == "builtins" or package not in sys.stdlib_module_names:
        return package == "builtins"
    path = getattr(sys.modules.get(package), "__file__", None)
    return path is None or _is_standard_file(path)


@cache
def _is_standard_file(name: str) -> bool:
    # Homebrew's `sys.base_prefix` is a link, which its modules' paths do not go through.
    path, home = Path(name).resolve(), Path(os.__file__).resolve().parent
    is_inside = path.is_relative_to(home) and "site-packages" not in path.relative_to(home).parts
    return is_inside or path.parent.name in ("lib-dynload", "DLLs")
