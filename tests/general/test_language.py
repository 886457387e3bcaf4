"""Python means what it always does, and keeps its derivatives."""

import collections
import contextlib
import copy
import dataclasses
import enum
import functools
import hashlib
import heapq
import itertools
import math
import operator
import threading

import numpy as np
import pytest

import tangential as tg
from support.cases import CASES
from support.tiers import assert_right, flat, named


@pytest.mark.parametrize(("function", "arguments", "gradients"), CASES, ids=[row[0].__name__ for row in CASES])
def test_a_case_of_the_compilers(function, arguments, gradients):
    ours, theirs = copy.deepcopy(arguments), copy.deepcopy(arguments)
    with np.errstate(all="ignore"):
        value, tangents = tg.value_with_gradient(function, wrt=tg.ALL)(*ours)
        np.testing.assert_allclose(flat([value, ours]), flat([function(*theirs), theirs]), 1e-12)
    np.testing.assert_allclose(tg.flatten(tangents)[0], flat(gradients), 1e-12, 1e-12)


class Length:
    __slots__ = ("__metres",)

    def __init__(self, metres):
        self.__metres = metres

    @property
    def feet(self):
        return self.__metres / 0.3048

    def __radd__(self, other):
        return Length(other + self.__metres)

    def __float__(self):
        return float(self.__metres * 1)

    def __lt__(self, other):
        return self.feet < other.feet


class Watched:
    def __init__(self, size):
        self.size = size

    def __getattribute__(self, name):
        return super().__getattribute__(name) * 2 if name == "size" else super().__getattribute__(name)

    @functools.cached_property
    def area(self):
        return self.size**2


class Tagged(np.ndarray):
    def __array_ufunc__(self, ufunc, method, *inputs, **keywords):
        plain = [np.asarray(each) for each in inputs]
        return super().__array_ufunc__(ufunc, method, *plain, **keywords) * 2


class Unit(enum.Enum):
    DOUBLE = 2.0


@dataclasses.dataclass(frozen=True)
class Point:
    x: float
    y: float = 1.0


def local_class(x):
    class Square(collections.UserDict):
        side = x[0]

        def __missing__(self, key):
            return self.side * x[key]

    return Square()[1]


def generators(x):
    def running():
        total = 0.0
        while True:
            total += (yield total) ** 2

    @contextlib.contextmanager
    def scaled(items):
        yield items[0] * items[1], items

    next(totals := running())
    with scaled(x) as (product, (first, _)):
        return [totals.send(each) for each in (product, first)]


def containers(x):
    heap, counts = [], collections.Counter()
    for each in x:
        heapq.heappush(heap, -each * each)
        counts["all"] += each
    return heapq.heappop(heap), counts["all"], collections.deque(x, 1)[0], *{x[0] * 2}


def patterns(x):
    match Point(x[0] * x[1]), {"rest": list(x)}:
        case Point(product), {"rest": [first, *others]} if 0 < first < 9:
            return product + others[0]


def exceptions(x):
    try:
        raise ValueError(x[0] * x[1])
    except ValueError as error:
        return error.args[0]


def resized(x):
    longer = x * x
    longer.resize(3)
    return longer


def objects_in_an_array(x):
    table = np.empty(2, object)
    table[0], table[1] = x * 2, x[1]
    return table[0] * table[1], table[0].dtype == float


WRAPPER = eval("lambda a, **options: inner(a, **options)", {"inner": lambda a, scale: a * scale})


def wrapped_in_text(x):
    space = {}
    exec(compile("def cube(a): return a**3", "<nowhere>", "exec"), space)
    return WRAPPER(x[0], scale=space["cube"](x[1]))


def with_new_code(x):
    def lazy(a):
        lazy.__code__ = (lambda a: lazy and a * a).__code__
        return lazy(a)

    return lazy(x[0]) + lazy(x[1])


def written_through_results(x):
    square, joined, taken = np.outer(x, x), np.zeros(4), np.zeros(2)
    np.einsum("ii->i", square)[:] += x
    np.concatenate([x, x], 0, joined)
    x.take([1, 0], 0, taken)
    return square, joined, taken


def memoized(x):
    @functools.cache
    def term(count):
        return x[0] if count < 2 else 0.5 * term(count - 1) + x[1] / 4 * term(count - 2)

    return term(60)


def odd_properties(x):
    class Pair(tuple):
        total, length = property(sum), property(np.linalg.norm)

    pair = Pair(x)
    Pair.product = property(lambda self: self[0] * self[1])
    return pair.total, pair.length, pair.product


def filled_with_objects(x):
    table = np.empty((2, 2), object)
    table[:] = [x, x * x]
    made = table, np.full(2, x[0], object), np.multiply(x, 2, dtype=object), np.cumsum(x, dtype=object)
    return [each.astype(float) for each in made]


def comparing(x):
    products = []
    sorted(x, key=functools.cmp_to_key(lambda a, b: products.append(a * b) or a - b))
    return products


PROGRAMS = named(
    matrix=lambda x: np.asarray(np.asmatrix(x).cumprod()),
    masked_statistics=lambda x: (np.ma.array([*x, 9], mask=[0, 0, 1]).std(), np.log(np.ma.array(x - 1)).data),
    fields=lambda x: [a * record["f1"] for record in np.rec.fromarrays([x, x]) for a, _ in [record]],
    choices=lambda x: (np.array([0, 1]).choose(x, x * x), np.max(x[:1], initial=x[1]), np.complex128(*x)),
    ignored_nan=lambda x: np.nansum((np.array([[1, 2], [np.nan, 1]]) @ x) ** 2),
    **{each.__name__: each for each in (written_through_results, memoized, odd_properties, filled_with_objects)},
    comparing=comparing,
    special_methods=lambda x: (sum(map(Length, x[:1])).feet, math.sin(min(map(Length, x))), Watched(x[1]).area),
    subclass=lambda x: np.asarray(np.sin(x.view(Tagged))),
    masked=lambda x: np.linalg.solve(np.eye(2) + x, np.ma.array(x * x)).filled(),
    hashed=lambda x: x * {hashlib.md5(x.view(Tagged).tobytes()).hexdigest(): 2.0}.popitem()[1],
    records=lambda x: dataclasses.astuple(dataclasses.replace(Point(x[0]), y=x[1] * Unit.DOUBLE.value)),
    functional=lambda x: (functools.reduce(operator.mul, x), *itertools.accumulate(x, math.hypot)),
    text=lambda x: eval("a * b", dict(zip("ab", x))),
    zones=lambda x: [1.5, 2.5, 3.5][int(x[1])] * x[0] ** round(x[1]) + x[1] % 1,
    complex_numbers=lambda x: (abs(complex(*x) ** 1j), np.exp(x * 1j).conj().imag, np.fft.fft(x * x)),
    strides=lambda x: np.lib.stride_tricks.sliding_window_view(np.tile(x * x, 2), 3).prod(1),
    enumerated=lambda x: [value * at for (at,), value in np.ndenumerate(x)],
    **{each.__name__: each for each in (local_class, generators, containers, patterns, exceptions, resized)},
    **{each.__name__: each for each in (objects_in_an_array, wrapped_in_text, with_new_code)},
)


@pytest.mark.parametrize(**PROGRAMS)
def test_a_program(function):
    assert_right(function, [0.7, 1.6])


def test_tangents_have_the_types_of_their_values():
    point = {"single": np.float32([1, 2]), "complex": 1 + 2j, "count": 3}
    gradient = tg.gradient(lambda p: np.sum(p["single"] ** p["count"]) + abs(p["complex"]) ** 2)(point)
    assert gradient["single"].dtype == np.float32
    np.testing.assert_allclose(gradient["single"], [3, 12])
    assert gradient["complex"] == pytest.approx(2 + 4j)


def test_functions_get_their_own_code_back_after_an_error():
    codes = Length.feet.fget.__code__, Length.__init__.__code__
    with pytest.raises(ZeroDivisionError):
        tg.gradient(lambda x: Length(x).feet / 0)(1.0)
    assert (Length.feet.fget.__code__, Length.__init__.__code__) == codes


def test_threads_do_not_disturb_one_another():
    operator, found = tg.gradient(lambda x: sum(Length(x * x).feet for _ in range(300))), {}
    threads = [threading.Thread(target=lambda x=x: found.update({x: operator(x)})) for x in (1.0, 2.0, 3.0)]
    for thread in threads:
        thread.start()
    plain = [Length(0.3048).feet for _ in range(3000)]
    for thread in threads:
        thread.join()
    assert set(plain) == {1.0}
    assert found == pytest.approx({x: 600 * x / 0.3048 for x in (1.0, 2.0, 3.0)})


@dataclasses.dataclass(order=True)
class Event:
    time: float
    rank: int
    weight: float = dataclasses.field(compare=False)


def test_dataclasses_are_ordered_by_their_fields():
    def function(x):
        events = [Event(x[0], 2, x[1]), Event(x[1], 0, 1.0), Event(x[0], 1, 3.0), Event(x[0], 1, x[0])]
        first, _, third, fourth = events
        tests = third <= fourth, third >= fourth, third < fourth, first > third
        return [each.time * each.weight for each in sorted(events)], x[0] * np.array(tests)

    assert_right(function, [0.3, 0.8])


def test_a_cache_that_is_cleared():
    def function(x):
        state = [x[0]]
        scaled = functools.cache(lambda factor: state[0] * factor)
        before, state[0] = scaled(2), x[1] ** 2
        scaled.cache_clear()
        return before + scaled(2)

    assert_right(function, [0.3, 0.8])


def test_two_arrays_over_one_buffer():
    def function(x):
        memory = bytearray(24)
        first, second = np.frombuffer(memory), np.frombuffer(memory)
        first += x
        return second.sum()

    with pytest.raises(tg.DifferentiationError, match="over one buffer"):
        tg.gradient(function)(0.7)
