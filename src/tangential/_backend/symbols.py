"""Finds, by name, what object code refers to outside itself: CPython, NumPy, the C library, BLAS and SciPy."""

from __future__ import annotations

import ctypes
import importlib
import re
from collections.abc import Callable
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from tangential._platform.libraries import find, libraries_of_numpy, system_symbol, vector_library

SUPPORT = "tangential.support."  # defined by the code in `native/`
OPTIMIZED = "_optimized"  # after one of those names, for the version that is called in loops
VECTORS = "_vectors"  # likewise, and then a number of bits, for a function of whole vectors
LINKED = "tangential.linked."  # found here
SPECIAL = "special_"  # after LINKED, for a function of `scipy.special`
KERNEL = "kernel_"  # after LINKED, for a generalized ufunc of NumPy, with the letters of its types last
VECTOR = "vector"  # after LINKED, for a function of libmvec
SCALAR = "scalar_"  # after LINKED, for a function of the C library that a program may also declare in its own way

# fmt: off
C_FUNCTIONS = frozenset({
    "fmod", "pow", "hypot", "cbrt", "exp2", "expm1", "log2", "log10", "log1p", "erf", "erfc",
    "sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "asinh", "acosh", "atanh",
})
# fmt: on
_IMPLIED = ("floor", "ceil", "trunc", "rint", "sqrt", "fma", "ldexp", "exp", "log")  # LLVM may call these too

_NUMPY_API = {"PyArray_Type": 2, "PyArray_NewFromDescr": 94}
_NUMPY_API |= {"PyArray_DescrConverter": 174, "PyArray_SetBaseObject": 282}
_BLAS_SPELLINGS = ("scipy_{}_64_", "{}_64_", "{}$NEWLAPACK$ILP64", "scipy_{}_", "{}_")
_NUMPY_CORE = "numpy._core._multiarray_umath"

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_raise_pending = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyErr_Occurred", ctypes.pythonapi))
_raw_calloc = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)(
    ("PyMem_RawCalloc", ctypes.pythonapi)
)


def permanent_words(count: int) -> ctypes.Array[ctypes.c_uint64]:
    """Zeros that are never freed, since native code may still use them while the interpreter shuts down."""
    return (ctypes.c_uint64 * count).from_address(_raw_calloc(count, 8))


def holder_of(symbol: str) -> tuple[str, str]:
    """The name and LLVM definition of a word that holds a symbol's address, which code must load to have it.

    On Windows, LLVM takes any address that code uses directly to be within 2 GB.
    """
    name = f"@address.{symbol.rpartition('.')[2]}"
    return name, f"{name} = private externally_initialized constant ptr {symbol}"


def names_in(object_code: bytes, prefix: str) -> set[str]:
    return {name.decode() for name in re.findall(re.escape(prefix.encode()) + rb"(\w+)\0", object_code)}


def link(object_code: bytes) -> None:
    """LLVM aborts the process at a symbol that it cannot find, so each is looked up here first."""
    for name in names_in(object_code, LINKED):
        llvm.add_symbol(LINKED + name, address(name))


def link_c_library() -> None:
    """These keep their own names, so that LLVM knows them. Left to itself it might take an old C library's."""
    mathematics = [name + letter for name in (*C_FUNCTIONS, *_IMPLIED) for letter in ("", "f")]
    for name in (*mathematics, "memcpy", "memmove", "memset", "__chkstk"):
        if found := system_symbol(name):
            llvm.add_symbol(name, found)


@cache
def address(name: str) -> int:
    if name == "state":
        return ctypes.addressof(permanent_words(8))
    if name in _NUMPY_API:
        table = _unwrap(importlib.import_module(_NUMPY_CORE)._ARRAY_API)
        return ctypes.c_uint64.from_address(table + 8 * _NUMPY_API[name]).value
    if name in ("dgemm", "sgemm", "dgemv", "sgemv"):
        return _blas(name)
    if name.startswith(SPECIAL):
        # `cython_special` lacks Hurwitz's zeta.
        ufunc = getattr(importlib.import_module("scipy.special._ufuncs"), name.removeprefix(SPECIAL))
        return _loop_of(ufunc, "d" * ufunc.nargs)
    if name.startswith(KERNEL):
        name, _, letters = name.removeprefix(KERNEL).rpartition("_")
        home = "numpy.fft._pocketfft_umath" if "fft" in name else "numpy.linalg._umath_linalg"
        return _loop_of(getattr(importlib.import_module(home), name), letters)
    if name.startswith(VECTOR) and (library := vector_library()):
        found = find([name.removeprefix(VECTOR)], [library])
    else:
        found = system_symbol(name.removeprefix(SCALAR))
    if found is None:
        raise OSError(f"compiled code needs the function `{name}`, which this system lacks")
    return found


def _unwrap(capsule: object) -> int:
    return int(_capsule_pointer(capsule, _capsule_name(capsule)))


def _blas(name: str) -> int:
    """NumPy's own if possible: SciPy carries another copy, and their two sets of spinning threads slow each other."""
    libraries = libraries_of_numpy(str(importlib.import_module(_NUMPY_CORE).__file__))
    found = find([spelling.format(name) for spelling in _BLAS_SPELLINGS], libraries)
    return found or _unwrap(importlib.import_module("scipy.linalg.cython_blas").__pyx_capi__[name])


class _Ufunc(ctypes.Structure):
    _fields_ = (
        ("object", ctypes.c_char * object.__basicsize__),
        ("arities", ctypes.c_int * 4),
        ("loops", ctypes.POINTER(ctypes.c_uint64)),
        ("data", ctypes.POINTER(ctypes.c_uint64)),
    )


def _loop_of(ufunc: Any, letters: str) -> int:
    """The address of two words: the ufunc's loop for these types, and its data."""
    fields = _Ufunc.from_address(id(ufunc))
    index = ufunc.types.index(f"{letters[: ufunc.nin]}->{letters[ufunc.nin :]}")
    pair = permanent_words(2)
    pair[:] = [fields.loops[index], fields.data[index] if fields.data else 0]
    return ctypes.addressof(pair)


def ignoring_special_errors(object_code: bytes, function: Callable[..., Any]) -> Callable[..., Any]:
    """An entry of the object code, which takes no notice of `scipy.special.errstate`, as of `np.errstate`.

    SciPy's loops report to the interpreter directly, and they also run for slopes and for values that are discarded.
    """
    if (LINKED + SPECIAL).encode() not in object_code:
        return function
    special = importlib.import_module("scipy.special")
    quiet = dict.fromkeys(special.geterr(), "ignore")
    usual = quiet | {"memory": "raise"}

    def call(*arguments: Any) -> Any:
        if special.geterr() not in (usual, quiet):
            with special.errstate(all="ignore"):
                return function(*arguments)
        try:
            result = function(*arguments)
            _raise_pending()  # which there may be if the function itself has called `seterr`
        except SystemError as error:
            raise error.__cause__ if isinstance(error.__cause__, special.SpecialFunctionError) else error from None
        return result

    return call
