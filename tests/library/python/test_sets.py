import dataclasses

import numpy as np

from support.cpython import differentiated_at, evaluated_at

X = np.linspace(0.3, 1.7, 12)
NUMBERS = np.random.default_rng(0).integers(-40, 40, 200)


@evaluated_at((NUMBERS,))
def test_items_come_and_go(numbers):
    seen, sizes = {0}, []
    for k, number in enumerate(numbers):
        if number in seen and k % 3 == 0:
            seen.remove(number)
        else:
            seen.add(number)
        sizes.append(len(seen))
    return sizes, sorted(seen), seen, isinstance(seen, set)


@evaluated_at((3,), (11,))
def test_algebra(n):
    evens, small = {2 * k for k in range(n)}, set(range(7))
    return evens & small, evens <= small, list(small)


@differentiated_at(X)
def test_pairs_as_items(x):
    edges = {(min(k, k * k % 12), max(k, k * k % 12)) for k in range(len(x))}
    return sum(x[i] * x[j] ** 2 for i, j in edges)


@evaluated_at((2,))
def test_a_frozen_set_does_not_change(n):
    frozen = grown = frozenset({n, n + 1})
    grown |= {n + 5}
    return frozen, grown, isinstance(grown, set), type({n} | frozen) is set, hasattr(frozen, "add")


@evaluated_at((2,))
def test_updates_with_many_operands(n):
    items = set(range(4 * n))
    items.difference_update({0}, [1])
    items.intersection_update(range(7), range(3, 9))
    items.symmetric_difference_update([3, 20, 20])
    return items, items.intersection({4, 5}, [5, 20])


@evaluated_at(({2, 3},))
def test_an_operator_changes_the_callers_set(items):
    alias = items
    alias |= {7}
    return len(items)


class Near:
    def __init__(self, number):
        self.number = number

    def __eq__(self, other):
        return abs(self.number - other.number) < 0.5

    def __hash__(self):
        return hash(self.number)


@dataclasses.dataclass(frozen=True)
class Labelled:
    item: object
    label: int = dataclasses.field(default=0, compare=False, hash=True)


@dataclasses.dataclass(frozen=True)
class Boxed:
    item: object


@evaluated_at((X,))
def test_equal_items_whose_hashes_differ(x):
    items = [Near(x[0]), Near(x[1]), Near(x[0])]
    labelled = {Labelled(1, int(number)) for number in x}
    return len(set(items)), len({(1, item) for item in items}), len(set(map(Boxed, items))), len(labelled)
