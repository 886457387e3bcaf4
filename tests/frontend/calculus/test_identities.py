"""Each path to a differentiated object has a copy of it. What could tell that is right, or is refused."""

import contextlib
import warnings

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
        tg.gradient(weighted, 0)(*arguments(2, "beside"))


def test_a_list_that_the_call_has_made():
    def nested(count):
        bodies = [Body(1.0) for _ in range(count)]
        bodies.append(bodies[0])
        return tg.value_with_gradient(growing)(bodies, None)[0]

    with pytest.raises(tg.DifferentiationError, match=r"tied|two paths"):
        tg.compiled(nested)(40)
