"""In every argument of a library function that can be a float, the derivative is right or refused. None is constant.

The calls are those that the samples make. Their floats are all varied, whether or not the sample does so. So is each
argument that the sample leaves out or gives as an int, if the original takes a float there.
The short run takes a share of the calls, and TANGENTIAL_FULL_TABLE=1 takes them all.
"""

import functools
import inspect
import os
import types
import zlib
from typing import Any, NamedTuple

import numpy as np
import pytest

import tangential as tg
from support.library_checks import quietly
from support.plain_library import calls_in, copied, member_of
from support.samples import samples_of, topics
from tangential import _library
from tangential._intrinsics.registry import FUNCTIONS, MEMBERS

_library.load(everything=True)

SHARE = 1 if os.environ.get("TANGENTIAL_FULL_TABLE") else 40
STEPS = (1e-6, 1e-5, 1e-7, 1e-4)
TRIAL = 0.37  # for an argument whose default is no number
# These steer a solver, whose exact answer does not depend on them.
CONTROLS = {"rtol", "atol", "xtol", "tol", "first_step", "max_step"}
SOLVERS = ("scipy.integrate", "scipy.optimize")


def as_floats(value, shift=0.0):
    """None unless it is a number, an array, or a nest of those."""
    if type(value) in (list, tuple):
        items = [as_floats(item, shift) for item in value]
        return type(value)(items) if items and all(item is not None for item in items) else None
    if type(value) in (int, float, complex):
        return value + shift
    if type(value) is np.ndarray or isinstance(value, np.number):
        is_number = value.dtype.kind in "iufc" and value.size
        return value.astype(np.result_type(value, np.float64)) + shift if is_number else None
    return None


def leaves(value):
    return [leaf for item in value for leaf in leaves(item)] if type(value) in (list, tuple) else [value]


def has_floats(value):
    return as_floats(value) is not None and any(np.asarray(leaf).dtype.kind in "fc" for leaf in leaves(value))


def has_integers(value):
    return any(np.asarray(leaf).dtype.kind in "iu" for leaf in leaves(value))


def mapped(function, *values):
    if type(values[0]) in (list, tuple):
        return type(values[0])(mapped(function, *items) for items in zip(*values, strict=True))
    result = function(*values)
    return np.asarray(result) if isinstance(values[0], np.ndarray) else type(values[0])(result)


def summary(result):
    """One number that depends on every finite number of a result."""
    if result is None:
        return 0.0
    if isinstance(result, (tuple, list)):
        return sum(summary(part) for part in tuple(result))
    numbers = np.ravel(np.real(result) + 0.3 * np.imag(result))
    return np.sum(np.where(np.isfinite(numbers), numbers, 0.0) * np.cos(np.arange(numbers.size)))


# Ways to get numbers from a result. The first that works is used.
READERS = [
    lambda result: result,
    lambda result: result.y,
    lambda result: result.logpdf(0.6),
    lambda result: result.logpmf(1),
    lambda result: result(np.array([0.45, 0.8, 1.3])),
]


class Call(NamedTuple):
    function: Any  # or the name of a method of the first argument
    given: dict  # by position or keyword
    varied: tuple = ()
    read: Any = READERS[0]
    counts: tuple = ()  # the arguments that held an int, or were left out

    def of_varied(self):
        """The summary of what the call returns and writes, as a function of a tuple of the varied arguments."""
        function, read, keys = self.function, self.read, tuple(self.given)
        count = sum(type(key) is int for key in keys)
        places = tuple(self.varied.index(key) if key in self.varied else None for key in keys)

        def run(varied, rest):
            values = [x if place is None else varied[place] for x, place in zip(rest, places)]
            values = [x.copy() if isinstance(x, np.ndarray) else x for x in values]
            arguments, keywords = values[:count], dict(zip(keys[count:], values[count:]))
            if function == "__call__":
                result = arguments[0](*arguments[1:], **keywords)
            elif function == "__getitem__":
                result = arguments[0][arguments[1]]
            elif function == "__setitem__":
                arguments[0][arguments[1]], result = arguments[2], None
            elif isinstance(function, str):
                result = getattr(arguments[0], function)(*arguments[1:], **keywords)
            else:
                result = function(*arguments, **keywords)
            return summary(arguments[0] if result is None else read(result))

        return run

    def through(self, function, point):
        np.random.seed(0)
        with quietly():
            return function(
                copied(point), copied(tuple(None if k in self.varied else x for k, x in self.given.items()))
            )

    def value(self, point):
        """By CPython, or NaN if the original does not take these arguments."""
        try:
            return float(self.through(self.of_varied(), point))
        except Exception:
            return np.nan

    @property
    def point(self):
        return tuple(as_floats(self.given[key]) for key in self.varied)


def code_within(code):
    return [code, *(inner for each in code.co_consts if inspect.iscode(each) for inner in code_within(each))]


def with_source(value, topic):
    """A function of a sample is recorded in a rewritten form, which the compiler cannot match with the file."""
    if type(value) in (list, tuple):
        return type(value)(with_source(item, topic) for item in value)
    if not inspect.isfunction(value) or "_Subscripted" not in value.__globals__:
        return value
    module = inspect.getmodule(samples_of(topic)[0].function)
    names = "co_firstlineno", "co_qualname", "co_varnames", "co_freevars"
    codes = code_within(compile(inspect.getsource(module), module.__file__, "exec"))
    code = next(each for each in codes if all(getattr(each, name) == getattr(value.__code__, name) for name in names))
    cells = tuple(types.CellType(with_source(cell.cell_contents, topic)) for cell in value.__closure__ or ())
    return types.FunctionType(code, vars(module), None, value.__defaults__, cells)


def defaults_of(implementation, call):
    parameters = inspect.signature(implementation).parameters.values() if inspect.isfunction(implementation) else ()
    return {
        each.name: each.default
        for place, each in enumerate(parameters)
        if not (place in call.given or each.name in call.given or each.default is each.empty)
        and each.kind is not each.POSITIONAL_ONLY
    }


def variations(call, implementation):
    """The call with its floats varied, and then with one more argument varied."""
    floats = tuple(key for key, value in call.given.items() if has_floats(value) and key != "out")
    yield call._replace(varied=floats, counts=tuple(key for key in floats if has_integers(call.given[key])))
    for key, value in (call.given | defaults_of(implementation, call)).items():
        if key not in floats and type(value) is not bool and key != "out":
            number = as_floats(value) if key in call.given else as_floats(value) or TRIAL
            if number is not None:
                yield call._replace(given=call.given | {key: number}, varied=(key,), counts=(key,))


@functools.cache
def calls_of(topic):
    """Enough of them to vary each argument of each function under each of its string options."""
    found, covered = {}, set()
    for place in range(len(samples_of(topic))):
        with quietly():
            recorded = calls_in(topic, place, samples_of(topic)[place].arguments)
        for function, arguments, keywords in recorded:
            target = member_of(arguments[0], function) if isinstance(function, str) else function
            implementation = (MEMBERS if isinstance(function, str) else FUNCTIONS).get(target)
            given = {key: with_source(x, topic) for key, x in (dict(enumerate(arguments)) | keywords).items()}
            options = tuple(x for x in given.values() if isinstance(x, str))
            label = f"{target[0].__name__}.{function}" if isinstance(function, str) else function.__name__
            for call in variations(Call(function, given), implementation):
                if getattr(function, "__module__", "") and function.__module__.startswith(SOLVERS):
                    call = call._replace(varied=tuple(key for key in call.varied if key not in CONTROLS))
                wanted = {(target, key, options) for key in call.varied} - covered
                readings = (call._replace(read=read) for read in READERS if wanted)
                if call := next((each for each in readings if np.isfinite(each.value(each.point))), None):
                    covered |= wanted
                    found[f"{label}({', '.join([*map(str, call.varied), *options])}) in {topic}:{place}"] = call
    return found


def moved(point, direction, step):
    return mapped(lambda x, unit: x + step * unit, point, direction)


def random_direction(point, generator):
    def draw(x):
        sizes = np.abs(np.ravel(x))
        size = np.max(sizes[np.isfinite(sizes)], initial=0.0) or 1.0
        real, imaginary = generator.uniform(0.3, 1.0, (2, *np.shape(x))) * size
        return real + 1j * imaginary if np.iscomplexobj(x) else real

    return mapped(draw, point)


def inner(slope, unit):
    return sum(map(inner, slope, unit)) if type(unit) in (list, tuple) else np.sum(np.real(slope * np.conj(unit)))


def estimates(call, point, direction):
    """Central differences, for the steps at which the two sides agree. At a kink or a jump there are none."""
    middle = call.value(point)
    for step in STEPS:
        right, left = ((call.value(moved(point, direction, each)) - middle) / each for each in (step, -step))
        tolerance = 1e-3 * abs(right + left) + 1e-13 * (1 + abs(middle)) / step + 1e-7
        if abs(right - left) <= tolerance:
            yield (right + left) / 2, tolerance


def faults_of(call):
    """If the call is refused, each argument is tried alone."""
    generator, gradient = np.random.default_rng(0), tg.gradient(call.of_varied(), wrt=0)
    try:
        call.through(gradient, call.point)
    except tg.DifferentiationError as error:
        print("refused", call.varied, error.message)
        for key in call.varied if len(call.varied) > 1 else ():
            yield from faults_of(call._replace(varied=(key,)))
        return
    except (TypeError, IndexError):
        # The original may happen to take a float for a count or an index. To reject it gives no wrong number.
        if set(call.varied).isdisjoint(call.counts):
            raise
        return
    # The given point may be a special case, such as a whole exponent. One beside it is less likely to be a kink.
    for point in (call.point, moved(call.point, random_direction(call.point, generator), 1e-3)):
        if not np.isfinite(call.value(point)):
            continue
        slopes, still = call.through(gradient, point), mapped(lambda x: np.zeros_like(x), point)
        for place, key in enumerate(call.varied):
            direction = (*still[:place], random_direction(point[place], generator), *still[place + 1 :])
            found = inner(slopes[place], direction[place])
            expected = list(estimates(call, point, direction))
            if expected and not any(abs(found - slope) <= tolerance for slope, tolerance in expected):
                yield f"the slope in argument {key} is {found}, and not {expected[0][0]}"


@pytest.mark.filterwarnings("ignore::tangential.DifferentiationWarning")
@pytest.mark.parametrize("topic", topics())
def test_every_float_argument(topic):
    calls = calls_of(topic)
    chosen = [name for name in calls if zlib.crc32(name.encode()) % SHARE == 0]
    assert calls
    assert [f"{name}: {fault}" for name in chosen for fault in faults_of(calls[name])] == []
