"""Each path to a differentiated object has a copy of it. What could tell that is right, or is refused."""

import contextlib
import dataclasses
import warnings

import numpy as np
import pytest

import tangential as tg


class Body:
    def __init__(self, mass):
        self.mass = mass


def beside_the_sun(bodies, sun):
    return sum(bodies[0].mass for turn in range(100) if bodies[turn % len(bodies)] is sun) + bodies[1].mass


def pairs(bodies, _):
    return sum(one.mass * other.mass for one in bodies for other in bodies if one is not other)


def weighted(bodies, sun):
    weights = {sun: 3.0}
    return sum(body.mass * weights.get(body, 1.0) for body in bodies)


def growing(bodies, _):
    for turn in range(100):
        bodies[turn % len(bodies)].mass *= 1.01
    return bodies[0].mass


def in_a_loop(bodies, sun):
    total = 0.0
    for turn in range(2000):
        if bodies[turn % len(bodies)] is not sun:
            total += bodies[1].mass
    return total


def arguments(count, sharing):
    bodies = [Body(1.0 + at) for at in range(count)]
    return bodies + bodies[:1] * (sharing == "twice"), bodies[0] if sharing == "beside" else Body(1.0)


@pytest.mark.parametrize("function", [beside_the_sun, pairs, weighted, growing])
@pytest.mark.parametrize("count", [2, 40])
def test_compiled_code(function, count):
    operator = tg.value_with_gradient(function, 0)
    assert operator(*arguments(count, "none"))[0] == pytest.approx(function(*arguments(count, "none")))
    for sharing in "beside", "twice":
        with contextlib.suppress(tg.DifferentiationError):
            assert operator(*arguments(count, sharing))[0] == pytest.approx(function(*arguments(count, sharing)))


@pytest.mark.parametrize("function", [in_a_loop, pairs])
@pytest.mark.parametrize("sharing", ["beside", "twice"])
def test_by_default_the_general_tier_tells_them_apart(function, sharing, monkeypatch):
    monkeypatch.delenv("TANGENTIAL_TIER")
    with warnings.catch_warnings(action="ignore"):
        value, _ = tg.value_with_gradient(function, 0)(*arguments(40, sharing))
    assert value == pytest.approx(function(*arguments(40, sharing)))


def test_a_container_cannot_look_for_one_in_the_general_tier(monkeypatch):
    monkeypatch.setenv("TANGENTIAL_TIER", "general")
    with pytest.raises(tg.DifferentiationError, match="looks for it in a container"):
        tg.gradient(lambda bodies, sun: bodies[1].mass * (sun in set(bodies)), 0)(*arguments(2, "beside"))


def test_a_list_that_the_call_has_made():
    def nested(count):
        bodies = [Body(1.0) for _ in range(count)]
        bodies.append(bodies[0])
        return tg.value_with_gradient(growing)(bodies, None)[0]

    with pytest.raises(tg.DifferentiationError, match=r"tied|two paths"):
        tg.compiled(nested)(40)


class Cache:
    def __init__(self):
        self.last, self.energy = None, 0.0

    def by_object(self, value):
        if value is not self.last:
            self.last, self.energy = value, np.sum(getattr(value, "mass", value) ** 2)
        return self.energy

    def by_number(self, value):
        if id(value) != self.last:
            self.last, self.energy = id(value), np.sum(getattr(value, "mass", value) ** 2)
        return self.energy


@pytest.mark.parametrize("method", ["by_object", "by_number"])
@pytest.mark.parametrize("value", [Body(2.0), np.array([2.0]), np.array([2.0, 0.0, 0.0])[::2]])
def test_a_cache_that_knows_the_argument(method, value, monkeypatch):
    monkeypatch.delenv("TANGENTIAL_TIER")
    energy = getattr(Cache(), method)
    for _ in range(3):  # only the first finds it empty
        with warnings.catch_warnings(action="ignore"):
            slope = tg.gradient(energy)(value)
        assert np.sum(getattr(slope, "mass", slope)) == pytest.approx(4.0)
        assert energy(value) == 4.0


@pytest.mark.parametrize(
    "function",
    [
        lambda weights: np.sum(weights[0] ** 2 if weights[0] is weights[1] else weights[0]),
        lambda weights: sum(np.sum(each**2) for each in {id(each): each for each in weights}.values()),
    ],
)
def test_tied_arrays_are_one_in_the_general_tier(function, monkeypatch):
    monkeypatch.setenv("TANGENTIAL_TIER", "general")
    value, slopes = tg.value_with_gradient(function)([np.array([1.0, 2.0])] * 2)
    assert (value, sum(slopes).tolist()) == (5.0, [2.0, 4.0])


@dataclasses.dataclass(frozen=True)
class Settings:
    mass: float


def by_asking(body, cache):
    if body not in cache:
        cache[body] = body.mass**2
    return cache[body]


def by_trying(body, cache):
    try:
        return cache[body, "energy"]
    except KeyError:
        cache[body, "energy"] = energy = body.mass**2
        return energy


def by_default(body, cache):
    return cache.setdefault(body, body.mass**2)


def by_helpers(body, cache):
    def find():
        return cache.get(body)

    def keep(energy):
        cache[body] = energy
        return energy

    return find() or keep(body.mass**2)


def by_keys(body, cache):
    return cache[body] if body in cache.keys() else by_default(body, cache)


@pytest.mark.parametrize("function", [by_asking, by_trying, by_default, by_helpers, by_keys])
@pytest.mark.parametrize("cls", [Body, Settings])
@pytest.mark.parametrize("others", [0, 50])
def test_a_dict_of_earlier_results(function, cls, others, monkeypatch):
    monkeypatch.delenv("TANGENTIAL_TIER")
    body, cache = cls(2.0), {}
    for each in (body, *(cls(3.0 + at) for at in range(others))):
        function(each, cache)
    with warnings.catch_warnings(action="ignore"):
        assert tg.gradient(function, 0)(body, cache).mass == pytest.approx(4.0)


@pytest.mark.parametrize("tier", ["compiled", "general"])
def test_a_table_whose_keys_are_differentiated(tier, monkeypatch):
    monkeypatch.setenv("TANGENTIAL_TIER", tier)
    body = Body(2.0)
    value, slope = tg.value_with_gradient(lambda body, table: table[body] * body.mass, 0)(body, {body: 3.0})
    assert (value, slope.mass) == (6.0, 3.0)


def test_a_table_that_lacks_some_of_the_tied_objects(monkeypatch):
    def loaded(bodies, loads):
        return sum(loads.get(body, 1.0) * body.mass for body in bodies)

    monkeypatch.delenv("TANGENTIAL_TIER")
    one, other = Body(2.0), Body(5.0)
    with warnings.catch_warnings(action="ignore"):
        value, slopes = tg.value_with_gradient(loaded, 0)([one, other, one, other], {one: 3.0})
    assert (value, [each.mass for each in slopes]) == (22.0, [3.0, 1.0, 3.0, 1.0])
