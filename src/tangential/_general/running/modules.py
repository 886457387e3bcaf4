"""What the general tier may assume of code, by the module that it comes from."""

from __future__ import annotations

import enum
import functools

from tangential._platform.files import is_standard


class Trust(enum.Enum):
    PURE = enum.auto()  # it changes only what it is given, and may be run again
    INSPECTS = enum.auto()  # it looks at code, and makes no numbers
    SINK = enum.auto()  # it shows what it is given to a person, and gives nothing back
    CLOCK = enum.auto()
    THREADS = enum.auto()
    READS = enum.auto()  # it has effects outside, and leaves arrays alone
    UNKNOWN = enum.auto()


_STANDARD = {
    Trust.PURE: """builtins abc array binascii bisect cmath codecs collections contextvars copy copyreg datetime decimal
        functools heapq itertools json math operator pickle random re sre statistics string struct sys types typing
        unicodedata weakref zlib hashlib blake2 md5 sha1 sha2 sha3 sha256 sha512""",
    Trust.INSPECTS: "dis gc importlib frozen_importlib inspect linecache pkgutil traceback warnings py_warnings",
    Trust.SINK: "logging",
    Trust.CLOCK: "time",
    Trust.THREADS: "asyncio concurrent multiprocessing queue thread threading",
    Trust.UNKNOWN: "ctypes",
}
_OTHERS = {
    Trust.PURE: "bottleneck numpy pandas scipy sklearn uarray xxhash",
    Trust.SINK: "IPython ipykernel matplotlib",
    Trust.THREADS: "dask distributed",
}
# Their Python gets no hooks: other threads are in it, or it is a thin cover over something that has no derivative.
_STANDARD_AS_IT_IS = "abc codecs ctypes io ntpath os pathlib posixpath re shutil socket subprocess tempfile"
_OTHERS_AS_IT_IS = "jax jaxlib numba torch"
_IMMUTABLE_TYPE, _HEAP_TYPE = 1 << 8, 1 << 9
_OURS_WITH_HOOKS = "tangential._protocols", "tangential._general.formulas"


def _package(module: str) -> tuple[str, bool]:
    """A C module of the standard library counts as the one that it serves."""
    package = module.partition(".")[0]
    return (package.lstrip("_"), True) if is_standard(module) else (package, False)


@functools.cache
def trust_in(module: str) -> Trust:
    package, standard = _package(module)
    found = (trust for trust, names in (_STANDARD if standard else _OTHERS).items() if package in names.split())
    return next(found, Trust.READS if standard else Trust.UNKNOWN)


@functools.cache
def runs_as_it_is(module: str) -> bool:
    if module.startswith("tangential._"):
        return not module.startswith(_OURS_WITH_HOOKS)
    package, standard = _package(module)
    is_listed = package in (_STANDARD_AS_IT_IS if standard else _OTHERS_AS_IT_IS).split()
    return is_listed or trust_in(module) in (Trust.INSPECTS, Trust.SINK, Trust.THREADS)


def is_written_in_c(cls: type) -> bool:
    has_own_allocator = getattr(vars(cls).get("__new__"), "__self__", None) is cls
    return cls.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) != _HEAP_TYPE or has_own_allocator
