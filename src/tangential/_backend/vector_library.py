"""The vector versions of the C library's functions: our own `sin`, `cos` and `pow`, and the rest of glibc's libmvec.

The latter are within 4 ULP, and NumPy uses the same code on AVX-512. Functions that users expect exact values of, such
as `log10` and `cbrt`, are left to the scalar versions.
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from tangential._backend import vector_functions
from tangential._backend.symbols import LINKED, VECTOR
from tangential._backend.target import Target
from tangential._platform.libraries import vector_library


class Variant(NamedTuple):
    symbol: str
    declaration: str
    attributes: str  # for a call of the scalar function, by its linked name


@cache
def variant_of(name: str, type: str, arity: int, target: Target) -> Variant | None:
    """`name` is the scalar function's in C, and `type` is LLVM's."""
    width = target.vector_width
    letter = {512: "e", 256: "d", 128: "b"}[width]
    lanes = width // (64 if type == "double" else 32)
    layout, vector = f"N{lanes}{'v' * arity}", f"<{lanes} x {type}>"
    if name in vector_functions.NAMES and target.has_fma:
        symbol = vector_functions.symbol(name, width).removeprefix("@")
    elif target.is_x86 and target.system == "linux" and hasattr(vector_library(), f"_ZGV{letter}{layout}_{name}"):
        symbol = f"{LINKED}{VECTOR}_ZGV{letter}{layout}_{name}"
    else:
        return None
    declaration = f"declare {vector} @{symbol}({', '.join([vector] * arity)}) nounwind willreturn memory(none)"
    return Variant(
        f"@{symbol}", declaration, f' "vector-function-abi-variant"="_ZGV_LLVM_{layout}_{LINKED}{name}({symbol})"'
    )
