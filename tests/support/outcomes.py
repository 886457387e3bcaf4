"""Whether a call came out as the original's did: values, shapes, dtypes, views, writes and exceptions.

Numbers may differ as far as rounding explains. That is measured, not guessed: the original runs again on arguments
that are moved in their last place, and the spread of its results shows both the problem's condition and its own noise.
"""

import _thread
import contextlib
import functools
import signal
import sys
import threading

import numpy as np

from support.awkward import jittered, widened
from support.library_checks import quietly
from support.plain_library import copied
from tangential import DifferentiationError

# How many times noisier than the original a result may be, and how many runs measure the noise.
SLACK = 32
NEIGHBOURS = 16


class Endless(BaseException):
    pass


@contextlib.contextmanager
def _limited(seconds):
    """A solver may never return from NaN."""

    def stop(*_):
        raise Endless

    if sys.platform == "win32":  # which has no timer that sends a signal
        signal.signal(signal.SIGBREAK, stop)
        timer = threading.Timer(seconds, _thread.interrupt_main, [signal.SIGBREAK])
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()
        return
    previous = signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


def leaves(value, place="result"):
    if isinstance(value, (tuple, list)):
        yield f"{place} length", len(value)
        for index, item in enumerate(value):
            yield from leaves(item, f"{place}[{index}]")
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from leaves(item, f"{place}[{key}]")
    elif isinstance(value, np.random.Generator | np.random.RandomState):
        yield f"{place} next draw", value.random()
    else:
        yield place, value


def is_number(value):
    return (
        isinstance(value, np.ndarray | np.generic | int | float | complex) and np.asarray(value).dtype.kind in "biufc"
    )


def _seed_globally():
    np.random.set_state(_first_state())


@functools.cache
def _first_state():
    return np.random.RandomState(0).get_state()


class Outcome:
    """What `run(arguments, keywords)` raises, or else the numbers in its result and in its arguments afterwards."""

    def __init__(self, run, inputs, seconds=30.0, draws=False):
        inputs, self.error, self.parts, self.views = copied(inputs), None, {}, {}
        if draws:
            _seed_globally()
        try:
            with quietly(), _limited(seconds):
                result = run(*inputs)
        except (Exception, Endless) as error:
            self.error = error
            return
        results, given = dict(leaves(result)), dict(leaves(inputs, "input"))
        self.is_plain = all(x is None or is_number(x) or isinstance(x, str | np.dtype) for x in results.values())
        self.parts = {place: x for place, x in (results | given).items() if is_number(x)}
        if draws:
            self.parts["next draw"] = np.random.random()
        arrays = [x for x in given.values() if isinstance(x, np.ndarray)]
        # A call on a subclass runs in Python, and compiled code holds a copy of a view that it returns.
        for place, x in results.items() if all(type(array) is np.ndarray for array in arrays) else ():
            if isinstance(x, np.ndarray) and x.size:
                self.views[place] = [np.may_share_memory(x, other) for other in arrays]

    def like(self, other):
        return other.error is None and self.parts.keys() == other.parts.keys()

    def __str__(self):
        return "returns" if self.error is None else f"raises {type(self.error).__name__}({str(self.error)[:90]!r})"


def _public_class(error):
    """NumPy's private errors derive from the public ones that a user catches."""
    public = (np.linalg.LinAlgError, np.exceptions.AxisError)
    return next(cls for cls in type(error).__mro__ if cls.__module__ == "builtins" or cls in public)


def _ends_alike(found, expected, malformed):
    # A list may happen to do for the library where the original reads an array's attribute.
    if malformed and isinstance(expected.error, AttributeError) and found.error is None:
        return True
    if found.error is None or expected.error is None:
        return found.error is expected.error
    # An argument of the wrong type or shape breaks several rules at once, and which is tested first is no contract.
    if malformed and not isinstance(expected.error, np.linalg.LinAlgError):
        return isinstance(found.error, TypeError | ValueError | IndexError | AttributeError | type(expected.error))
    return isinstance(found.error, _public_class(expected.error))


def _same(x, y):
    return (x == y) | ((x != x) & (y != y))


def _class_of(x):
    """A complex number that is not finite has no parts worth comparing: C itself leaves them open."""
    return np.where(np.isfinite(x), x, np.nan) if x.dtype.kind == "c" else x


def _wrong_elements(found, expected, nearby, tolerance):
    """`nearby` gives the original's results on neighbouring arguments, and is called only if they are needed."""
    found, expected = _class_of(found), _class_of(expected)
    if expected.dtype.kind not in "fc":
        wrong = found != expected
        return wrong & ~np.any([found == other for other in nearby(False)], 0) if wrong.any() else wrong
    limits, sizes = np.finfo(expected.dtype), np.where(np.isfinite(expected), np.abs(expected), 0)
    # An exact zero may come from the structure of one algorithm, where another leaves rounding.
    scales = np.where(expected == 0, sizes.max(initial=0), sizes)
    # A determinant or a density passes through its logarithm, whose rounding a last place of the argument cannot move.
    allowed = max(np.log(limits.max) * limits.eps, tolerance) * scales + limits.tiny
    error = np.abs(found - expected)
    wrong = ~(_same(found, expected) | (error <= allowed))
    if wrong.any():
        for other in map(_class_of, nearby(False)):
            spread = np.abs(other - expected)
            wrong &= ~(_same(found, other) | (np.isfinite(spread) & (error <= allowed + SLACK * spread)))
    if wrong.any():
        # Moving a whole number may cross a step, which is not rounding.
        for other in map(_class_of, nearby(True)):
            spread = np.abs(other - expected)
            wrong &= ~((spread <= limits.eps**0.5 * sizes.max(initial=1)) & (error <= allowed + SLACK * spread))
    return wrong


def _is_less_accurate(found, expected, exact):
    """Whether the original evidently works in double precision, and the library in single."""
    if not (np.isfinite(exact).all() and np.isfinite(expected).all() and expected.size > 1):
        return False
    unit = np.finfo(np.float32).eps * np.abs(exact)
    return (np.abs(expected - exact) <= unit).all() and np.abs(found - exact).max() > SLACK**2 * unit.max() > 0


def _unmasked(x):
    """What lies under a mask is arbitrary. SciPy can leave a mask of the wrong shape, which hides nothing."""
    return np.asarray(np.ma.filled(x, 0) if np.shape(np.ma.getmask(x)) == np.shape(x) else x)


def _in_common_dtype(*arrays):
    """With the precision of the less precise."""
    dtype = np.result_type(*arrays)
    if any(array.dtype.char in "fF" for array in arrays):
        dtype = np.complex64 if dtype.kind == "c" else np.float32
    with quietly():
        return [array.astype(dtype) for array in arrays]


def difference(original, inputs, found, expected, malformed=False, tolerance=0.0, draws=False, excused=()):
    """How the outcome `found` differs from `expected`, which is that of `original(*inputs)`, or None."""
    # The manual's two departures: ints have 64 bits, and float32 stands in for float16.
    is_too_long = isinstance(found.error, OverflowError) and "64 bits" in str(found.error)
    if isinstance(found.error, DifferentiationError) or is_too_long:
        return None

    @functools.cache
    def neighbours(wholes):
        with quietly():
            return [Outcome(original, jittered(inputs, seed + 1, wholes), 0.1, draws) for seed in range(NEIGHBOURS)]

    if not _ends_alike(found, expected, malformed):
        is_rounding = any(_ends_alike(found, other, malformed) for other in neighbours(False))
        return None if is_rounding else f"{found}, but the original {expected}"
    if expected.error is not None:
        return None
    if not expected.like(found):
        return f"the parts differ: {sorted(found.parts.keys() ^ expected.parts.keys())[:4]}"
    for place, theirs in expected.parts.items():
        ours = found.parts[place]
        if isinstance(theirs, np.ndarray) and type(theirs) is not np.ndarray and type(ours) is not type(theirs):
            return f"{place} is a {type(ours).__name__}, not a {type(theirs).__name__}"
        if not np.array_equal(np.ma.getmask(ours), np.ma.getmask(theirs)):
            return f"{place} has another mask"
        ours, theirs = _unmasked(ours), _unmasked(theirs)
        if theirs.dtype == np.float16 and ours.dtype == np.float32:
            with quietly():
                ours = ours.astype(np.float16)
        if "dtypes" in excused:
            ours, theirs = _in_common_dtype(ours, theirs)
        if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
            return f"{place} is {ours.dtype}{list(ours.shape)}, not {theirs.dtype}{list(theirs.shape)}"
        if place in found.views and found.views[place] != expected.views.get(place, found.views[place]):
            return f"{place} is a view in one and a copy in the other"
        if ours.tobytes() == theirs.tobytes():
            continue

        def nearby(wholes, place=place, shape=theirs.shape):
            results = [np.asarray(other.parts[place]) for other in neighbours(wholes) if expected.like(other)]
            return [result for result in results if result.shape == shape]

        with quietly():
            wrong = _wrong_elements(ours, theirs, nearby, tolerance)
            if "inf or nan" in excused:
                wrong &= np.isfinite(ours) | np.isfinite(theirs)
            if wrong.any():
                index = tuple(map(int, np.argwhere(wrong)[0]))
                return f"{place}{list(index)} is {ours[index]}, not {theirs[index]}"
            if theirs.dtype.char in "fF" and expected.like(exact := Outcome(original, widened(inputs), 1.0, draws)):
                truth = np.asarray(exact.parts[place])
                if truth.shape == theirs.shape and _is_less_accurate(ours, theirs, truth):
                    return f"{place} has lost precision that the original keeps"
    return None
