"""The Bessel functions of `scipy.special`, on real numbers."""

import math
from typing import Any

import numpy as np

from tangential._intrinsics import primitive
from tangential._library.scipy.special_elements import direct, in_doubles

for _name in ("j0", "j1", "y0", "y1", "i0", "i1", "k0", "k1", "jv", "yv", "iv", "kv"):
    direct(_name)


@in_doubles("yn", kinds="if")
def yn(order: Any, x: Any) -> Any:
    return primitive("yv", np.trunc(order), x)


@in_doubles("kn", kinds="if")
def kn(order: Any, x: Any) -> Any:
    return primitive("kv", np.trunc(order), x)


def _levelling_off(value: Any, factor: Any, sign: float, order: Any, x: Any) -> Any:
    """A scaled function, whose slope far out is a small difference of its neighbours. Hankel's series has it there."""
    if not x > 25 + 0.5 * order * order:
        return value
    total = np.float64(1.0)
    for k in range(24, 0, -1):
        total = 1 + total * (sign * (4 * order * order - (2 * k - 1) * (2 * k - 1)) / (8 * k) / x)
    return primitive("surrogate", value, factor * total / np.sqrt(x))


def _growing(value: Any, order: Any, x: Any, side: Any = 1.0) -> Any:
    return _levelling_off(value, side / math.sqrt(2 * math.pi), -1.0, order, x)


def _decaying(value: Any, order: Any, x: Any) -> Any:
    return _levelling_off(value, math.sqrt(math.pi / 2), 1.0, order, x)


in_doubles("ive")(lambda order, x: _growing(primitive("ive", order, x), order, x))
in_doubles("i0e")(lambda x: _growing(primitive("i0e", x), 0.0, abs(x)))
in_doubles("i1e")(lambda x: _growing(primitive("i1e", x), 1.0, abs(x), np.sign(x)))
in_doubles("kve")(lambda order, x: _decaying(primitive("kve", order, x), order, x))
in_doubles("k0e")(lambda x: _decaying(primitive("k0e", x), 0.0, x))
in_doubles("k1e")(lambda x: _decaying(primitive("k1e", x), 1.0, x))
