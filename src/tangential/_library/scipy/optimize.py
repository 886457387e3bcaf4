"""Roots of a function of one number, differentiated by the implicit function theorem.

Each search takes the steps that SciPy's does, so that it finds the same root of several. The root takes no derivative
from those steps, but what the function keeps of them does, such as its best point so far.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize

from tangential._intrinsics import hidden, implements, order_of_derivatives, primitive, refuse, solvers
from tangential._library.numpy.matrices import detached
from tangential._library.scipy.real_operands import real

Function = Callable[[float], float]
_ASIDE = 2.0**-12  # further than any tolerance of a loop inside the function
_LEAST_RTOL = 4 * sys.float_info.epsilon


def _constant(x: Any) -> float:
    return primitive("detach", float(x))


def with_arguments(function: Callable[..., Any], args: Any) -> Callable[[Any], Any]:
    """SciPy takes anything but a tuple for one argument."""
    arguments = args if isinstance(args, tuple) else (args,)
    return lambda x: function(x, *arguments)


def _bound(function: Callable[..., Any], args: Any, number: type = float) -> Function:
    """`number` is the class of what SciPy passes, which decides the precision of a product with a float32."""
    given = with_arguments(function, args)
    return lambda x: float(real(given(number(x))))


def _with_derivatives(f: Function, root: float) -> float:
    return through_root(_chords, f, root) if order_of_derivatives() else root


def _chords(f: Function, root: float) -> tuple[float, bool]:
    """Each step of the chord method from the root leaves its value alone, and makes one more derivative exact."""
    slope = _constant(solvers.slope(f, root))  # may be the first call at the root, and so the best point
    x = root = _constant(root)
    for _ in (None,) * order_of_derivatives():
        height, stores = solvers.with_effects(f, x)
        x = primitive("surrogate", root, x - height / slope)
    return x, stores


def through_root(chords: Callable[[Any, Any], tuple[Any, bool]], f: Callable[[Any], Any], root: Any) -> Any:
    """`chords` gives the root its derivatives, and tells whether the function stores anything.

    One that does may keep its last result, or start from it, and so have no slope at the same point again. It is
    first called at another.
    """
    x, stores = chords(f, root)
    if not stores:
        return x
    root = detached(np.asarray(root))[()]
    step, slopes = _ASIDE * (abs(root) + (root == 0)), np.zeros(2)

    def anew(x: Any) -> Any:
        for turn in range(hidden(2)):
            result = f(x if turn else root + step)
        return result

    for turn in range(hidden(2)):
        slopes[turn] = _constant(np.sum(np.abs(solvers.slope(lambda x: np.sum(anew(x) ** 2), root - step))))
    message = "this function remembers its results, so its derivative at the root cannot be taken"
    is_same = not abs(slopes[0] - slopes[1]) > 1e-3 * slopes[0]
    solvers.refuse_unless(is_same, "solver-derivative", message, "let it compute its result on every call")
    x = chords(anew, root)[0]
    anew(x)  # so that what it leaves behind moves with the root
    return x


def _height(f: Function, x: float) -> float:
    height = f(x)
    if math.isnan(height):
        raise ValueError(f"The function value at x={x} is NaN; solver cannot continue.")
    return height


def _unconverged(x: float, maxiter: int, disp: bool) -> float:
    if disp:
        raise RuntimeError(f"Failed to converge after {maxiter} iterations, value is {x}.")
    return x


def brent(f: Function, ends: tuple[float, ...], xtol: float, rtol: float, maxiter: int, disp: bool) -> float:
    last, best, f_last, f_best = ends
    # The root lies between `best` and `other`.
    other, f_other, step, older_step = last, f_last, 0.0, 0.0
    for _ in range(maxiter):
        if f_best != 0 and (f_last < 0) != (f_best < 0):
            other, f_other = last, f_last
            step = older_step = best - last
        if abs(f_other) < abs(f_best):
            last, best, other = best, other, best
            f_last, f_best, f_other = f_best, f_other, f_best
        least, half = (xtol + rtol * abs(best)) / 2, (other - best) / 2
        if f_best == 0 or abs(half) < least:
            return best
        trial = math.inf
        if abs(older_step) > least and abs(f_best) < abs(f_last):
            if last == other:
                trial = -f_best * (best - last) / (f_best - f_last)
            else:
                to_last, to_other = (f_last - f_best) / (last - best), (f_other - f_best) / (other - best)
                trial = -f_best * (f_other * to_other - f_last * to_last) / (to_other * to_last * (f_other - f_last))
        if 2 * abs(trial) < min(abs(older_step), 3 * abs(half) - least):
            older_step, step = step, trial
        else:
            older_step = step = half
        last, f_last = best, f_best
        best += step if abs(step) > least else math.copysign(least, half)
        f_best = _height(f, best)
    return _unconverged(best, maxiter, disp)


def _bisection(f: Function, ends: tuple[float, ...], xtol: float, rtol: float, maxiter: int, disp: bool) -> float:
    """A midpoint has no derivative of its own, so it takes that of the latest secant's root."""
    start, last, f_start, f_last = map(_constant, ends)
    width, estimate = last - start, start
    for _ in range(maxiter):
        width /= 2
        middle = primitive("surrogate", start + width, estimate)
        height = _height(f, middle)
        if height == 0 or abs(width) < xtol + rtol * abs(middle):
            return middle
        if 0 < abs(rise := _constant(height) - f_last) < math.inf:
            estimate = middle - height * _constant((middle - last) / rise)
        last, f_last = _constant(middle), _constant(height)
        if (f_last < 0) == (f_start < 0):
            start = last
    return _unconverged(start, maxiter, disp)


def _bracketing(search: Callable[..., float]) -> Callable[..., float]:
    def solve(
        f: Callable[..., Any],
        a: float,
        b: float,
        args: Any = (),
        xtol: float = 2e-12,
        rtol: float = _LEAST_RTOL,
        maxiter: int = 100,
        *,
        disp: bool = True,
    ) -> float:
        if xtol <= 0 or rtol < _LEAST_RTOL:
            raise ValueError("xtol or rtol is too small")
        function, a, b = _bound(f, args), float(a), float(b)
        f_a, f_b = _height(function, a), _height(function, b)
        if f_a == 0 or f_b == 0:
            root = a if f_a == 0 else b
        elif (f_a < 0) == (f_b < 0):
            raise ValueError("f(a) and f(b) must have different signs")
        else:
            root = search(function, (a, b, f_a, f_b), _constant(xtol), _constant(rtol), maxiter, disp)
        return _with_derivatives(function, root)

    return solve


implements(optimize.brentq)(_bracketing(brent))
implements(optimize.bisect)(_bracketing(_bisection))


def _newton(f: Function, first: Function, second: Any, x: float, is_close: Any, maxiter: int, disp: bool) -> float:
    for _ in range(maxiter):
        height = f(x)
        if height == 0:
            return x
        rate = first(x)
        if rate == 0:
            break
        step = height / rate
        if second is not None:
            # Halley's correction, unless it would turn the step round.
            bend = step * second(x) / rate / 2
            step = step / (1 - bend) if abs(bend) < 1 else step
        if is_close(x - step, x):
            return x - step
        x -= step
    return _unconverged(x, maxiter, disp)


def _secant(f: Function, older: float, newer: float, is_close: Any, maxiter: int, disp: bool) -> float:
    if older == newer:
        raise ValueError("x1 and x0 must be different")
    f_older, f_newer = f(older), f(newer)
    if abs(f_newer) < abs(f_older):
        older, newer, f_older, f_newer = newer, older, f_newer, f_older
    for _ in range(maxiter):
        if f_newer == f_older:
            return _unconverged((older + newer) / 2, maxiter, disp)
        if abs(f_newer) > abs(f_older):
            x = (older - f_older / f_newer * newer) / (1 - f_older / f_newer)
        else:
            x = (newer - f_newer / f_older * older) / (1 - f_newer / f_older)
        if is_close(x, newer):
            return x
        older, f_older = newer, f_newer
        newer, f_newer = x, f(x)
    return _unconverged(newer, maxiter, disp)


@implements(optimize.newton)
def newton(
    func: Callable[..., Any],
    x0: float,
    fprime: Callable[..., Any] | None = None,
    args: Any = (),
    tol: float = 1.48e-8,
    maxiter: int = 50,
    fprime2: Callable[..., Any] | None = None,
    x1: float | None = None,
    rtol: float = 0.0,
    *,
    disp: bool = True,
) -> Any:
    if np.ndim(x0) > 0 or np.iscomplexobj(x0):
        refuse("`newton` is differentiable for one real root at a time", "loop over the starting points")
    if np.asarray(x0).dtype == np.float32:
        refuse("`newton` searches in float64", "convert the starting point")
    if tol <= 0 or maxiter < 1:
        raise ValueError("tol and maxiter must be greater than 0")
    f, start = _bound(func, tuple(args), np.float64), float(x0)

    def is_close(new: float, old: float) -> bool:
        return abs(new - old) <= tol + rtol * abs(old)

    if fprime is not None:
        second = None if fprime2 is None else _bound(fprime2, tuple(args), np.float64)
        first = _bound(fprime, tuple(args), np.float64)
        root = _with_derivatives(f, _newton(f, first, second, start, is_close, maxiter, disp))
        if order_of_derivatives():  # what these store has to move with the root too
            first(root)
            if second is not None:
                second(root)
        return np.float64(root)
    nearby = start * 1.0001 + (1e-4 if start >= 0 else -1e-4) if x1 is None else float(x1)
    return np.float64(_with_derivatives(f, _secant(f, start, nearby, is_close, maxiter, disp)))
