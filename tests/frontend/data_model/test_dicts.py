"""Each kind of dict against CPython: with known keys, with keys that depend on the data, and as an argument."""

import copy
import json
from collections import Counter, OrderedDict, UserDict, defaultdict

import numpy as np
import pytest

import tangential as tg
from support.cpython import assert_gradient_agrees, assert_value_agrees, differentiated_at, evaluated_at

X = np.linspace(0.3, 1.7, 12)


class Doubling(dict):
    def __init__(self, first, second):
        super().__init__({0: first, 1: second})

    def __setitem__(self, key, value):
        super().__setitem__(key, 2 * value)


def described(value):
    """With the classes, factories and orders that `==` overlooks."""
    if isinstance(value, dict):
        return type(value), getattr(value, "default_factory", None), described(list(value.items()))
    return (type(value), [described(item) for item in value]) if isinstance(value, list | tuple) else value


def known_keys(make):
    def build(x, n, given):
        d = make()
        d.update({0: x, 1: 2 * x})
        return d

    return build


def computed_keys(make):
    def build(x, n, given):
        d = make()
        for k in range(n):
            d[k + n - 2] = (k + 1) * x
        return d

    return build


def as_given(x, n, given):
    return given


EMPTY = {"dict": dict, "OrderedDict": OrderedDict, "defaultdict": lambda: defaultdict(float)}
KINDS = {
    **{f"{name}-known": (known_keys(make), None) for name, make in EMPTY.items()},
    **{f"{name}-computed": (computed_keys(make), None) for name, make in EMPTY.items()},
    **{f"{name}-given": (as_given, known_keys(make)(3.0, 2, None)) for name, make in EMPTY.items()},
    "Counter-given": (as_given, Counter({0: 3.0, 1: 6.0})),
    "subclass-made": (lambda x, n, given: Doubling(x, 2 * x), None),
    "subclass-given": (as_given, Doubling(3.0, 6.0)),
}


def reflect(d, x):
    classes = isinstance(d, OrderedDict), isinstance(d, defaultdict), type(d) is dict, d.__class__ is type(d)
    match d:
        case {0: first, **rest}:
            return classes, hasattr(d, "move_to_end"), hasattr(d, "default_factory"), hasattr(d, "count"), first, rest


def compare(d, x):
    reordered, keys = OrderedDict({1: 6.0, 0: 3.0}), d.keys()
    views = keys == {0, 1}, keys != reordered.keys(), keys < {0, 1, 2}, d.items() == reordered.items()
    return d == reordered, d == dict(reordered), views, keys - reordered.keys(), keys.isdisjoint([5])


def combine(d, x):
    return d | {5: x}, {5: x} | d, {**d, 0: 1.0}, d.copy(), dict.copy(d), dict.get(d, 1)


def rearrange(d, x):
    try:
        absent = d.pop(9)
    except KeyError:
        absent = None
    return absent, d.pop(0), d.setdefault(0, x), d.setdefault(4, x), d.popitem(), d


def change_while_reading(d, x):
    seen = []
    for value in d.values():
        d[1] += value
        seen.append(value)
    d |= {0: 1.0}
    return seen, d


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("use", [reflect, compare, combine, rearrange, change_while_reading])
def test_a_dict_behaves_as_its_own_class(kind, use):
    build, given = KINDS[kind]

    def function(x, n, given):
        return use(build(x, n, given), x)

    def outcome(run):
        own = copy.copy(given) if type(given) is not Doubling else Doubling(3.0, 6.0)
        return described((run(3.0, 2, own), own))

    assert outcome(tg.compiled(function)) == outcome(function)


@differentiated_at({"a": 0.5, "b": 1.5, "c": 2.0})
def test_flow_through_a_graph_in_order(sources):
    amounts, following = dict(sources), {"a": "b", "b": "c"}
    for name, amount in amounts.items():
        if name in following:
            amounts[following[name]] += amount**2
    return amounts["c"]


@differentiated_at(X)
def test_a_cache_of_the_most_recent(x):
    cache, total = OrderedDict(), 0.0
    for k in range(20 * len(x)):
        key = k * k % 11
        if key in cache:
            cache.move_to_end(key, last=k % 7 > 0)
        else:
            cache[key] = x[key] * k
            if len(cache) > 4:
                total += cache.popitem(last=k % 5 == 0)[1]
    return total + sum(k * value for k, value in enumerate(cache.values()))


@evaluated_at((OrderedDict(a=1.0, b=2.0, c=3.0),))
def test_moving_keys_of_the_callers_dict(d):
    d.move_to_end("a")
    d.move_to_end("c", last=False)
    return list(d.values())


@evaluated_at((Counter(a=1, b=2),))
def test_a_write_to_a_counter_does_not_add(counts):
    counts["a"] += 1
    del counts["absent"]


@evaluated_at((UserDict(a=1.0, b=2.0),))
def test_a_dict_from_any_mapping(mapping):
    return dict(mapping), {**mapping, "b": 0.0}


@pytest.mark.parametrize("duplicate", [dict, dict.copy, copy.deepcopy, lambda d: {**d}, lambda d: d | {}])
def test_a_copy_keeps_an_order_that_depends_on_the_data(duplicate):
    def function(x):
        d = {}
        if x > 1:
            d["a"], d["b"] = 1.0, x
        else:
            d["b"], d["a"] = x * x, 2.0
        return x + next(iter(duplicate(d).values()))

    for x in (0.5, 1.5):
        assert_gradient_agrees(function, x)


def test_each_row_has_its_own_order():
    def firsts(rows):
        return [next(iter(row.values())) for row in rows]

    forward, backward = {"a": 1.0, "b": 2.0}, {"b": 3.0, "a": 4.0}
    for rows in ([forward], [backward], [forward, backward]):
        assert_value_agrees(firsts, [dict(row) for row in rows * 40])


def test_a_subclass_that_runs_in_python_names_its_base():
    class Named(OrderedDict):
        pass

    with pytest.raises(tg.DifferentiationError, match="base class `OrderedDict` runs in Python"):
        tg.gradient(lambda x: float(Named(a=x)["a"]))(1.0)


def filled_in_either_order(x, d):
    if x > 0:
        d["a"], d["b"] = x, 2 * x
    else:
        d["b"], d["a"] = x, 3 * x
    return d


@pytest.mark.parametrize(
    "function",
    [
        lambda x: filled_in_either_order(x, {}),
        lambda x: [filled_in_either_order(x * k, {}) for k in range(-3, 60)],
        lambda x: json.dumps(filled_in_either_order(x, {})),
    ],
)
def test_python_gets_the_keys_in_the_order_that_the_data_gave(function):
    for x in (0.5, -0.5):
        assert described(tg.compiled(function)(x)) == described(function(x))


def test_the_callers_dict_is_not_filled_in_an_assumed_order():
    with pytest.raises(tg.DifferentiationError, match="order of this dict's keys"):
        tg.compiled(filled_in_either_order)(-0.5, {})


@pytest.mark.parametrize("width", [0, 1, 3])
@pytest.mark.parametrize("spread", [3, 10**6, 2**62])
def test_many_keys_of_ints_are_searched(width, spread):
    def function(weights, wanted):
        return sum(weights.get(key, 0.25) * (at + 1) for at, key in enumerate(wanted))

    numbers = np.random.default_rng(0).integers(-spread - 20, spread + 20, (90, max(width, 1)))
    numbers[60:, -1] = numbers[:30, -1] + 1
    numbers[-2:, 0] = np.iinfo(np.int64).min, np.iinfo(np.int64).max
    keys = [tuple(row) if width else row[0] for row in numbers.tolist()]
    weights = {key: float(at) for at, key in enumerate(keys[:40])}
    value, gradient = tg.value_with_gradient(function, 0)(weights, keys)
    assert value == function(weights, keys)
    assert gradient == {key: sum(at + 1 for at, other in enumerate(keys) if other == key) for key in weights}
