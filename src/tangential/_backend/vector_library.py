"""The vector versions of the C library's functions, where there are any: glibc's libmvec, on x86-64.

They are within 4 ULP, and NumPy uses the same code on AVX-512. Functions that users expect exact values of, such as
`log10` and `cbrt`, are left to the scalar versions.
"""

from __future__ import annotations

import ctypes
from functools import cache
from typing import NamedTuple

from tangential._backend.symbols import LINKED, VECTOR, vector_library
from tangential._backend.target import Target


class Variant(NamedTuple):
    symbol: str
    declaration: str
    attributes: str  # for a call of the scalar function, by its linked name


@cache
def variant_of(name: str, type: str, arity: int, target: Target) -> Variant | None:
    """`name` is the scalar function's in C, and `type` is LLVM's."""
    library: ctypes.CDLL | None = vector_library() if target.is_x86 else None
    letter, bits = ("e", 512) if target.has_masks else ("d", 256) if target.has_avx2 else ("b", 128)
    lanes = bits // (64 if type == "double" else 32)
    layout = f"N{lanes}{'v' * arity}"
    shape = f"{layout}_{name}"
    if library is None or not hasattr(library, f"_ZGV{letter}{shape}"):
        return None
    symbol, vector = f"{LINKED}{VECTOR}_ZGV{letter}{shape}", f"<{lanes} x {type}>"
    declaration = f"declare {vector} @{symbol}({', '.join([vector] * arity)}) nounwind willreturn memory(none)"
    return Variant(
        f"@{symbol}", declaration, f' "vector-function-abi-variant"="_ZGV_LLVM_{layout}_{LINKED}{name}({symbol})"'
    )
