"""Calls whose tapes are far larger than `TANGENTIAL_MEMORY`, beside the same calls with no budget."""

import math
import random
from dataclasses import dataclass, field

import numpy as np
import pytest

import tangential as tg
from tangential._platform.memory import free_on_linux
from tangential._runtime import budget
from tangential._runtime.specializations import Versions

RATE = np.linspace(0.5, 1.5, 500)


def advance(u, rate):
    return u + 0.01 * rate * np.sin(np.roll(u, 1) - u) + 1e-3 * np.cos(u)


def counted(rate, steps):
    u = np.linspace(0, 3, len(rate))
    for _ in range(steps):
        u = advance(u, rate)
    return np.sum(u**2)


def in_place(rate, steps):
    u, scale = np.linspace(0, 3, len(rate)), rate[0]
    for _ in range(steps):
        u[1:-1] += 0.01 * scale * np.tanh(rate[1:-1] * (u[2:] - 2 * u[1:-1] + u[:-2]))
    return np.sum(u**2)


def until(rate, steps):
    u, time = np.linspace(0, 3, len(rate)), 0.0
    while time < steps:
        u, time = advance(u, rate), time + 0.7 + 0.6 * (u[7] > u[8])
    return np.sum(u**2)


def nested(rate, steps):
    u, total = np.linspace(0, 3, len(rate)), 0.0
    for _ in range(steps // 1000):
        for _ in range(1000):
            u = advance(u, rate)
        total += u[3]
    return total


def scalars(rate, steps):
    x, gain = 0.1, rate[0]
    for _ in range(300 * steps):
        x += 1e-5 * math.sin(gain * x + 1)
    return x


def appending(rate, steps):
    u, samples, levels = np.linspace(0, 3, len(rate)), [], []
    for step in range(steps):
        u = advance(u, rate)
        levels.append(u[5])
        if step % 10 == 0:
            samples.append(u[::50].copy())
    return np.sum(np.array(samples) ** 2) + sum(levels)


def keeping_frames(rate, steps):
    frames = [np.linspace(0, 3, len(rate))]
    u = frames[0]
    for step in range(steps):
        u = advance(u, rate) + 1e-3 * frames[-1]
        if step % 300 == 0:
            frames.append(u)
    return sum(np.sum(np.sin(frame)) for frame in frames)


def last_state(rate, steps):
    states = [rate[:3].copy()]
    for _ in range(steps // 3):
        states.append(
            0.9 * states[-1]
            + np.mean(advance(rate * states[-1][0], rate)[:3] * np.sin(rate @ np.cos(rate * states[-1][1])))
        )
    return np.sum(np.array(states))


def ring(rate, steps):
    pair = [np.linspace(0, 3, len(rate)), rate * 1]
    for step in range(steps):
        pair[step % 2] = 0.5 * (advance(pair[0], rate) + pair[1])
    return np.sum(pair[0] * pair[1])


@dataclass
class Sample:
    time: float
    values: np.ndarray


@dataclass
class Simulation:
    u: np.ndarray
    log: list = field(default_factory=list)

    def step(self, rate, time):
        self.u = advance(self.u, rate)
        if time % 50 == 0:
            self.log.append(Sample(time * rate[1], self.u[:20] * 2))


def with_objects(rate, steps):
    simulation = Simulation(np.linspace(0, 3, len(rate)))
    for time in range(steps):
        simulation.step(rate, time)
    return sum(sample.time * sample.values.sum() for sample in simulation.log)


@dataclass
class Patch:
    heat: np.ndarray
    age: float = 0.0


def changing_objects(rate, steps):
    patches = [Patch(np.linspace(0, at, len(rate))) for at in range(steps // 1000)]
    for _ in range(steps // 3):
        for patch in patches:
            patch.heat[:] = advance(patch.heat, rate) + 1e-5 * patch.age * patches[0].heat
            patch.age += 1e-3 * patch.heat[1]
    return sum(patch.age * patch.heat.sum() for patch in patches)


def relinked_afterwards(rate, steps):
    forces, u = [rate * at for at in range(steps // 1000)], np.linspace(0, 3, len(rate))
    for step in range(steps):
        u = advance(u, forces[step % len(forces)])
    forces[1] = u * 2
    return np.sum(forces[1] * forces[2])


def all_pairs(rate, steps):
    return np.log(np.sum(np.exp(np.sin(np.arange(steps)[:, None] * 1e-3 * rate))))


@pytest.fixture
def overflows(monkeypatch):
    """The level of thrift at which each attempt has run out of memory."""
    levels, original = [], Versions.call_in_less
    monkeypatch.setattr(Versions, "call_in_less", lambda *given: levels.append(given[0].thrift) or original(*given))
    return levels


@pytest.mark.parametrize(
    "function",
    [
        counted,
        in_place,
        until,
        nested,
        scalars,
        appending,
        keeping_frames,
        last_state,
        ring,
        with_objects,
        changing_objects,
        relinked_afterwards,
    ],
)
def test_the_bits_are_those_without_a_budget(function, monkeypatch, overflows):
    value, gradient = tg.value_with_gradient(function)(RATE, 3000)
    assert not overflows
    monkeypatch.setenv("TANGENTIAL_MEMORY", "1.5MB")
    for _ in range(2):
        found = tg.value_with_gradient(function)(RATE, 3000)
        assert found[0] == value
        # Copies of objects may overlap for all that LLVM knows, so it vectorizes other loops.
        np.testing.assert_allclose(found[1], gradient, 1e-13 if function is changing_objects else 0)
    assert overflows.count(0) == 1


@pytest.mark.parametrize("function", [counted, until])
def test_a_tighter_budget_takes_more_levels(function, monkeypatch, overflows):
    expected = tg.gradient(function)(RATE, 3000)
    monkeypatch.setenv("TANGENTIAL_MEMORY", "400kB")
    np.testing.assert_array_equal(tg.gradient(function)(RATE, 3000), expected)
    assert len(overflows) > 1


@pytest.mark.parametrize(
    "call",
    [
        lambda: tg.gradient(all_pairs)(RATE, 3000),
        lambda: tg.pullback(counted)(RATE, 3000)(2.0),
        lambda: tg.hessian_vector_product(counted)(RATE, RATE, 1000),
        lambda: tg.vmap(tg.gradient(counted), (0, None))(np.array([RATE, RATE**2]), 1500),
    ],
    ids=["one expression", "pullback", "second order", "vmap"],
)
def test_other_operators(call, monkeypatch, overflows):
    expected = call()
    monkeypatch.setenv("TANGENTIAL_MEMORY", "3MB")
    np.testing.assert_allclose(call(), expected, 1e-11)
    assert overflows


@dataclass
class Counter:
    calls: int = 0


def noisy(rate, u, numbers, counter, log):
    counter.calls += 1
    log.append(1)
    for step in range(3000):
        u[:] = advance(u, rate) + 1e-3 * numbers.normal() + 1e-3 * random.random()
        if step % 100 == 0:
            print(step, numbers.integers(1000))
    return np.sum(u**2)


def test_effects_happen_once(monkeypatch, capsys, overflows):
    def outcome():
        random.seed(0)
        given = np.zeros(len(RATE)), np.random.default_rng(0), Counter(), []
        gradient = tg.gradient(noisy)(RATE, *given)
        return gradient.tolist(), given[0].tolist(), given[1].random(), random.random(), *given[2:], capsys.readouterr()

    expected = outcome()
    monkeypatch.setenv("TANGENTIAL_MEMORY", "2MB")
    assert outcome() == expected == outcome()
    assert overflows


def test_an_awkward_point_is_still_mended(monkeypatch, overflows):
    def guarded(x):
        return counted(RATE * (math.expm1(x) / x if x else 1.0), 2000)

    expected = tg.gradient(guarded)(0.0)
    monkeypatch.setenv("TANGENTIAL_MEMORY", "1.5MB")
    assert tg.gradient(guarded)(0.0) == pytest.approx(expected) != 0
    assert overflows


def test_what_cannot_fit_names_its_loop(monkeypatch):
    monkeypatch.setenv("TANGENTIAL_MEMORY", "30kB")
    place = f"test_budget.py:{counted.__code__.co_firstlineno + 2} in counted"
    with pytest.raises(MemoryError, match=f"the loop at .*{place} needs more than the 0.03 MB that TANGENTIAL_MEMORY"):
        tg.gradient(counted)(RATE, 3000)
    with pytest.raises(MemoryError, match=f"{place} .* cannot be checkpointed: .*Jacobian"):
        tg.differential(counted)(RATE, 3000)
    assert tg.compiled(counted)(np.ones(100_000), 2) == pytest.approx(counted(np.ones(100_000), 2))


@pytest.mark.parametrize(("text", "size"), [("200MB", 2e8), (" 1.5 gib", 1.5 * 2**30), ("64k", 64e3), ("1000", 1e3)])
def test_sizes(text, size, monkeypatch):
    monkeypatch.setenv("TANGENTIAL_MEMORY", text)
    assert 0.85 * size < budget.limit() <= size


@pytest.mark.parametrize("text", ["lots", "0", "-1MB", "5 MBs"])
def test_a_size_that_is_not_one(text, monkeypatch):
    monkeypatch.setenv("TANGENTIAL_MEMORY", text)
    with pytest.raises(ValueError, match=r"TANGENTIAL_MEMORY is .* such as 200MB"):
        tg.gradient(counted)(RATE, 3000)


@pytest.mark.parametrize(
    ("groups", "files", "free"),
    [
        ("0::/", {"memory.max": "max", "memory.current": "5"}, 1024_000),
        (
            "0::/job/step",
            {"job/memory.max": "900", "job/memory.current": "500", "job/memory.stat": "inactive_file 7"},
            407,
        ),
        (
            "3:cpu:/\n2:memory:/box",
            {"memory/memory.limit_in_bytes": "900", "memory/memory.usage_in_bytes": "1", "memory/memory.stat": "rss 1"},
            899,
        ),
    ],
)
def test_a_containers_limit_counts(groups, files, free, tmp_path):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/meminfo": "MemAvailable: 1000 kB", "proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert free_on_linux(tmp_path) == free


def test_the_default_follows_what_is_free(monkeypatch, overflows):
    expected = tg.gradient(counted)(RATE, 3000)
    monkeypatch.setattr(budget, "free_memory", lambda: 3_000_000)
    monkeypatch.setattr(budget, "_free", 0)
    monkeypatch.setattr(budget, "_next_look", 0.0)
    np.testing.assert_array_equal(tg.gradient(counted)(RATE, 3000), expected)
    assert overflows == [0]
