"""Lists, tuples and dicts, whether their lengths are known or not."""

import collections
from dataclasses import dataclass

import numpy as np
import pytest

import tangential as tg
from support.cpython import differentiated_at, evaluated_at

X = np.linspace(0.3, 1.7, 12)
SHUFFLED = np.random.default_rng(1).uniform(0.5, 2, 21)


@differentiated_at(X)
def test_list_grows_and_becomes_an_array(x):
    path = [x[0]]
    for value in x[1:]:
        path.append(0.9 * path[-1] + np.sin(value))
    return np.sum(np.array(path) ** 2) + len(path)


@differentiated_at(X[:3], 30)
def test_list_of_arrays_keeps_each_and_shares_them(x, steps):
    state, copies, same = x.copy(), [], []
    for _ in range(steps):
        state *= 1.0 - 0.01 * state[::-1]
        copies.append(state.copy())
        same.append(state)
    return np.sum(np.array(copies) ** 2) + np.sum(np.stack(same))


@differentiated_at(X)
def test_nested_lists(x):
    n = len(x)
    table = [[0.0] * n for _ in range(n)]
    for i in range(n):
        for j in range(i + 1):
            table[i][j] = x[i] * x[j] + (table[i - 1][j] if i else 0)
    return sum(sum(row) for row in table) + np.trace(np.array(table))


@differentiated_at(X)
def test_repeated_rows_are_one_list(x):
    table = [[0.0] * 2] * len(x)
    for i in range(len(x)):
        table[i][0] += x[i] ** 2
    return table[3][0]


@differentiated_at(SHUFFLED)
def test_stack_and_queue(x):
    stack, total = list(x), 0.0
    while len(stack) > 1:
        top, bottom = stack.pop(), stack.pop(0)
        total += top * bottom
        if top > 1.6:
            stack.insert(1, top / 2)
    return total + sum(stack)


@differentiated_at(SHUFFLED)
def test_slices_and_joins(x):
    items = x.tolist()
    items[2:5] = [items[0] ** 2]
    del items[::7]
    items = items[::-1] + items[:3]
    items += (1.0, x[1])
    items.extend(items)
    items.reverse()
    return sum(k * item for k, item in enumerate(items))


@differentiated_at(SHUFFLED)
def test_sorting(x):
    ranked = sorted(x, reverse=True)
    pairs = [(value, k) for k, value in enumerate(x)]
    pairs.sort(key=lambda pair: abs(pair[0] - 1))
    small = sorted([x[2], x[0], x[1]])
    return sum(k * value for k, value in enumerate(ranked)) + pairs[3][0] * pairs[3][1] + small[0] * small[2] ** 2


@differentiated_at(X)
def test_list_grows_while_it_is_looped_over(x):
    work = [x[-1]]
    for item in work:
        if item > 0.01:
            work.append(item * x[3])
    return sum(work)


@evaluated_at(([3, 1, 2, 1], 1), (list(range(40)), 7))
def test_searching(items, wanted):
    found = items.index(wanted), items.count(wanted), wanted in items, 99 not in items, items == items[:], items < [4]
    items.remove(wanted)
    return found


@differentiated_at(X, 2)
def test_run_time_index_into_a_tuple(x, k):
    weights = (0.5, x[0], 2.0, x[1] ** 2)
    functions = [np.sin, np.cos, lambda v: v * v]
    return sum(weights[i % 4] * functions[(i + k) % 3](x[i]) for i in range(len(x)))


@differentiated_at({"a": 1.5, "b": X, "inner": {"c": 0.2}})
def test_dicts(table):
    state = dict(table, d=2.0)
    state.update(e=table["a"] ** 2)
    for _ in range(len(table["b"])):
        state["d"] += state["a"] * state.get("missing", 0.5)
    doubled = {key: 2 * value for key, value in state.items() if key not in ("inner", "b")}
    doubled.setdefault("f", table["inner"]["c"])
    return sum(doubled.values()) * doubled.pop("f") + np.sum({**table, **doubled}["b"]) + len(doubled)


@differentiated_at(X)
def test_dict_of_growing_lists(x):
    history = {"value": [], "square": []}
    totals = collections.defaultdict(float)
    for value in x:
        history["value"].append(value)
        history["square"].append(value**2)
        totals["large" if value > 1 else "small"] += value
    return np.dot(history["value"], history["square"]) + totals["large"] * totals["small"]


@differentiated_at(X)
def test_dict_with_integer_keys(x):
    scale = {0: x[0], 1: 2.0, 2: x[5]}
    squares = {k: x[k] ** 2 for k in range(12)}
    return sum(scale[k % 3] * x[k] for k in range(len(x))) + squares[11]


@dataclass
class Particle:
    position: np.ndarray
    mass: float


@differentiated_at(X)
def test_list_of_objects_that_change(x):
    particles = [Particle(np.array([value, 1.0]), value) for value in x]
    first = particles[0]
    for a in particles:
        for b in particles:
            if a is not b:
                a.position += 0.01 * b.mass * (b.position - a.position)
        a.mass *= 1.1
    return first.mass + sum(p.position @ p.position for p in particles)


@differentiated_at([Particle(np.array([value, 1.0]), value) for value in SHUFFLED])
def test_long_argument_that_changes(particles):
    for particle in particles:
        particle.mass *= particle.position[0]
        particle.position *= 2
    return sum(particle.mass**2 + particle.position[1] for particle in particles)


@differentiated_at(SHUFFLED.tolist(), list(range(21))[::-1])
def test_long_lists_of_numbers(values, order):
    return sum(values[k] * values[at] for at, k in enumerate(order))


@evaluated_at((X, [], {"n": 0}), (X, [1.0] * 30, {"n": 5}))
def test_arguments_are_written_back(x, log, counts):
    for value in x:
        log.append(value)
        counts["n"] += 1
    counts["last"] = log[-1]
    return log, counts


@evaluated_at((X,))
def test_containers_are_returned(x):
    rows = [(k, x[k], x[k : k + 2], None if k % 2 else "even") for k in range(len(x))]
    return {"rows": rows, "object": Particle(x * 2, 1.0), "set": 3 in {1, 2, 3}}


@differentiated_at(np.linspace(0.1, 2, 300))
def test_a_tuple_of_any_length(x):
    return np.array(tuple(v * v for v in x)).sum()


@differentiated_at(np.linspace(0.1, 2, 300))
def test_unzipping(x):
    a, b = zip(*[(v, v * v) for v in x])
    return np.dot(a, b)


@differentiated_at(X)
def test_removing_while_looping(x):
    L = list(x)
    for v in L:
        if v < 1:
            L.remove(v)
    return sum(k * v for k, v in enumerate(L))


@differentiated_at(X)
def test_an_item_changes_after_it_is_appended(x):
    b = Particle(x, x[0])
    L = []
    for v in x:
        L.append(b)
    b.mass = x[1] ** 2
    return L[4].mass


@differentiated_at(X)
def test_small_arrays_swap_and_alias(x):
    a = x[:3].copy()
    b = np.ones(3)
    for k in range(len(x)):
        c = a if x[k] > 1 else b
        c += x[k]
        a, b = b, a
    return a @ a + 2 * b @ b


@differentiated_at(X)
def test_an_alias_of_a_carried_array(x):
    s = x[:2] * 1
    old = s
    tot = 0.0
    for k in range(len(x)):
        old = s
        if k % 2:
            s = s * x[k]
        s[0] += 1
        tot += old[0] * s[1]
    return tot


@differentiated_at(X)
def test_a_view_outlives_a_rebinding(x):
    s = x[:4].copy()
    v = s[1:3]
    for k in range(len(x)):
        v *= 1.01
        if k == 5:
            s = s + 1
        s[1] += x[k]
    return s.sum() * v.sum()


def test_a_tuple_of_unknown_length_is_not_taken_for_a_list_of_indices():
    def function(x):
        return np.outer(x, x)[tuple(k for k in range(len(x)) if x[k] > 1.5)].sum()

    with pytest.raises(tg.DifferentiationError, match="length of this sequence"):
        tg.gradient(function)(X)


@evaluated_at((X,))
def test_lists_that_stand_for_other_types_keep_those_types(x):
    match tuple(value for value in x if value > 1):
        case list():
            return None
        case tuple() as found:
            return found, collections.deque(x) == list(x), collections.deque(x) == collections.deque(x)


class History(list):
    def __init__(self, items=()):
        self.append(100.0)
        super().__init__(items)


@differentiated_at(X)
def test_initializing_a_list_empties_it_first(x):
    short, long = History([x[0], x[1]]), History(value for value in x if value > 1)
    before = sum(short) * sum(long)
    short.__init__()
    long.__init__([x[2] ** 2])
    return before + sum(short) + sum(long)


@pytest.mark.parametrize(
    "make", [lambda x: collections.deque(x, 2), lambda x: {round(value): value for value in x}, set]
)
def test_initializing_another_container_again_is_refused(make):
    def function(x):
        container = make(x)
        container.__init__()
        return len(container) * x[0]

    with pytest.raises(tg.DifferentiationError, match="`__init__` again") as caught:
        tg.gradient(function)(X)
    assert caught.value.filename == __file__
