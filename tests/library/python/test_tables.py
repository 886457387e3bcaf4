"""Dicts whose keys depend on the data."""

import collections
import math
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

from support.cpython import differentiated_at, evaluated_at

X = np.linspace(0.3, 1.7, 12)
NUMBERS = np.random.default_rng(0).integers(-40, 40, 200)


@differentiated_at(X)
def test_order_of_keys_depends_on_the_data(x):
    d = {}
    if x[0] > 1:
        d["a"] = 1.0
        d["b"] = x[1]
    else:
        d["b"] = x[2]
        d["a"] = 2.0
    return sum(k * v for k, v in enumerate(d.values()))


@differentiated_at(np.linspace(0.1, 2, 300))
def test_computed_keys(x):
    d = {}
    for k in range(len(x)):
        d[k] = x[k] ** 2 + d.get(k - 1, 0.0) * 0.5
    return d[len(x) - 1]


@differentiated_at(X)
def test_cell_lists(x):
    cells = {}
    for i, v in enumerate(x):
        cells.setdefault((math.floor(v), math.floor(2 * v)), []).append(i)
    return sum(x[i] * x[j] for members in cells.values() for i in members for j in members)


@differentiated_at(X)
def test_keys_that_may_be_absent(x):
    d = collections.defaultdict(list)
    for v in x:
        d["hi" if v > 1 else "lo"].append(v)
    return sum(np.mean(v) ** 2 for v in d.values())


@differentiated_at(X)
def test_a_memo(x):
    memo = {}

    def f(n):
        if n not in memo:
            memo[n] = x[0] if n < 2 else f(n - 1) * 0.5 + f(n - 2) * x[1]
        return memo[n]

    return f(len(x) * 2)


@evaluated_at((NUMBERS,))
def test_a_table_comes_back_as_a_dict(numbers):
    counts = {}
    for number in numbers:
        counts[number] = counts.get(number, 0) + 1
        if counts[number] == 3:
            del counts[number]
    return counts, list(counts.items())[:3], isinstance(counts, dict), len(counts)


@dataclass(frozen=True)
class Cell:
    row: int
    depth: float
    label: str = field(default="", compare=False)


@evaluated_at((NUMBERS,))
def test_dataclasses_and_fractions_as_keys(numbers):
    by_cell, by_fraction = {}, {}
    for number in numbers:
        cell = Cell(int(number) % 5, number % 3 / 4, "odd" if number % 2 else "even")
        by_cell[cell] = by_cell.get(cell, 0) + 1
        by_fraction[float(number) / 8] = by_fraction.get(float(number) / 8, 0) + 1
    return list(by_cell.values()), by_cell[Cell(1, 0)], by_fraction, [by_fraction.get(whole) for whole in range(-3, 3)]


@differentiated_at(X)
def test_equal_keys_of_different_classes(x):
    sides, powers = {}, {position * 2**59: x[position] for position in range(len(x))}
    for value in x:
        sides[value > 1] = sides.get(value > 1, 0.0) + value
    return sides[True] * sides[0] * sides[1 + 0j] * powers[2.0**62]


@dataclass
class Unhashable:
    number: int


@evaluated_at((3,))
def test_an_unhashable_key(count):
    try:
        return len({Unhashable(number): 1.0 for number in range(count)})
    except TypeError:
        return -1


@dataclass
class Node:
    number: int

    __hash__ = object.__hash__


@evaluated_at((3,), (40,))
def test_keys_that_hash_in_their_own_way(count):
    pairs = {frozenset((at % 4, at * 3 % 5)): at for at in range(count)}
    halves = {Fraction(at % 4, 2): at for at in range(count)}
    return len(pairs), halves[1], len({Node(at % 2): at for at in range(count)})


@evaluated_at(({Fraction(at): 1.0 for at in range(40)}, 1), ({np.float32(at / 10): 1.0 for at in range(40)}, 10))
def test_given_keys_of_other_classes(table, divisor):
    return sum(table.get(at / divisor, 0.0) for at in range(len(table)))
