"""A call that is examined still has the effects of one plain call, and an idle doubt costs one run of the value."""

import ctypes
import math
import random
from dataclasses import dataclass

import numpy as np
import pytest

import tangential as tg
from support.limits import assert_close, assert_right
from support.system import C_LIBRARY
from tangential._findings import Rehearsal
from tangential._runtime.rehearsals import Rehearser
from tangential.manifolds import Rotation, Sphere


def relative(x):
    return 1.0 if x == 0.0 else math.expm1(x) / x


@dataclass
class Solver:
    guess: float
    history: list
    calls: int = 0

    def root(self, a):
        self.calls += 1
        while abs(self.guess**2 - a) > 1e-12:
            self.guess = (self.guess + a / self.guess) / 2
            self.history.append(self.guess)
            print("turn")
        print("done")
        return self.guess


def test_objects_and_prints(capsys):
    solver = Solver(2.0, [0.0])
    assert tg.gradient(solver.root)(4.0) == 0.25
    assert (solver, capsys.readouterr().out) == (Solver(2.0, [0.0], 1), "done\n")


SCRATCH = np.ones(30)


def test_arrays_are_written_once():
    def scaled(x, state, rows):
        state *= 2
        SCRATCH[:] += 1
        for row in rows:
            row += 1
        x[1] += 1
        return relative(x[0]) * state[0] * SCRATCH[0] * rows[-1][0] * x[1]

    x, state, rows = np.zeros(2), np.ones(30), [np.ones(3) for _ in range(100)]
    assert_close(tg.gradient(scaled)(x, state, rows), [4.0, 8.0])
    assert x.tolist() == [0, 1]
    assert {*state, *SCRATCH, *np.ravel(rows)} == {2.0}


def test_an_array_that_only_might_be_written_is_left_alone():
    def scale(array, depth):
        array[0] *= 2
        return array[0] if depth == 0 else scale(array, depth - 1)

    def scaled(x, other, depth):
        return scale(other, depth) * relative(x[0])

    x, other = np.zeros(20), np.ones(20)
    assert_close(tg.gradient(scaled)(x, other, 1)[0], 2.0)
    assert (x.any(), other[0]) == (False, 4.0)


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState, random.Random])
def test_draws_are_made_once(make):
    def noisy(x, generator):
        return sum(relative(x) * generator.random() for _ in range(5))

    ours, theirs = make(3), make(3)
    assert_close(tg.gradient(noisy)(0.0, ours), noisy(0.0, theirs) / 2)
    assert ours.random() == theirs.random()


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_many_draws_are_made_again_from_the_same_state(make):
    def noisy(x, generator):
        return sum(relative(x) * generator.normal(size=5000).sum() * generator.random() for _ in range(12))

    ours, theirs = make(3), make(3)
    assert_close(tg.gradient(noisy)(0.0, ours), noisy(0.0, theirs) / 2)
    assert ours.random() == theirs.random()


def test_what_foreign_code_wrote_is_written_again():
    def shuffled(x, generator):
        weights = np.arange(30.0)
        generator.shuffle(weights)
        return relative(x) * weights[0]

    assert_close(tg.gradient(shuffled)(0.0, np.random.default_rng(1)), shuffled(0.0, np.random.default_rng(1)) / 2)


def test_a_draw_that_only_the_points_nearby_make():
    def noisy(x, generator):
        return 0.0 if x == 0 else x * generator.random()

    def noisier(x, generator):
        return noisy(x, generator) + x * generator.random()

    generator, first = np.random.default_rng(0), np.random.default_rng(0).random()
    assert_close(tg.gradient(noisy)(0.0, generator), first)
    assert generator.random() == first
    with pytest.raises(tg.DifferentiationError, match="singular-point") as caught:
        tg.gradient(noisier)(0.0, generator)
    assert caught.value.lineno == noisy.__code__.co_firstlineno + 1


@pytest.mark.parametrize("start", [[0.0, 0.0], [1.0, 2.0]])
def test_a_loop_that_needs_more_draws_than_it_made(start):
    def kaczmarz(b):
        a, x = np.array([[2.0, 1.0], [1.0, 3.0]]), np.zeros(2)
        while np.linalg.norm(a @ x - b) > 1e-13:
            row = int(2 * np.random.random())
            x = x + (b[row] - a[row] @ x) / (a[row] @ a[row]) * a[row]
        return x[0]

    np.random.seed(0)
    kaczmarz(np.array(start))
    following = np.random.random()
    np.random.seed(0)
    assert_close(tg.gradient(kaczmarz)(np.array(start)), [0.6, -0.2])
    assert np.random.random() == following


def test_a_function_with_a_rule_runs_again():
    sine = ctypes.CDLL(C_LIBRARY).sin
    sine.argtypes, sine.restype = [ctypes.c_double], ctypes.c_double

    @tg.derivative(of=sine)
    def sine_rule(x: float):
        return tg.ValueWithDifferential(sine(x), lambda dx: math.cos(x) * dx)

    assert_close(tg.hessian(lambda x: 1.0 if x == 0 else sine(x) / x)(0.0), -1 / 3)


def test_a_function_that_is_defined_at_one_point_alone():
    def exact(x):
        if x != 1.0:
            raise ValueError("only at one")
        return x if x == 1.0 else 0.0

    assert tg.gradient(exact)(1.0) == 1.0


def test_a_checkpointed_loop():
    def chain(x):
        state = np.ones(20)
        for _ in tg.checkpointed(range(50)):
            state = state * relative(x)
        return state[0]

    assert_close(tg.gradient(chain)(0.0), 25.0)


@pytest.fixture
def rehearsed(monkeypatch):
    kinds, run = [], Rehearser.run
    monkeypatch.setattr(Rehearser, "run", lambda self, kind, **rest: kinds.append(kind) or run(self, kind, **rest))
    return kinds


def fall(drag):
    velocity, height = np.zeros(2), 0.0
    for _ in range(100):
        speed = np.linalg.norm(velocity)
        if speed > 1e-12:
            velocity -= 0.01 * drag * speed * velocity
        velocity[1] -= 0.0981
        height += 0.01 * velocity[1] + max(velocity[0], 0.0)
    return height


def roll(friction):
    place, speed = 0.0, 1.0
    for _ in range(2000):
        speed = speed * (1 - friction) if abs(speed) > 1e-9 else 0.0
        place += speed
    return place


def potential(places):
    distances = np.sqrt(np.sum((places[:, None] - places) ** 2, -1))
    return np.sum(np.where(distances > 0, np.exp(-distances), 0.0))


def cold_start(rate):
    x = 0.0
    while abs(rate * math.cos(x) - x) > 1e-13:
        x = rate * math.cos(x)
    return x


PLACES = np.random.default_rng(0).normal(size=(12, 2))


def test_a_time_of_coming_to_rest_that_drifts_is_no_doubt(rehearsed):
    for most in (3, 1):
        rehearsed.clear()
        assert_close(tg.gradient(lambda friction: roll(friction))(0.02), -2500.0, 1e-6)
        assert rehearsed == [Rehearsal.VALUES] * most


def test_a_choice_by_a_finished_gradient_is_no_doubt(rehearsed):
    def descend(x):
        for _ in range(100):
            slope = tg.gradient(lambda y: math.cosh(y - 1))(x)
            if abs(slope) < 1e-12:
                break
            x -= slope
        return x

    assert tg.compiled(descend)(0.5) == pytest.approx(1.0)
    assert rehearsed == []


def test_the_series_in_a_manifolds_move_is_no_doubt(rehearsed):
    tg.gradient(lambda turn, sphere: turn(sphere.point)[0], wrt=tg.ALL)(Rotation(), Sphere(np.array([0.0, 0.6, 0.8])))
    assert rehearsed == []


@pytest.mark.parametrize("clamp", [np.maximum, max, lambda a, b: np.where(a > b, a, b)])
def test_a_root_at_the_edge_of_a_clamp_is_still_examined(clamp, rehearsed):
    assert_close(tg.gradient(lambda x: x + np.cos(np.sqrt(clamp(x * x - 1e-17, 0.0))))(0.0), 1.0)
    assert rehearsed


@pytest.mark.parametrize(
    ("function", "point", "most"),
    [
        (relative, 0.3, 0),
        (lambda x: np.sum(np.exp(-np.linalg.norm(x[:, None] - x, axis=-1))), PLACES, 0),
        (lambda x: np.sum(np.maximum(x, 0.0) * x) + max(x[0], 0.0) ** 3, np.zeros(3), 0),
        (lambda x: np.sum(np.sqrt(np.maximum(x, 0.0) * x[0] ** 2 / 3)), PLACES.ravel(), 0),
        (lambda x: np.sum(np.clip(x, 0.0, 1.0) ** 0.7 + np.sqrt(np.where(x < 0, 0.0, x))), PLACES.ravel(), 0),
        (lambda x: sum(math.sqrt(max(item, 0.0)) + max(0.0, item) ** 0.5 for item in x), PLACES.ravel(), 0),
        (fall, 0.1, 1),
        (roll, 0.2, 1),
        (potential, PLACES, 1),
        (cold_start, 0.9, 1),
    ],
)
def test_harmless_guards_are_silent_and_cheap(function, point, most, rehearsed):
    assert_right(function, point, tolerance=1e-3 if np.all(point == 0) else 1e-6)
    assert rehearsed == [Rehearsal.VALUES] * len(rehearsed)
    assert len(rehearsed) <= most
