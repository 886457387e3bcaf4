"""The derivatives of the Bessel functions in their order, and of Hurwitz's zeta in its exponent, which SciPy lacks.

This is compiled by `formulas.py`. Every function ends, whatever its arguments. The public ones are primitives.

A Bessel function is an integral of exp(x f(w) - order w), where f is sinh or cosh (DLMF 10.9.17-18, 10.32.9, 10.32.12),
so each derivative in the order only adds a factor of -w. The paths go through the saddle points and then downhill, so
nothing cancels, at any order and argument. A step d from a saddle changes the exponent by

    height (cosh d - 1) + order (sinh d - d),    where height = x f(saddle).
"""

import math

from numpy.polynomial.legendre import leggauss

_POINTS = 16
_NODES, _WEIGHTS = (tuple(map(float, numbers)) for numbers in leggauss(_POINTS))
_NEGLIGIBLE = 42.0  # a fall in an exponent
_SLANT = 1.0 / math.sqrt(3.0)
# B(2k) / (2k)!, from k = 1.
_EVEN_BERNOULLI = 1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510, 43867 / 798, -174611 / 330
_BERNOULLI = tuple(number / math.factorial(2 * k) for k, number in enumerate(_EVEN_BERNOULLI, 1))


def _exp(z: complex) -> complex:
    return complex(math.cos(z.imag), math.sin(z.imag)) * math.exp(z.real)


def _sinh(z: complex) -> complex:
    return complex(math.sinh(z.real) * math.cos(z.imag), math.cosh(z.real) * math.sin(z.imag))


def _half_turns(angle: float) -> complex:
    """exp(iπ angle), whose zeros are exact. The angle is not negative."""
    rest, turn = math.fmod(angle, 2.0), 1.0 + 0j
    while rest > 0.25:
        rest, turn = rest - 0.5, turn * 1j
    return turn * _exp(complex(0.0, math.pi * rest))


def _times(a: float, b: float) -> float:
    return 0.0 if a == 0.0 or b == 0.0 else a * b


def _scaled(number: float, exponent: float) -> float:
    half = math.exp(0.5 * exponent)
    return _times(_times(number, half), half)


def _log_ratio(excess: float, x: float) -> float:
    """log((x + excess) / x), which is where a real saddle is."""
    ratio = excess / x
    return math.log1p(ratio) if ratio < math.inf else math.log(excess) - math.log(x)


def _exponent(order: float, x: float, sign: float, saddle: complex, height: complex, step: complex) -> complex:
    """Relative to the saddle. `sign` is 1 where f is cosh, and -1 where it is sinh."""
    if abs(step.real) < 1.0:
        half = _sinh(step * 0.5)
        return height * half * half * 2.0 + (_sinh(step) - step) * order
    # Out here those two terms can cancel, and the exponential of the place alone can overflow.
    place, size = saddle + step, math.log(x) - math.log(2.0)
    return _exp(size + place) + _exp(size - place) * sign - height - step * order


def _line(
    count: int,
    order: float,
    x: float,
    sign: float,
    saddle: complex,
    height: complex,
    start: complex,
    way: complex,
    length: float,
) -> complex:
    """The integral over `saddle + start + t * way` for t up to `length`, relative to the saddle, by Gauss's rule."""
    total, done, width = 0j, 0.0, 1.0
    level = _exponent(order, x, sign, saddle, height, start)
    floor = level.real - _NEGLIGIBLE
    while done < length and level.real > floor and level.real > -745.0 and done + width > done:
        width = width if done + width < length else length - done
        change = _exponent(order, x, sign, saddle, height, start + way * (done + width)) - level
        if not math.hypot(change.real, change.imag) < 7.0:
            width *= 0.5
        else:
            for point in range(_POINTS):
                step = start + way * (done + 0.5 * width * (1.0 + _NODES[point]))
                term = _exp(_exponent(order, x, sign, saddle, height, step)) * (0.5 * width * _WEIGHTS[point])
                for _ in range(count):
                    term *= (saddle + step) * -1.0
                total += term
            done, width, level = done + width, 2.0 * width if width < 0.5 else 1.0, level + change
    return total * way


def _upwards(
    count: int, order: float, x: float, sign: float, saddle: complex, height: complex, slant: float
) -> complex:
    """From the saddle up to an imaginary part of π, and then right to infinity."""
    way, rise = complex(slant, 1.0), math.pi - saddle.imag
    first = _line(count, order, x, sign, saddle, height, 0j, way, rise)
    return first + _line(count, order, x, sign, saddle, height, way * rise, 1.0 + 0j, 2000.0)


def _hankel(count: int, order: float, x: float) -> complex:
    """J + iY, where they oscillate: the order is below x."""
    root = math.sqrt(x - order) * math.sqrt(x + order)
    angle = math.atan2(root, order)
    saddle, height, down = complex(0.0, angle), complex(0.0, root), -1.0 - 1j
    total = _upwards(count, order, x, -1.0, saddle, height, 1.0)
    total -= _line(count, order, x, -1.0, saddle, height, 0j, down, angle)
    total -= _line(count, order, x, -1.0, saddle, height, down * angle, -1.0 + 0j, 2000.0)
    # The phase is x, which is exact, and the rest.
    phase = _exp(complex(0.0, x)) * _exp(complex(0.0, -order * (order / (x + root) + angle)))
    return total * phase * complex(0.0, -1.0 / math.pi)


def _first_kind(count: int, order: float, x: float) -> float:
    if x == 0.0:
        return 0.0 if order > 0.0 else math.pow(-math.inf, float(count))
    if order < x:
        return _hankel(count, order, x).real
    root = math.sqrt(order - x) * math.sqrt(order + x)
    place = _log_ratio(root + (order - x), x)
    total = _upwards(count, order, x, -1.0, place + 0j, root + 0j, _SLANT)
    return _scaled(total.imag / math.pi, root - order * place)


def _second_kind(count: int, order: float, x: float) -> float:
    if x == 0.0:
        return -math.inf
    if order < x:
        return _hankel(count, order, x).imag
    root = math.sqrt(order - x) * math.sqrt(order + x)
    place = _log_ratio(root + (order - x), x)
    peak = _line(count, order, x, -1.0, 0j - place, 0j - root, 0j, 1.0 + 0j, 2.0 * place)
    peak -= _line(count, order, x, -1.0, 0j - place, 0j - root, 0j, -1.0 + 0j, 2000.0)
    rest = _upwards(count, order, x, -1.0, place + 0j, root + 0j, _SLANT)
    level = order * place - root
    return -(_scaled(peak.real, level) + _scaled(rest.real, -level)) / math.pi


def _growing(count: int, order: float, x: float, shift: float) -> float:
    """I exp(shift - x)."""
    if x == 0.0:
        return _first_kind(count, order, x)
    height = math.hypot(order, x)
    excess = order * (order / (height + x))
    place = _log_ratio(excess + order, x)
    total = _upwards(count, order, x, 1.0, place + 0j, height + 0j, 0.0)
    return _scaled(total.imag / math.pi, excess - order * place + shift)


def _decaying(count: int, order: float, x: float, shift: float) -> float:
    """K exp(shift + x), by the trapezoid rule on the real line, folded in two at 0."""
    parity = math.pow(-1.0, float(count))
    if x == 0.0:
        return math.inf if order > 0.0 or parity > 0.0 else 0.0
    height = math.hypot(order, x)
    width = 0.55 / math.sqrt(9.0 + height)
    if count == 1 and order < 8.0 and x > 1e-4 and x < 1e4:
        return _scaled(_moderate_slope(order, x, width), shift)
    excess = order * (order / (height + x))
    place, total = _log_ratio(excess + order, x), 0.0
    for side in range(2):
        step, level = float(side) * width - math.fmod(place, width), 0.0
        while level > -_NEGLIGIBLE - 3.0 * float(count) and place + step > -0.5 * width:
            t = place + step
            level = -_real_exponent(order, x, place, height, step)
            fall = -2.0 * order * t
            folded = 1.0 + parity + parity * math.expm1(fall) if fall > -0.5 else 1.0 + parity * math.exp(fall)
            power = t if count == 1 else math.pow(t, float(count))
            total += math.exp(level) * folded * power * (0.5 if t > 0.5 * width else 0.25)
            step += width if side else -width
    return _scaled(total * width, order * place - excess + shift)


def _moderate_slope(order: float, x: float, width: float) -> float:
    """The same rule from 0 outwards. Its sinh and cosh come by addition formulas, in which nothing cancels."""
    half, step, own_step = math.sinh(0.5 * width), math.sinh(width), math.sinh(order * width)
    rise, own_rise = 2.0 * half * half, own_step * own_step / (1.0 + math.sqrt(1.0 + own_step * own_step))
    t, sinh, excess, own_sinh, own_cosh, total = 0.0, 0.0, 0.0, 0.0, 1.0, 0.0
    while x * excess - order * t < _NEGLIGIBLE:
        t += width
        sinh, excess = sinh + sinh * rise + (excess + 1.0) * step, excess + (excess + 1.0) * rise + sinh * step
        growth = own_sinh * own_rise + own_cosh * own_step
        own_sinh, own_cosh = own_sinh + growth, own_cosh + own_cosh * own_rise + own_sinh * own_step
        total += t * own_sinh * math.exp(-x * excess)
    return total * width


def _real_exponent(order: float, x: float, saddle: float, height: float, step: float) -> float:
    """`_exponent` for cosh on the real line, which takes a fifth of the time."""
    if abs(step) < 1.0:
        half = math.sinh(0.5 * step)
        return 2.0 * half * (height * half + order * math.sqrt(1.0 + half * half)) - order * step
    place, size = saddle + step, math.log(x) - math.log(2.0)
    return math.exp(size + place) + math.exp(size - place) - height - step * order


def _is_regular(count: float, order: float, x: float) -> int:
    """Below 0, the functions are real at whole orders only. SciPy gives up on orders far smaller than this limit."""
    return x >= 0.0 and abs(order) < 1e15 and count >= 0.0 and count < 100.0


def _cylinder(count: float, order: float, x: float, part: complex) -> float:
    """The real part of `part` times J + iY. That of the opposite order is exp(iπ order) times it."""
    if not _is_regular(count, order, x):
        return math.nan
    if x == math.inf:
        return 0.0
    left, total, factor = int(count), 0.0, part
    if order < 0.0:
        factor *= _half_turns(-order) * math.pow(-1.0, count)
    # By Leibniz's rule.
    for taken in range(left + 1 if order < 0.0 else 1):
        if factor.real != 0.0:
            total += factor.real * _first_kind(left - taken, abs(order), x)
        if factor.imag != 0.0:
            total -= factor.imag * _second_kind(left - taken, abs(order), x)
        factor *= complex(0.0, math.pi * float(left - taken) / float(taken + 1))
    return total


def _modified(count: float, order: float, x: float, shift: float) -> float:
    """I exp(shift - x). That of the opposite order has 2 / π sin(π order) K added to it."""
    if not _is_regular(count, order, x):
        return math.nan
    if x == math.inf:
        return 0.0 if shift == 0.0 else math.nan
    left = int(count)
    total = _growing(left, abs(order), x, shift)
    if order >= 0.0:
        return total
    factor = _half_turns(-order) * (2.0 / math.pi)
    for taken in range(left + 1):
        total += _times(factor.imag, _decaying(left - taken, -order, x, shift - 2.0 * x))
        factor *= complex(0.0, math.pi * float(left - taken) / float(taken + 1))
    return total * math.pow(-1.0, count)


def _even(count: float, order: float, x: float, shift: float) -> float:
    """K exp(shift + x), which is even in the order."""
    if not _is_regular(count, order, x):
        return math.nan
    if x == math.inf:
        return 0.0
    return _decaying(int(count), abs(order), x, shift) * math.pow(math.copysign(1.0, order), count)


def jv_by_order(count: float, order: float, x: float) -> float:
    return _cylinder(count, order, x, 1.0 + 0j)


def yv_by_order(count: float, order: float, x: float) -> float:
    return _cylinder(count, order, x, 0j - 1j)


def iv_by_order(count: float, order: float, x: float) -> float:
    return _modified(count, order, x, x)


def ive_by_order(count: float, order: float, x: float) -> float:
    return _modified(count, order, x, 0.0)


def kv_by_order(count: float, order: float, x: float) -> float:
    return _even(count, order, x, -x)


def kve_by_order(count: float, order: float, x: float) -> float:
    return _even(count, order, x, 0.0)


def _zeta(count: float, s: float, q: float) -> float:
    """The first or second derivative, by Euler and Maclaurin's sum. It holds from s = -1 up; SciPy's, from 1 up."""
    if not (s >= -1.0 and q > 0.0):
        return math.nan
    if q == math.inf or (s == math.inf and q >= 1.0):
        return 0.0
    total, taken = 0.0, 0.0
    while q + taken < 1.5 * s + 10.0:
        term = math.pow(-math.log(q + taken), count) * math.pow(q + taken, -s)
        total, taken = total + term, taken + 1.0
        if taken > 2.0 and not abs(term) > 1e-18 * abs(total):
            return total
    # The rest is start**-s times a function of s, which is `value`, with its `slope` and `curvature`.
    start, pole = q + taken, 1.0 / (s - 1.0)
    value, slope, curvature = pole + 0.5 / start, -pole * pole, 2.0 * pole * pole * pole
    rising, rising_slope, rising_curvature, factor = s / start / start, 1.0 / start / start, 0.0, s
    for number in _BERNOULLI:
        value, slope = value + number * rising, slope + number * rising_slope
        curvature += number * rising_curvature
        for _ in range(2):
            factor += 1.0
            rising_curvature = (rising_curvature * factor + 2.0 * rising_slope) / start
            rising, rising_slope = rising * factor / start, (rising_slope * factor + rising) / start
    log = math.log(start)
    rest = slope - log * value if count == 1.0 else curvature - log * (2.0 * slope - log * value)
    return total + rest * math.pow(start, 1.0 - s)


def zeta_slope(s: float, q: float) -> float:
    return _zeta(1.0, s, q)


def zeta_curvature(s: float, q: float) -> float:
    return _zeta(2.0, s, q)
