"""Arguments, closures, decorators and recursion."""

import functools
import math
import sys
from dataclasses import dataclass

import numpy as np
import pytest

import tangential as tg
from support.cpython import assert_gradient_agrees, assert_same_outcome, differentiated_at, evaluated_at
from support.wrappers import doubled

X = np.linspace(0.3, 1.7, 12)


def weigh(a, /, b=2.0, *rest, scale=1.0, **named):
    return scale * (a * b + sum(rest)) + sum(named.values())


@differentiated_at(1.3)
def test_every_kind_of_parameter(x):
    options = {"scale": x, "extra": x**2}
    return weigh(x) + weigh(x, b=x) + weigh(*[x, x], x, 4.0, **options) + functools.partial(weigh, x, scale=x)(3.0)


@doubled
@doubled
def cube(x):
    return x**3


@functools.lru_cache
def weight(k):
    return 1.0 / math.factorial(k)


@differentiated_at(1.3, 9)
def test_decorators(x, count):
    @doubled
    def local(y, power=x):
        return y**power

    return cube(x) + local(x) + sum(weight(k) * x**k for k in range(count))


@differentiated_at(X)
def test_nonlocal_state(x):
    def make(total):
        def add(value):
            nonlocal total
            total = 0.5 * total + value**2
            return total

        return add

    first, second = make(0), make(x[0])
    for value in x:
        first(value)
    return first(0.0) * second(1.0)


def fibonacci(x, n):
    return x if n < 2 else fibonacci(x, n - 1) + x * fibonacci(x, n - 2)


def is_even(x, n):
    return x if n == 0 else 1.1 * is_odd(x * x, n - 1)


def is_odd(x, n):
    return -x if n == 0 else is_even(math.sin(x), n - 1)


@differentiated_at(0.9, 11)
def test_recursion(x, n):
    return fibonacci(x, n) + fibonacci(x, 14) + is_even(x, n)


def pairwise_sum(x):
    if len(x) == 1:
        return x[0] ** 2
    return pairwise_sum(x[: len(x) // 2]) + pairwise_sum(x[len(x) // 2 :])


@differentiated_at(X)
def test_recursion_on_views_and_a_closure(x):
    calls, out = 0, np.zeros(len(x))

    def simpson(a, b, depth):
        nonlocal calls
        calls += 1
        out[depth] += a * x[0]
        middle = (a + b) / 2
        if b - a < 0.13:
            return (b - a) * np.exp(middle * x[1])
        return simpson(a, middle, depth + 1) + simpson(middle, b, depth + 1)

    return pairwise_sum(x) + simpson(0.0, x[-1], 0) * calls + out @ out


@dataclass
class Node:
    value: float
    left: "Node | None" = None
    right: "Node | None" = None


def insert(node, value):
    if node is None:
        return Node(value)
    if value < node.value:
        node.left = insert(node.left, value)
    else:
        node.right = insert(node.right, value)
    return node


def weighted_depth(node, depth=1):
    return (
        0.0
        if node is None
        else depth * node.value**2 + sum(weighted_depth(n, depth + 1) for n in (node.left, node.right))
    )


@differentiated_at(np.random.default_rng(0).uniform(size=15))
def test_a_tree_built_from_the_data(x):
    root = None
    for value in x:
        root = insert(root, value)
    return weighted_depth(root)


@differentiated_at(Node(1.0, Node(2.0, None, Node(0.5)), Node(3.0)))
def test_a_tree_as_the_argument(root):
    return weighted_depth(root)


def merge_sort(items):
    if len(items) < 2:
        return items
    left, right, merged = merge_sort(items[: len(items) // 2]), merge_sort(items[len(items) // 2 :]), []
    while left and right:
        merged.append(left.pop(0) if left[0] < right[0] else right.pop(0))
    return merged + left + right


@evaluated_at((np.random.default_rng(0).uniform(size=25).tolist(),))
def test_recursion_on_lists(items):
    return merge_sort(items)


def backtrack(x, k):
    if x[k] > 1.5:
        raise ValueError(x[k])
    if k % 3:
        return x[k] * backtrack(x, k + 1)
    try:
        return x[k] + backtrack(x, k + 1)
    except ValueError as error:
        if k > 5:
            raise
        return error.args[0] ** 2


@differentiated_at(X, 1)
def test_exceptions_pass_through_a_recursion(x, start):
    try:
        return backtrack(x, start) * backtrack(x, start + 6)
    except (IndexError, ValueError):
        return backtrack(x, start) ** 2


def runaway(x, n):
    return runaway(x, n + 1) * x


def test_runaway_recursion_raises():
    with pytest.raises(RecursionError):
        tg.gradient(runaway)(1.0, 0)
    with pytest.raises(RecursionError):
        tg.gradient(fibonacci)(1.0, 10**7)


@functools.singledispatch
def size(value):
    return 0.0


@size.register
def _(value: float):
    return value * value


@differentiated_at(1.3)
def test_single_dispatch(x):
    return size(x) + size("text")


@pytest.mark.parametrize("place", [0, 1, -1])
def test_a_decorator_may_replace_the_argument_at_any_place(place):
    def doubling(function):
        def wrapper(*arguments):
            changed = list(arguments)
            changed[place] = 2 * changed[place]
            return function(*changed)

        return wrapper

    assert_gradient_agrees(doubling(lambda x, y, z: x * x * y + np.sum(z) * x), 1.5, 2.0, np.ones(3))


@pytest.mark.skipif(sys.version_info < (3, 14), reason="placeholders are new in Python 3.14")
def test_a_partial_fills_its_placeholders_first():
    def weigh(x, y, z=0.0):
        return x + 10 * y + 100 * z

    outside = functools.partial(weigh, functools.Placeholder, 5.0)
    assert_gradient_agrees(lambda x: outside(x, x) * functools.partial(weigh, functools.Placeholder, x)(2.0), 1.5)
    assert_same_outcome(lambda: outside())


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_partial_in_a_class_binds_as_in_this_python():
    class Model:
        count = functools.partial(lambda *given: len(given))

    assert_gradient_agrees(lambda x: x * Model().count(x), 1.5)


@differentiated_at(1.5)
def test_an_inner_function_has_attributes(x):
    def double(y):
        double.calls += 1
        return double.factor * y

    double.calls, double.factor = 0, 2 * x
    return double(double(x)) * double.calls + getattr(double, "offset", 1.0)


@differentiated_at(1.5)
def test_the_records_of_sys_are_constants(x):
    return x * sys.float_info.dig + sys.version_info[0]
