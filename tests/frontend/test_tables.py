"""Sets that compiled code makes."""

import numpy as np

from support.agreement import differentiated_at, evaluated_at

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


@differentiated_at(np.linspace(0.3, 1.7, 12))
def test_pairs_as_items(x):
    edges = {(min(k, k * k % 12), max(k, k * k % 12)) for k in range(len(x))}
    return sum(x[i] * x[j] ** 2 for i, j in edges)
