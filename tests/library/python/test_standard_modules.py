"""Queues, heaps, bisection and statistics."""

import bisect
import heapq
import statistics
from collections import deque

import numpy as np

from support.cpython import differentiated_at, evaluated_at

X = np.random.default_rng(1).uniform(0.5, 2, 21)


@differentiated_at(X, 4)
def test_a_moving_window(x, width):
    window, total = deque([0.0], maxlen=width), 0.0
    for value in x:
        window.append(value)
        total += np.mean(window) * window[0]
    return total


@evaluated_at((X,))
def test_both_ends_of_a_queue(x):
    queue = deque(x[:12], 15)
    queue.extendleft(x[12:])
    queue.rotate(4)
    queue += [queue.popleft(), queue.pop()]
    return queue, len(queue), queue.maxlen


@evaluated_at((X.tolist(),))
def test_a_heap_is_laid_out_as_in_cpython(items):
    heapq.heapify(items)
    heapq.heappush(items, 1.0)
    return heapq.heappop(items), heapq.heappushpop(items, 1.9), heapq.heapreplace(items, 0.1), heapq.nlargest(2, items)


@differentiated_at(X)
def test_bisection_and_statistics(x):
    ordered = []
    for value in x:
        bisect.insort(ordered, value)
    found = ordered[bisect.bisect_left(ordered, 1.0)] * statistics.median(x)
    return found + statistics.stdev(x) * statistics.fmean(ordered[:5]) + statistics.pvariance(ordered)


@evaluated_at((1.5, deque([3.0, 6.0], 2)))
def test_a_deque_keeps_its_bound(x, given):
    own = deque([x, 2 * x], 2)
    copied = own.copy()
    copied.append(0.0)
    given += [x]
    match given:
        case [_, last]:
            return copied, own * 2, own + copied, hasattr(own, "sort"), last
