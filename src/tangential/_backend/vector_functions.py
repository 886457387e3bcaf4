"""`sin`, `cos` and `pow` of whole vectors, as support code that vectorized loops call. They need fused multiply-add.

`sin` and `cos` are within 2 ULP. `pow` is within 1, so it is exact wherever the result is a float. All work in double
precision, and no lane's result depends on another's.

The polynomials are made as in `vector_math.py`. Lowest power first, in z = x², they approximate:

    sin     (sin(x) - x) / x³                   for |x| <= π/4
    cos     (cos(x) - 1 + x²/2) / x⁴            for |x| <= π/4
    atanh   2 (atanh(x) - x - x³/3) / x⁵        for |x| <= 3 - 2√2
"""

import math

from tangential._backend import vector_math
from tangential._backend.float_writer import FloatWriter, Operand
from tangential._backend.symbols import LINKED, SCALAR, SUPPORT, VECTORS

NAMES = ("sin", "cos", "pow", "sinf", "cosf", "powf")
LARGEST_ANGLE = 2.0**30  # beyond which the C library takes over
HALF_PI = (1.5707963267948966, 6.123233995736766e-17, -1.4973849048591698e-33)  # as a sum
TWO_THIRDS = (2 / 3, 3.700743415417188e-17)

# fmt: off
COEFFICIENTS = {
    "sin": (
        -0.16666666666666666, 0.008333333333333331, -0.00019841269841265065, 2.7557319219339167e-06,
        -2.5052106232447578e-08, 1.6058531618986147e-10, -7.586697117706918e-13,
    ),
    "cos": (
        0.041666666666666664, -0.0013888888888887398, 2.480158729876569e-05, -2.7557317271729793e-07,
        2.08761462684032e-09, -1.1382632425521717e-11,
    ),
    "atanh": (
        0.4, 0.28571428571429364, 0.22222222221656232, 0.18181818335314404, 0.15384594970895457, 0.13334804238225345,
        0.11706248540922386, 0.11723051028097753,
    ),
}
# fmt: on

_SIGN = -(2**63)


def _sine(w: FloatWriter, x: str, quarters: int) -> str:
    """sin(x + quarters π/2), for 0 or 1 quarter."""
    size, shifter = w.intrinsic("fabs", x), 1.5 * 2**52 + quarters
    shifted = w.multiply_add(size, 2 / math.pi, shifter)
    k, quadrant, r = w.real("fsub", shifted, shifter), w.to_bits(shifted), size
    for part in HALF_PI:
        r = w.multiply_add(k, -part, r)
    z = w.real("fmul", r, r)
    sine = w.multiply_add(w.real("fmul", r, z), w.polynomial(z, COEFFICIENTS["sin"]), r)
    cosine = w.multiply_add(z, w.multiply_add(z, w.polynomial(z, COEFFICIENTS["cos"]), -0.5), 1.0)
    chosen = w.select(w.integer("icmp eq", w.integer("and", quadrant, 1), 0), sine, cosine)
    sign = w.integer("shl", quadrant, 62)
    sign = sign if quarters else w.integer("xor", sign, w.to_bits(x))
    return w.from_bits(w.integer("xor", w.to_bits(chosen), w.integer("and", sign, _SIGN)))


def _add(w: FloatWriter, large: Operand, small: str) -> tuple[str, str]:
    """The sum, and its rounding error."""
    total = w.real("fadd", large, small)
    return total, w.real("fadd", w.real("fsub", large, total), small)


def _multiply(w: FloatWriter, left: str, right: Operand) -> tuple[str, str]:
    """The product, and its rounding error."""
    product = w.real("fmul", left, right)
    return product, w.multiply_add(left, right, w.real("fsub", -0.0, product))


def _long_log(w: FloatWriter, x: str) -> tuple[str, str]:
    """log(x) to 64 bits, as a sum: k log(2) + 2 atanh(s), where s = f / (2 + f)."""
    k, f = vector_math.reduce_log(w, x)
    divisor, divisor_error = _add(w, 2.0, f)
    inverse = w.real("fdiv", 1.0, divisor)
    s = w.real("fmul", f, inverse)
    minus = w.real("fsub", -0.0, s)
    s_error = w.real("fmul", w.multiply_add(minus, divisor_error, w.multiply_add(minus, divisor, f)), inverse)

    z, z_error = _multiply(w, s, s)
    cube, cube_error = _multiply(w, z, s)
    term, rest = _multiply(w, cube, TWO_THIRDS[0])
    rest = w.multiply_add(w.multiply_add(z_error, s, cube_error), TWO_THIRDS[0], rest)
    rest = w.multiply_add(s_error, w.polynomial(z, (2.0, 2.0, 2.0)), rest)

    high, low = w.split_log_two()
    total, first_error = _add(w, w.real("fmul", k, high), w.real("fadd", s, s))
    total, second_error = _add(w, total, term)
    rest = w.real("fadd", w.multiply_add(k, low, rest), w.real("fadd", first_error, second_error))
    series = w.multiply_add(z, w.polynomial(z, COEFFICIENTS["atanh"]), TWO_THIRDS[1])
    return _add(w, total, w.multiply_add(cube, series, rest))


def _long_exp(w: FloatWriter, x: str, tail: str) -> str:
    k, exponent = vector_math.nearest_power_of_two(w, x, 2 * w.bias)
    high, low = w.split_log_two()
    r, tail = _add(w, w.multiply_add(k, -high, x), w.multiply_add(k, -low, tail))
    large, error = _add(w, 1.0, r)
    series = w.polynomial(r, vector_math.COEFFICIENTS["exp", 64])
    small = w.multiply_add(w.real("fmul", r, r), series, w.multiply_add(tail, large, error))
    return vector_math.assemble_exp(w, x, exponent, small, large)


def _power(w: FloatWriter, x: str, y: str) -> str:
    size = w.intrinsic("fabs", x)
    logarithm, tail = _long_log(w, size)
    is_finite = w.real("fcmp olt", size, math.inf)
    logarithm = w.select(w.real("fcmp oeq", size, 0.0), -math.inf, w.select(is_finite, logarithm, size))
    product, error = _multiply(w, y, logarithm)
    result = _long_exp(w, product, w.multiply_add(y, tail, error))

    half = w.real("fmul", y, 0.5)
    is_odd = w.real("fcmp oeq", w.intrinsic("fabs", w.real("fsub", half, w.intrinsic("trunc", half))), 0.5)
    is_fraction = w.real("fcmp une", y, w.intrinsic("trunc", y))
    result = w.select(w.real("fcmp oeq", size, 1.0), 1.0, result)
    result = w.select(is_odd, w.intrinsic("copysign", result, x), result)
    is_complex = w.logic("and", is_fraction, w.logic("and", w.real("fcmp olt", x, 0.0), is_finite))
    return w.select(w.real("fcmp oeq", y, 0.0), 1.0, w.select(is_complex, math.nan, result))


def _beyond_range(w: FloatWriter, name: str, x: str, result: str) -> str:
    """Blocks that give `%result`, with the C library's value in each lane whose angle is huge."""
    is_huge = w.real("fcmp ogt", w.intrinsic("fabs", x), LARGEST_ANGLE)
    lines = [f"%any = call i1 @llvm.vector.reduce.or.v{w.lanes}i1({w.truths} {is_huge})"]
    lines += ["br i1 %any, label %slow, label %end", "slow:"]
    values = "poison"
    for lane in range(w.lanes):
        lines += [
            f"%angle{lane} = extractelement {w.type} {x}, i64 {lane}",
            f"%value{lane} = call double @{LINKED}{SCALAR}{name}(double %angle{lane}) cold",
            f"%values{lane} = insertelement {w.type} {values}, double %value{lane}, i64 {lane}",
        ]
        values = f"%values{lane}"
    lines += [f"%mixed = select {w.truths} {is_huge}, {w.type} {values}, {w.type} {result}", "br label %end", "end:"]
    return "\n".join([*lines, f"%result = phi {w.type} [{result}, %start], [%mixed, %slow]", ""])


def symbol(name: str, width: int) -> str:
    """`width` is that of a vector, in bits."""
    return f"@{SUPPORT}{name}{VECTORS}{width}"


def _definition(name: str, width: int) -> str:
    is_single, stem = name.endswith("f"), name.removesuffix("f")
    w = FloatWriter(64, True, width // (32 if is_single else 64))
    outer, parameters = w.vector("float" if is_single else "double"), ("%x", "%y")[: 1 + (stem == "pow")]
    x, *y = [w.emit(f"fpext {outer} {each} to {w.type}") if is_single else each for each in parameters]
    result, blocks = _power(w, x, *y) if y else _sine(w, x, stem == "cos"), ""
    if not y:
        result, blocks = "%result", _beyond_range(w, stem, x, result)
    if is_single:
        result, blocks = "%single", f"{blocks}%single = fptrunc {w.type} {result} to {outer}\n"
    heading = f"{outer} {symbol(name, width)}({', '.join(f'{outer} {each}' for each in parameters)})"
    attributes = f'nounwind "prefer-vector-width"="{width}" "min-legal-vector-width"="{width}"'
    return f"define {heading} {attributes} {{\nstart:\n{w.body()}{blocks}ret {outer} {result}\n}}\n"


def definitions(width: int) -> str:
    scalars = [f"declare double @{LINKED}{SCALAR}{name}(double) nounwind\n" for name in ("sin", "cos")]
    return "".join([*scalars, *(_definition(name, width) for name in NAMES)])
