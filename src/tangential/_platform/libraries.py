"""The shared libraries that compiled code calls."""

import ctypes
import os
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path

# Its `longjmp` unwinds only if `setjmp` was given a frame. Compiled code has no tables for that.
_WINDOWS_NAMES = {"_setjmp": "__intrinsic_setjmp", "_longjmp": "longjmp", "hypotf": "_hypotf"}


def find(names: Iterable[str], libraries: Iterable[ctypes.CDLL]) -> int | None:
    """The address of the first of these symbols that a library has."""
    found = (getattr(library, name, None) for name in names for library in libraries)
    return next((ctypes.cast(each, ctypes.c_void_p).value for each in found if each is not None), None)


@cache
def _system_libraries() -> list[ctypes.CDLL]:
    others = ("ucrtbase", "kernel32", "ntdll") if sys.platform == "win32" else ()
    return [ctypes.pythonapi, *map(ctypes.CDLL, others)]


def system_symbol(name: str) -> int | None:
    """The address of something in CPython, the C library or the system's own interface."""
    return find([_WINDOWS_NAMES.get(name, name) if sys.platform == "win32" else name], _system_libraries())


def libraries_of_numpy(extension: str) -> list[ctypes.CDLL]:
    """Where to look for what this file of NumPy's links to. Windows does not search a library's dependencies."""
    bundled = Path(extension).parents[2].glob("numpy.libs/*blas*.dll")
    return [ctypes.CDLL(str(path)) for path in (extension, *bundled)]


@cache
def vector_library() -> ctypes.CDLL | None:
    """glibc's libmvec."""
    try:
        return ctypes.CDLL("libmvec.so.1") if sys.platform == "linux" else None
    except OSError:
        return None


def vector_library_version() -> str:
    if sys.platform == "linux" and vector_library():
        return os.confstr("CS_GNU_LIBC_VERSION") or ""
    return ""
