"""Draws in a loop skip their callbacks, and keep the generator's stream."""

import random
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tangential as tg
from support.numeric import assert_close, slopes
from tangential._frontend.running.draws import Draw


def modern(rng, turn):
    small = rng.normal(size=3) @ rng.random(3) + rng.standard_normal((2, 2))[1, 0]
    return small, rng.standard_normal(), rng.exponential(), rng.laplace(), rng.poisson(turn % 7), rng.integers(-5, 9)


def legacy(rng, turn):
    return rng.randn(), rng.rand(), rng.normal(size=2)[1], rng.exponential(), rng.binomial(turn, 0.3), rng.randn(3)[0]


def standard(rng, turn):
    return rng.random(), rng.gauss(0.0, 2.0), rng.randrange(turn + 1), rng.uniform(1, 2), rng.expovariate(2.0), 0.0


def of_modules(_, turn):
    return np.random.randn(), np.random.rand(), np.random.uniform(), random.random(), np.random.randint(turn + 1), 0.0


def seeded(seed):
    np.random.seed(seed), random.seed(seed)
    return np.random.random.__self__


def table(draw, rng, turns):
    rows = np.empty((turns, 6))
    for turn in range(turns):
        rows[turn] = draw(rng, turn)
    return rows


@pytest.fixture
def callbacks(monkeypatch):
    calls, call = [], Draw.__call__
    monkeypatch.setattr(Draw, "__call__", lambda *given: calls.append(None) or call(*given))
    return calls


@pytest.mark.parametrize(
    ("draw", "make"),
    [
        (modern, np.random.default_rng),
        (modern, lambda seed: np.random.Generator(np.random.MT19937(seed))),
        (legacy, np.random.RandomState),
        (standard, random.Random),
        (of_modules, seeded),
    ],
)
def test_the_stream_is_the_generators(draw, make, callbacks):
    expected, following = table(draw, rng := make(5), 6000), rng.random()
    found = tg.compiled(table)(draw, rng := make(5), 6000)
    np.testing.assert_array_equal(found[:, 1:], expected[:, 1:])
    np.testing.assert_allclose(found[:, 0], expected[:, 0], atol=1e-14)
    assert rng.random() == following
    assert 0 < len(callbacks) < 50


def with_other_calls(turns):
    total = 0.0
    for turn in range(turns):
        rng = np.random.default_rng(turn % 25)
        for step in range(12):
            if step == 7:
                np.random.seed(turn)
                rng.shuffle(np.arange(20))
            total = 0.9 * total + rng.standard_normal() + np.random.rand()
    return total


def test_new_generators_and_other_calls_between_draws():
    np.random.seed(0)
    found = tg.compiled(with_other_calls)(60)
    np.random.seed(0)
    assert found == pytest.approx(with_other_calls(60), 1e-13)


def counts(rng, turns):
    return sum(rng.poisson(50.0 - turn) + rng.random() for turn in range(turns))


def test_a_wrong_argument_raises_at_its_line_and_frees_the_generator():
    ours, theirs = np.random.default_rng(0), np.random.default_rng(0)
    with pytest.raises(ValueError, match="lam < 0") as raised:
        tg.compiled(counts)(ours, 100)
    assert "rng.poisson(50.0 - turn)" in "".join(traceback.format_exception(raised.value))
    counts(theirs, 51)
    found = []
    (thread := threading.Thread(target=lambda: found.append(ours.random()), daemon=True)).start()
    thread.join(20)
    assert found == [theirs.random()]


def test_threads_that_share_generators_lose_no_draw():
    def fill(first, second, turns):
        rows = np.empty((turns, 2))
        for turn in range(turns):
            rows[turn] = first.random(), second.random()
        return rows

    one, other, run = np.random.default_rng(0), np.random.default_rng(1), tg.compiled(fill)
    with ThreadPoolExecutor(2) as pool:
        left, right = pool.map(run, (one, other), (other, one), (40_000, 40_000))
    expected = np.random.default_rng(0).random(80_000)
    np.testing.assert_array_equal(np.sort(np.append(left[:, 0], right[:, 1])), np.sort(expected))


def guarded_walk(x, rng):
    total = 0.0
    for _ in range(20_000):
        total += x[1] * rng.standard_normal() + 0.01 * rng.poisson(2.0)
    return total * (1.0 if x[0] == 0 else np.expm1(x[0]) / x[0])


def test_a_rehearsal_has_the_same_draws():
    x, rng, twin = np.array([0.0, 1.5]), np.random.default_rng(3), np.random.default_rng(3)
    assert_close(tg.gradient(guarded_walk)(x, rng), slopes(lambda x: guarded_walk(x, np.random.default_rng(3)), x))
    guarded_walk(x, twin)
    assert rng.random() == twin.random()
