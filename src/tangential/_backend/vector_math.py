"""`exp`, `log` and `tanh` as LLVM IR that inlines into a loop and vectorizes with it.

The definitions have no branches, tables or fast-math flags, so a scalar call and a vector lane give the same bits.
They are within 2 ULP over the whole range, subnormals included. Scalar recurrences wait on their latency, so
polynomials are evaluated as trees (Estrin's scheme), and special values are chosen by one `select` at the end.

Each polynomial interpolates a smooth remainder at Chebyshev points, by `mpmath.chebyfit` at 50 digits. The tests
derive every coefficient again. Lowest power first, they approximate:

    exp     (exp(r) - 1 - r) / r²           for |r| <= log(2) / 2
    log     (log(1 + f) - f) / f²           for √½ <= 1 + f <= √2
    tanh    (tanh(x) - x) / x³, in x²       for |x| <= TANH_SERIES_LIMIT
"""

import math
from functools import cache

from tangential._backend.float_writer import FloatWriter

NAMES = ("exp", "log", "tanh")
TANH_SERIES_LIMIT = 0.625

# fmt: off
COEFFICIENTS = {
    ("exp", 32): (0.5, 0.16666578, 0.041666556, 0.008363173, 0.0013926176),
    ("exp", 64): (
        0.5000000000000001, 0.16666666666666669, 0.041666666666624164, 0.008333333333330065, 0.0013888888917196719,
        0.00019841269863040545, 2.4801521322368692e-05, 2.7557268480310024e-06, 2.7620075879983367e-07,
        2.5100375832561234e-08,
    ),
    ("log", 32): (
        -0.49999997, 0.3333333, -0.2500078, 0.20001234, -0.16626646, 0.14204855, -0.13127555, 0.12722673, -0.07673641,
    ),
    ("log", 64): (
        -0.5, 0.3333333333333337, -0.24999999999999434, 0.19999999999975535, -0.16666666666809152, 0.14285714290226392,
        -0.12499999988229632, 0.1111111072996344, -0.10000000293648051, 0.09090926519529235, -0.08333341859605121,
        0.07691846251495121, -0.07142178144931366, 0.06673746435165462, -0.06266871141028912, 0.05825070238646302,
        -0.053492389973253424, 0.054081381753003616, -0.06207496038793952, 0.05647814073538777, -0.02432617491821441,
    ),
    ("tanh", 32): (-0.33333328, 0.1333277, -0.053850908, 0.02099718, -0.006096714),
    ("tanh", 64): (
        -0.3333333333333333, 0.13333333333333042, -0.05396825396789699, 0.021869488519008305, -0.008863235103240878,
        0.0035921217511549622, -0.0014557754120478055, 0.0005896606577757043, -0.0002375906496055562,
        9.257116129556769e-05, -3.12011014257974e-05, 6.485163482793113e-06,
    ),
}
# fmt: on


def nearest_power_of_two(w: FloatWriter, x: str, bias: int) -> tuple[str, str]:
    """The k for which 2^k is nearest exp(x), and an integer whose low bits are k + bias."""
    # Adding this rounds to an integer and leaves it in the low bits. Before AVX-512, no vector instruction
    # converts between doubles and 64-bit integers.
    shifter = 1.5 * 2**w.mantissa_bits + bias
    shifted = w.multiply_add(x, 1 / math.log(2), shifter)
    return w.real("fsub", shifted, shifter), w.to_bits(shifted)


def _reduce_exp(w: FloatWriter, x: str, bias: int) -> tuple[str, str]:
    """Write exp(x) as 2^k (1 + q). Return an integer whose low bits are k + bias, and q."""
    k, exponent = nearest_power_of_two(w, x, bias)
    high, low = w.split_log_two()
    r = w.multiply_add(k, -low, w.multiply_add(k, -high, x))
    square, coefficients = w.real("fmul", r, r), COEFFICIENTS["exp", w.bits]
    leading = w.multiply_add(square, w.polynomial(r, coefficients[:2]), r)
    return exponent, w.multiply_add(w.real("fmul", square, square), w.polynomial(r, coefficients[2:]), leading)


def assemble_exp(w: FloatWriter, x: str, exponent: str, small: str, large: str | None = None) -> str:
    """exp(x), which is 2^k (large + small) unless it is out of range. `exponent` has twice the usual bias."""
    # 2^k is applied in two halves, so that overflow and subnormals come from an ordinary multiplication.
    half = w.integer("lshr", exponent, 1)
    first, second = w.power_of_two(half), w.power_of_two(w.integer("sub", exponent, half))
    beyond = w.real("fcmp ogt", w.intrinsic("fabs", x), (w.bias + w.mantissa_bits + 1) * math.log(2))
    # Some processors take a hundred cycles to underflow, so a result that is discarded must not.
    first = w.select(beyond, 0.0, first)
    scaled = w.real("fmul", w.multiply_add(small, first, w.real("fmul", large, first) if large else first), second)
    return w.select(beyond, w.select(w.real("fcmp ogt", x, 0.0), math.inf, 0.0), scaled)


def _exp(w: FloatWriter, x: str) -> str:
    return assemble_exp(w, x, *_reduce_exp(w, x, 2 * w.bias))


def reduce_log(w: FloatWriter, x: str) -> tuple[str, str]:
    """Write x as 2^k (1 + f), with 1 + f in [√½, √2). Return k and f."""
    whole = 2.0**w.mantissa_bits
    subnormal = w.real("fcmp olt", x, 2.0 ** (1 - w.bias))
    normal = w.to_bits(w.select(subnormal, w.real("fmul", x, whole), x))
    lowest = w.encoding(math.sqrt(0.5))
    offset = w.integer("add", normal, w.encoding(1.0) - lowest)
    f = w.real("fsub", w.from_bits(w.integer("add", w.integer("and", offset, int(whole) - 1), lowest)), 1.0)
    shifted = w.from_bits(w.integer("or", w.integer("lshr", offset, w.mantissa_bits), w.encoding(whole)))
    return w.real("fsub", shifted, w.select(subnormal, whole + w.bias + w.mantissa_bits, whole + w.bias)), f


def _log(w: FloatWriter, x: str) -> str:
    k, f = reduce_log(w, x)
    high, low = w.split_log_two()
    small = w.multiply_add(w.real("fmul", f, f), w.polynomial(f, COEFFICIENTS["log", w.bits]), w.real("fmul", k, low))
    total = w.real("fadd", w.multiply_add(k, high, f), small)

    special = w.select(w.real("fcmp oeq", x, 0.0), -math.inf, w.select(w.real("fcmp olt", x, 0.0), math.nan, x))
    ordinary = w.emit(f"and i1 {w.real('fcmp ogt', x, 0.0)}, {w.real('fcmp olt', x, math.inf)}")
    return w.select(ordinary, total, special)


def _tanh(w: FloatWriter, x: str) -> str:
    # Past 20 the result rounds to 1. A NaN fails both comparisons, and comes out through the exponential.
    size = w.intrinsic("fabs", x)
    size = w.select(w.real("fcmp ogt", size, 20.0), 20.0, size)

    # 1 - 2 / (exp(2x) + 1) cancels near zero, where the series takes over.
    exponent, q = _reduce_exp(w, w.real("fadd", size, size), w.bias)
    scale = w.power_of_two(exponent)
    far = w.real("fsub", 1.0, w.real("fdiv", 2.0, w.multiply_add(q, scale, w.real("fadd", scale, 1.0))))
    square = w.real("fmul", size, size)
    near = w.multiply_add(w.real("fmul", size, square), w.polynomial(square, COEFFICIENTS["tanh", w.bits]), size)
    return w.intrinsic("copysign", w.select(w.real("fcmp olt", size, TANH_SERIES_LIMIT), near, far), x)


@cache
def definition(name: str, bits: int, fused: bool) -> str:
    """LLVM IR that defines `@tg.<name>.f<bits>`. `fused` says that the target has fused multiply-add.

    It needs no `declare` lines: LLVM's parser declares the intrinsics that it meets.
    """
    writer = FloatWriter(bits, fused)
    result = {"exp": _exp, "log": _log, "tanh": _tanh}[name](writer, "%x")
    header = f"define internal {writer.type} @tg.{name}.f{bits}({writer.type} %x) alwaysinline nounwind"
    return f"{header} {{\n{writer.body()}  ret {writer.type} {result}\n}}\n"
