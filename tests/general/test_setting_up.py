"""Set-up code that does not compile runs as plain Python, and the rest of its function is compiled."""

import dataclasses
import json
import math
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import interpolate, stats

import tangential as tg
from tangential._general import entry
from tangential._runtime.specializations import Versions

pytestmark = pytest.mark.filterwarnings("ignore:.*general-tier")
POINT = np.array([0.3, 0.8])
SETTINGS = {"gain": 1.0}
theta = 100.0  # a parameter of this name must never be confused with it


@pytest.fixture(autouse=True)
def either_tier(monkeypatch):
    monkeypatch.delenv("TANGENTIAL_TIER")


@dataclasses.dataclass
class Rates:
    birth: float
    death: float


@dataclasses.dataclass
class Tuned:
    rate: float

    @property
    def gain(self):
        return self.rate * SETTINGS["gain"]


def named_fields(theta):
    """The rates come first."""
    birth, death = theta
    rates = Rates(np.exp(birth) * math.pi, death)

    def step(level):
        return level + 0.1 * (rates.birth - rates.death * level)

    table = np.array([(1.0, 2), (3.0, 4)], dtype=[("start", float), ("steps", int)])
    starts, steps = table["start"].copy(), int(table["steps"].sum())
    level, history = starts[1], []
    for _ in range(steps):
        level = step(level)
        history.append(level)
    return sum(history)


def unknown_type(theta):
    scale = json.loads('{"scale": 2.5}')["scale"]
    field = np.zeros(12)
    for at in range(1, 12):
        field[at] = theta[0] * field[at - 1] + math.sin(scale * theta[1])
    return field.sum()


def two_lambdas(theta):
    low, high = (lambda x: x * eval("2")), (lambda x: x**3)
    offset = low(1.0)
    return offset * high(theta[0]) + theta[1]


def fresh_objects(theta):
    class Unused:
        POINT = None

    curve, levels = interpolate.CubicSpline([0, 1, 2, 3], [0, 1, 0, 2]), np.random.default_rng(0).normal(size=12)
    shift = eval("0.5")
    levels[1:] += theta[1] * levels[:-1]
    return curve(theta[0] + shift) + np.sum(levels**2) * POINT[0]


def views(theta):
    field = np.ones(json.loads("8"))
    left, middle = field[:-1], field[1:]
    shift = eval("0.5")
    middle += theta[0] * left + shift
    return np.sum(field**2) * theta[1]


def lazy_view(theta):
    field = np.ones(4)
    steps, scale = enumerate(field[:-1]), eval("2.0")
    for at, previous in steps:
        field[at + 1] = previous * theta[0] * scale
    return field[-1] * theta[1]


def masked_view(theta):
    field = np.zeros(3)
    shown, scale = np.ma.masked_array(field, [0, 1, 0]), eval("2.0")
    field[:] = theta[0] * scale
    return shown.sum() * theta[1]


def evaluated_function(theta):
    cube = eval("lambda x: x**3")
    return cube(theta[0]) * theta[1]


def queried_by_name(theta):
    table, least, column = pd.DataFrame({"mass": [1.0, 2.0, 3.0]}), eval("1.5"), "mass"
    return np.prod(theta) * table.query(f"{column} > @least").mass.sum()


def large_ints(theta):
    seed = eval("12345")
    return theta[0] * theta[1] * ((seed + int(theta[0] > 0)) * 6364136223846793005 % 7)


def bound_on_one_path(theta):
    if eval("False"):
        named_fields = None
    try:
        return named_fields(theta)
    except UnboundLocalError:
        return np.prod(theta)


def rebound_in_a_closure(theta):
    level = 1.0
    read = lambda: level
    eval("0")
    level = theta[0]
    return read() * theta[1]


def read_by_name(theta):
    scale = eval("theta[0]")
    return scale * np.sum(theta)


def read_by_a_computed_name(theta):
    text = "the" + "ta[0]"
    scale = eval(text)
    return scale * np.sum(theta)


def local_class(theta):
    @dataclasses.dataclass
    class State:
        level: float

    state = State(1.0)
    for _ in range(3):
        state.level *= theta[0] + theta[1]
    return state.level


def data_changed_later(theta):
    data = np.array([1.0, 2.0])
    product = theta * data
    data[0] = eval("5.0")
    return np.sum(product * data)


def setting_changed_later(theta):
    SETTINGS["gain"] = 2.0
    gain = Tuned(theta[0]).gain
    SETTINGS["gain"] = eval("3.0")
    return gain * theta[1]


def early_return(theta):
    if eval("False"):
        return 0.0
    return np.prod(theta)


def tail_is_refused(theta):
    shape = eval("3.0")
    return stats.nakagami(shape * theta[0]).logpdf(theta[1])


COMPILED = [named_fields, unknown_type, two_lambdas, fresh_objects]
OTHERS = [bound_on_one_path, rebound_in_a_closure, read_by_name, read_by_a_computed_name, local_class]
OTHERS += [data_changed_later, setting_changed_later, early_return, tail_is_refused]
OTHERS += [views, lazy_view, masked_view, evaluated_function, queried_by_name, large_ints]


@pytest.mark.parametrize("function", COMPILED + OTHERS)
def test_the_gradient_is_right_and_is_compiled_at_most_once(function, monkeypatch):
    steps = 1e-6 * np.eye(2)
    expected = [(function(POINT + step) - function(POINT - step)) / 2e-6 for step in steps]
    operator = tg.value_with_gradient(function)
    with warnings.catch_warnings(record=True, action="always") as caught:
        value, gradient = operator(POINT)
        monkeypatch.delattr(Versions, "_add")
        assert operator(POINT)[1].tolist() == gradient.tolist()
    assert [each.message.code for each in caught] == ["general-tier"]
    np.testing.assert_allclose([value, *gradient], [function(POINT), *expected], 1e-7)


@pytest.mark.parametrize("function", COMPILED)
def test_the_rest_is_compiled(function, monkeypatch):
    assert tg.explain(function, POINT).endswith("the rest: compiled")
    expected = tg.jacobian(function)(POINT)
    monkeypatch.delattr(entry, "call")
    assert tg.jacobian(function)(POINT).tolist() == expected.tolist()


def test_what_is_new_on_each_call_is_not_compiled_for_ever(monkeypatch):
    def function(x):
        marker = eval("object()")
        return x * x if marker else x

    assert [tg.gradient(function)(3.0) for _ in range(12)] == [6.0] * 12
    monkeypatch.delattr(Versions, "_add")
    assert tg.gradient(function)(3.0) == 6.0


def test_a_setting_in_the_point_is_read_before_the_set_up_changes_it():
    def function(point):
        power = point["power"]
        shared["power"] = eval("5")
        return point["base"] ** power

    shared = {"base": 1.5, "power": 2}
    assert tg.gradient(function)(shared)["base"] == 3.0


def test_its_effects_happen_once_in_each_call(tmp_path):
    def function(rates, days=3, *, label="run"):
        with open(tmp_path / "log", "a") as file:
            file.write(label)
        days += eval("1")
        return rates.birth * days - rates.death

    operator = tg.gradient(function)
    assert "foreign call" in tg.explain(operator, Rates(1.0, 2.0))
    assert [operator(Rates(1.0, 2.0)).birth, operator(days=5, label="!", rates=Rates(1.0, 2.0)).birth] == [4.0, 6.0]
    assert (tmp_path / "log").read_text() == "run!"


def test_a_method_with_private_names():
    class Model:
        def __init__(self):
            self.__scale = "2.0"

        def __call__(self, x, y):
            scale = float(self.__scale) * eval("1.5")
            return scale * x * y * len(self.__scale)

    assert tg.gradient(Model(), wrt=("y", "x"))(2.0, 3) == (18.0, 27.0)


def test_a_property_is_read_before_the_set_up_changes_what_it_reads():
    def function(tuned):
        gain = tuned.gain
        SETTINGS["gain"] = eval("3.0")
        return gain

    SETTINGS["gain"] = 2.0
    assert tg.gradient(function)(Tuned(1.0)).rate == 2.0


def test_a_write_to_the_point_by_another_path_is_refused():
    def function(x, same):
        same[0] = same[1] * eval("2.0")
        return np.sum(x)

    point = POINT.copy()
    with pytest.raises(tg.DifferentiationError, match="aliased-write"):
        tg.gradient(function, 0)(point, point)


def test_functions_on_one_line_of_evaluated_text_keep_their_own_source():
    def function(x):
        square, cube = eval("(lambda y: y * y * x**0), (lambda y: y**3)", {"x": x})
        return square(x) + 10 * cube(x)

    assert tg.value_with_gradient(function)(2.0) == (84.0, 124.0)
