"""A deep copy shares what its original shares, and nothing with it."""

import copy
import dataclasses
import functools
import types

import numpy as np
import pytest

import tangential as tg
from support.cpython import assert_gradient_agrees
from support.tiers import assert_right_with_arguments

POINT = np.array([0.1, 0.7])


class Firm:
    def __init__(self):
        self.cash = 1.0


class Worker:
    def __init__(self, firm, tools, mentor):
        self.firm, self.tools, self.mentor, self.wage = firm, tools, mentor, 1.0


def workforce(count=30):
    firms, tools = [Firm() for _ in range(3)], [np.ones(20), np.ones(20)]
    return [Worker(firms[at % 3], tools[at % 2], firms[0] if at % 4 else None) for at in range(count)]


def shared_objects(x, workers):
    copies = copy.deepcopy(workers)
    for worker in copies:
        worker.firm.cash *= 1 + x[0]
    mentored = sum(worker.mentor.cash for worker in copies if worker.mentor is not None)
    return sum(worker.firm.cash for worker in copies + workers) * x[1] + mentored


def shared_arrays(x, workers):
    copies = copy.deepcopy(workers)
    for worker in copies:
        worker.tools *= 1 + x[0]
    return sum(worker.tools[0] for worker in copies + workers) * x[1]


def made_inside(x, workers):
    own = workforce(len(workers))
    own[0].firm.cash, own[1].tools[0] = x[1], x[0]
    return shared_objects(x, own) + shared_arrays(x, own)


def beside_its_list(x, workers):
    copies, first = copy.deepcopy((workers, workers[0]))
    first.wage = x[0]
    return sum(worker.wage for worker in copies) * x[1]


def repeated_rows(x, workers):
    rows, lists = copy.deepcopy(([np.ones(20)] * len(workers), [[1.0, x[1]]] * len(workers)))
    rows[0][0], lists[0][0] = x[0], x[0]
    return sum(row[0] * items[0] * items[1] for row, items in zip(rows, lists))


def views_are_apart(x, workers):
    base = np.ones(40)
    views = copy.deepcopy([base[at : at + 5] for at in range(len(workers))])
    views[1][0] = x[0]
    return sum(view.sum() for view in views) * x[1]


def chosen_by_the_data(x, workers):
    first, second, firm = np.ones(20), np.ones(20), Firm()
    state = types.SimpleNamespace(maybe=firm if x[0] > 0 else None, firm=firm)
    state.chosen, state.first = first if x[0] > 0 else second, first
    state = copy.deepcopy(state)
    state.first[0], state.firm.cash = x[0], x[1]
    return state.chosen[0] * state.maybe.cash * first[0] * firm.cash


@pytest.mark.parametrize(
    "function",
    [shared_objects, shared_arrays, made_inside, beside_its_list, repeated_rows, views_are_apart, chosen_by_the_data],
)
@pytest.mark.parametrize("count", [4, 30])
def test_sharing_is_kept(function, count):
    assert_right_with_arguments(function, POINT, lambda: [workforce(count)])


@pytest.mark.parametrize("count", [2, 20])
def test_arguments_that_share_only_on_a_later_call(count):
    def function(x, arrays):
        copies = copy.deepcopy(arrays)
        copies[0][0] = x
        return copies[-1][0] * x

    gradient, arrays = tg.gradient(function), tuple(np.ones(3) for _ in range(count))
    assert gradient(3.0, arrays) == 1.0
    assert gradient(3.0, (*arrays[:-1], arrays[0])) == 6.0


@dataclasses.dataclass
class Pair:
    first: object
    second: object


class Cached:
    def __init__(self, rate, firm):
        self.rate, self.firm, self.cache = rate, firm, 5.0

    def __getstate__(self):
        state = self.__dict__.copy()
        state["cache"] = 0.0
        return state


class Restored(Cached):
    def __setstate__(self, state):
        self.__dict__.update(state)
        self.cache = 2 * self.rate


class Reduced(Cached):
    def __reduce__(self):
        return Reduced, (3 * self.rate, None)


class Listener:
    def __init__(self, level):
        self.level, self.read = level, self.current

    def current(self):
        return self.level


def by_state(x):
    firm = Firm()
    first, second = copy.deepcopy([Cached(x[0], firm), Restored(x[1], firm)])
    first.firm.cash = x[0]
    return first.cache + first.rate * second.cache * second.firm.cash * firm.cash + copy.copy(second).cache


def of_a_partial(x):
    items, total = copy.deepcopy((original := [x[0]], functools.partial(sum, original)))
    items[0] = x[1] ** 2
    return total() * original[0]


def in_fortran_order(x):
    table = copy.deepcopy((np.arange(6.0) * x[0]).reshape(3, 2).T)
    table.ravel()[1] = 0.0  # writes to a copy
    return table.sum()


def as_dict_by_paths(x):
    fields = dataclasses.asdict(Pair(items := [x[0]], items))
    fields["first"][0] *= x[1]
    inner = dataclasses.astuple(Pair(Pair(x[1], 1.0), Worker(Pair(x[0], 1.0), None, None)))
    return fields["second"][0] * inner[0][0] * inner[1].firm.first


@pytest.mark.parametrize("function", [by_state, of_a_partial, in_fortran_order, as_dict_by_paths])
def test_a_copy_is_made_as_in_python(function):
    assert_gradient_agrees(function, POINT)


def by_reduction(x):
    return copy.deepcopy(Reduced(x[0], None)).rate * x[1]


def of_a_bound_method(x):
    listener = copy.deepcopy(Listener(x[0]))
    listener.level = x[1] ** 2
    return listener.read()


@pytest.mark.parametrize("function", [by_reduction, of_a_bound_method])
def test_what_cannot_be_copied_so_is_refused(function):
    with pytest.raises(tg.DifferentiationError):
        tg.gradient(function, strict=True)(POINT)


def test_a_foreign_object_stays_shared():
    def function(x, pair):
        pair = copy.deepcopy(pair)
        return x[0] * (pair.first.random() - pair.second.random())

    assert_gradient_agrees(function, POINT, Pair(random := np.random.default_rng(0), random))


SECOND_PATHS = {
    "slice": lambda a: (a, a[:]),
    "ravel": lambda a: (a, a.ravel()),
    "rows": lambda a: (lambda square: (square[0], square[0]))(np.outer(a, a)),
    "one view twice": lambda a: (a[:],) * 2,
    "squeeze": lambda a: (a, a.squeeze()),
    "broadcast_arrays": lambda a: (a, np.broadcast_arrays(a, a)[0]),
    "asfortranarray": lambda a: (a, np.asfortranarray(a)),
}


def write_to_first_copy(arrays):
    copies = copy.deepcopy(arrays)
    copies[0][0] = 5.0
    return copies[0] @ copies[1]


@pytest.mark.parametrize("name", SECOND_PATHS)
def test_each_view_gets_a_copy_of_its_own(name):
    paths = SECOND_PATHS[name]
    assert_gradient_agrees(lambda x: write_to_first_copy(paths(2 * x)), POINT)


def views_in_memory(x):
    views = []
    while len(views) < 2 + x[0]:
        views.append(x[:])
    return write_to_first_copy(views)


def chosen_view(x):
    return write_to_first_copy((x, x if x[0] < 0 else x[:]))


@pytest.mark.parametrize("function", [views_in_memory, chosen_view])
def test_views_that_cannot_be_told_apart_are_refused(function):
    with pytest.raises(tg.DifferentiationError, match="two views of the same elements"):
        tg.gradient(function, strict=True)(POINT)
