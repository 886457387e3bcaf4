"""A field's old arrays may hold its new ones, but never so that a program can tell."""

import copy
import weakref
from dataclasses import dataclass

import numpy as np
import pytest

import tangential as tg
from support.agreement import assert_alike


@dataclass
class Pair:
    fast: np.ndarray
    slow: list


class State:
    def __init__(self, size):
        line = np.linspace(0.1, 1.0, size)
        self.u, self.v, self.grid = line.copy(), line**2, np.outer(line, np.cos(line)) / size
        self.pair = Pair(line + 1, [line + 2, line.astype(np.float32)])
        self.rate = 0.5


def decay(s):
    s.pair = Pair(0.9 * s.pair.fast + s.u, [s.rate * each + 1 for each in s.pair.slow])


def returned(s):
    decay(s)
    return s.pair.slow


def old_returned(s):
    old = s.pair
    decay(s)
    return old


def old_view_returned(s):
    old, s.u = s.u, s.u * 0.5
    return old[1:]


def old_read_afterwards(s):
    old, s.u = s.u, np.sin(s.u)
    return np.sum(np.cumsum(s.u) * old[::-1])


def old_kept(s):
    s.v, s.u = s.u, 2 * s.u - s.v


def crossed(s):
    s.u, s.v = s.u + s.v, s.u - s.v


def swapped(s):
    s.u, s.v = s.v * 1.5, s.u * 0.5


def reversal(s):
    s.u = s.u[::-1] + 1


def rolled(s):
    s.u = np.roll(s.u, 1) - np.roll(s.u, -1) + s.u


def first_element(s):
    s.u = s.u / s.u[0] + 1


def centred(s):
    s.u = s.u - s.u.mean() + s.v


def product(s):
    s.u, s.grid = s.grid @ s.u, s.grid @ s.grid + s.grid


def transposed(s):
    s.grid = s.grid.T + 1


def transposed_view(s):
    s.grid = (s.grid + 1).T


def first_row(s):
    s.grid = s.grid * s.grid[0] + s.grid[:, :1]


def shrinking(s):
    s.u = (s.u + 1)[:-1]


def growing(s):
    s.u = np.append(s.u * 2, 1.0)


def written_again(s):
    old, s.u = s.u, s.u + 1
    s.u[0] = old[-1]
    s.u[1:] += old[:-1]


def recurrence(s):
    new = np.empty_like(s.u)
    for index in range(len(new)):
        new[index] = s.u[index] + s.u[index - 1]
    s.u = new


def tied(s):
    s.u = s.v = s.u + s.v


def differentiated(s):
    s.u = s.u - 0.1 * tg.gradient(lambda u: np.sum((s.grid @ u) ** 2))(s.u)


STEPS = [
    *(decay, returned, old_returned, old_view_returned, old_read_afterwards, old_kept, crossed, swapped, reversal),
    *(rolled, first_element, centred, product, transposed, transposed_view, first_row, shrinking, growing),
    *(written_again, recurrence, tied, differentiated),
]


@pytest.mark.parametrize("size", [5, 40])
@pytest.mark.parametrize("step", STEPS)
def test_steps_agree_with_python(step, size):
    ours, theirs = State(size), State(size)
    for _ in range(3):
        assert_alike([tg.compiled(step)(ours), ours], [step(theirs), theirs])


def address(state):
    return state.pair.fast.ctypes.data


@pytest.mark.parametrize("size", [3, 40])
@pytest.mark.parametrize("step", [decay, returned])
def test_arrays_that_nothing_else_holds_are_used_again(step, size):
    state = State(size)
    tg.compiled(step)(state)
    before = address(state)
    tg.compiled(step)(state)
    assert address(state) == before


HOLDS = {
    "object": lambda s: s.pair,
    "attributes": lambda s: vars(s.pair),
    "list": lambda s: s.pair.slow,
    "array": lambda s: s.pair.fast,
    "item": lambda s: s.pair.slow[1],
    "view": lambda s: s.pair.fast[2:],
    "buffer": lambda s: np.asarray(memoryview(s.pair.fast)),
    "shallow copy": copy.copy,
}


@pytest.mark.parametrize("step", [decay, returned])
@pytest.mark.parametrize("hold", HOLDS)
def test_what_the_caller_holds_keeps_its_values(hold, step):
    ours, theirs = State(40), State(40)
    for run, state in ((tg.compiled(step), ours), (step, theirs)):
        run(state), run(state)
    held = HOLDS[hold](ours), HOLDS[hold](theirs)
    tg.compiled(step)(ours), step(theirs)
    assert_alike([held[0], ours], [held[1], theirs])


def test_two_results_that_share_a_buffer_are_left_alone():
    state = State(40)
    state.u, other = tg.compiled(lambda u: ((w := u + 1), w[:]))(state.u)
    expected = other.copy()
    tg.compiled(centred)(state)
    np.testing.assert_array_equal(other, expected)


@pytest.mark.parametrize("hold", ["object", "array"])
def test_weak_references_die(hold):
    state = State(40)
    tg.compiled(decay)(state)
    reference = weakref.ref(HOLDS[hold](state))
    tg.compiled(decay)(state)
    assert reference() is None


def test_a_call_that_raises_leaves_the_old_value():
    def step(s):
        new = s.u * 2
        if np.cumsum(new)[-1] > 60:
            raise ValueError("too large")
        s.u = new

    state = State(40)
    tg.compiled(step)(state)
    with pytest.raises(ValueError, match="too large"):
        tg.compiled(step)(state)
    np.testing.assert_array_equal(state.u, 2 * State(40).u)


def test_foreign_code_may_keep_the_old_value():
    state, kept = State(40), []
    stash = eval("lambda: kept.append(state.u)", {"kept": kept, "state": state})

    def step(s):
        stash()
        s.u = s.u * 2

    for _ in range(3):
        tg.compiled(step)(state)
    np.testing.assert_array_equal(kept, np.outer([1, 2, 4], State(40).u))
