"""Something that a function depends on changes between two calls, and the second call follows it."""

import abc
import collections
import dataclasses
import enum
import importlib
import sys
import types
import typing

import numpy as np
import pandas as pd
import pytest
import scipy.io
from scipy.integrate import solve_ivp

import tangential as tg
from support.cpython import assert_gradient_agrees
from tangential._runtime import compiling


class Species:
    scale = 1.0

    def __init__(self, mass):
        self.mass, self.scale = mass, 2.0

    def __mul__(self, amount):
        return self.mass * amount


@dataclasses.dataclass(frozen=True)
class Named:
    name: str
    mass: float = dataclasses.field(compare=False)


def assert_follows(function, change):
    before = function(1.3)
    assert_gradient_agrees(function, 1.3)
    change()
    assert function(1.3) != before
    assert_gradient_agrees(function, 1.3)


def test_an_event_becomes_terminal():
    def lands(_, state):
        return state[0]

    def speed(gravity):
        return solve_ivp(lambda _, y: [y[1], -gravity], (0, 3), [1.0, 0.0], events=lands, rtol=1e-9).y[1, -1]

    assert_follows(speed, lambda: setattr(lands, "terminal", True))


USES_OF_KEYS = {
    "items": lambda amounts, water: sum(each.mass * amount for each, amount in amounts.items()),
    "looked up": lambda amounts, water: sum(each * amounts[each] for each in amounts),
    "copied": lambda amounts, water: sum(each.mass * n for each, n in {key: amounts[key] for key in amounts}.items()),
    "compared": lambda amounts, water: sum(each.mass for each in dict(amounts) if each is water),
    "by another path": lambda amounts, water: water.mass * amounts[water],
    "in a set": lambda amounts, water: sum(each.mass for each in set(amounts)),
}


@pytest.mark.parametrize("name", USES_OF_KEYS)
def test_a_field_of_a_key(name):
    water, use = Species(2.0), USES_OF_KEYS[name]
    amounts = {Species(7.0): 0.5, water: 3.0}
    assert_follows(lambda x: x * use(amounts, water), lambda: setattr(water, "mass", 5.0))


def test_a_key_is_replaced_by_an_equal_one():
    tables = [{(Named("water", 2.0), 0): 3.0}]

    def total(x):
        return sum(key[0].mass * tables[0][key] * x for key in tables[0])

    assert_follows(total, lambda: tables.__setitem__(0, {(Named("water", 5.0), 0): 3.0}))


def test_a_field_of_a_member_of_a_frozenset():
    kinds = frozenset([salt := Species(2.0)])
    assert_follows(lambda x: sum(each.mass * x for each in kinds), lambda: setattr(salt, "mass", 5.0))


def test_an_equal_frozenset_is_read_anew_and_compiles_nothing(monkeypatch):
    gradient = tg.gradient(lambda x, bonds: sum(each.mass * x for pair in bonds for each in pair), 0)
    assert gradient(1.0, {frozenset([Named("a", 1.0), Named("b", 2.0)]): None}) == 3.0
    monkeypatch.delattr(compiling, "make_version")
    assert gradient(1.0, {frozenset([Named("b", 4.0), Named("a", 3.0)]): None}) == 7.0


@pytest.mark.parametrize("name", ["of a member", "of the class", "a method", "a property"])
def test_an_enum(name):
    gains = [1.0]

    class Material(enum.Enum):
        STEEL = 2.0

        def __init__(self, modulus):
            self.modulus = modulus

        def doubled(self):
            return 2 * self.value

        @enum.property
        def gain(self):
            return gains[0]

    Material.margin, steel = 1.5, Material.STEEL
    change = {
        "of a member": lambda: setattr(steel, "modulus", 5.0),
        "of the class": lambda: setattr(Material, "margin", 5.0),
        "a method": lambda: setattr(Material, "doubled", lambda self: 7.0),
        "a property": lambda: gains.__setitem__(0, 5.0),
    }[name]
    assert_follows(lambda x: x * steel.modulus * Material.margin * steel.doubled() * steel.gain, change)


@pytest.mark.parametrize("by", ["name", "key", "identity", "equality", "membership"])
def test_closures_with_one_code(by):
    def power(name, exponent):
        def law(x):
            return x**exponent

        law.__name__ = name
        return law

    laws = square, cube = power("square", 2.0), power("cube", 3.0)
    weights, chosen = {"square": 2.0, "cube": 5.0, square: 2.0, cube: 5.0}, [cube]
    special = frozenset([square])

    def weighted(x):
        law = chosen[0]
        if by == "identity":
            return law(x) * (2.0 if law is laws[0] else 5.0)
        if by in ("equality", "membership"):
            return law(x) * (2.0 if (law == laws[0] if by == "equality" else law in special) else 5.0)
        return law(x) * weights[law.__name__ if by == "name" else law]

    assert_follows(weighted, lambda: chosen.__setitem__(0, square))


def test_an_instance_of_a_subclass_of_list_gains_an_attribute(monkeypatch):
    class Signal(list):
        gain = 1.0

    monkeypatch.delenv("TANGENTIAL_TIER")
    signal = Signal([2.0])
    with pytest.warns(tg.DifferentiationWarning):
        assert_follows(lambda x: x * signal.gain * signal[0], lambda: setattr(signal, "gain", 3.0))


def test_a_member_becomes_a_property(monkeypatch):
    water = Species(2.0)
    assert_follows(lambda x: x * water.scale, lambda: monkeypatch.setattr(Species, "scale", property(lambda _: 5.0)))


@pytest.mark.parametrize("name", ["defaults", "field", "code"])
def test_a_class_is_reloaded_in_place(name):
    def law(x):
        return 2 * x

    class Point(typing.NamedTuple):
        weight: float = 2.0

    @dataclasses.dataclass
    class Model:
        rule: object = law

    change = {
        "defaults": lambda: setattr(Point.__new__, "__defaults__", (5.0,)),
        "field": lambda: setattr(Point, "weight", 5.0),
        "code": lambda: setattr(law, "__code__", (lambda x: x * x).__code__),
    }[name]
    assert_follows(lambda x: Point().weight * Model().rule(x), change)


def test_a_class_is_registered():
    class Heavy(abc.ABC):  # noqa: B024
        pass

    water = Species(2.0)
    assert_follows(lambda x: x * (5.0 if isinstance(water, Heavy) else 2.0), lambda: Heavy.register(Species))


def test_a_class_is_formatted(monkeypatch):
    text = "{0.scale}"
    assert_follows(lambda x: x * float(text.format(Species)), lambda: monkeypatch.setattr(Species, "scale", 5.0))


def test_a_file_is_written_again(tmp_path):
    path = str(tmp_path / "matrix.mtx")
    scipy.io.mmwrite(path, np.ones((2, 2)))
    assert_follows(lambda x: x * scipy.io.mminfo(path)[0], lambda: scipy.io.mmwrite(path, np.ones((5, 2))))


def test_an_import_inside_the_function(tmp_path, monkeypatch):
    def gain(x):
        try:
            from settings_of_a_site import GAIN
        except ImportError:
            return 2.0 * x
        return GAIN * x

    def write(text):
        (tmp_path / "settings_of_a_site.py").write_text(text, "utf-8")
        importlib.invalidate_caches()
        sys.modules.pop("settings_of_a_site", None)

    monkeypatch.syspath_prepend(tmp_path)
    assert_follows(gain, lambda: write("GAIN = 5.0"))
    assert_follows(gain, lambda: write("GAIN = 7.125"))
    del sys.modules["settings_of_a_site"]


def test_a_dict_that_holds_the_fields_of_an_object():
    settings = types.SimpleNamespace(gain=1.0)

    def function(x, table):
        settings.gain = 5.0
        return table["gain"] * x

    assert tg.gradient(function, 0)(1.0, {"gain": 1.0}) == 1.0
    with pytest.raises(tg.DifferentiationError, match="two paths"):
        tg.gradient(function, 0)(1.0, vars(settings))


def by_attribute(x, frame):
    return (frame.y * x * (frame.w if hasattr(frame, "w") else 1.0)).sum()


def by_attribute_of_a_selection(x, frame):
    return frame.y.to_numpy().sum() * x * (2.0 if hasattr(frame[frame.y > 0], "w") else 1.0)


def by_key(x, frame):
    try:
        weights = frame["w"].to_numpy()
    except KeyError:
        weights = np.ones(2)
    return frame["y"].to_numpy() @ weights * x


@pytest.mark.parametrize("function", [by_attribute, by_attribute_of_a_selection, by_key])
def test_a_frame_gains_a_column(function):
    for columns in {}, {"w": [3.0, 4.0]}, {}:
        assert_gradient_agrees(function, 1.3, pd.DataFrame({"y": [1.0, 2.0], **columns}))


def test_a_selection_loses_a_column():
    def function(x, frame):
        return x * (2.0 if hasattr(frame.dropna(), "w") else 3.0)

    for columns in {"w": [3.0, 4.0]}, {}:
        assert_gradient_agrees(function, 1.3, pd.DataFrame({"y": [1.0, 2.0], **columns}))


def test_a_column_is_not_cast_to_an_earlier_dtype():
    def chosen(x, frame):
        return x * np.array([1.0, 10.0, 100.0])[frame.dropna().y.to_numpy()].sum()

    for column in [1, 0, 1], [True, False, True]:
        assert_gradient_agrees(chosen, 1.3, pd.DataFrame({"y": column}))


def test_a_foreign_result_has_another_type_for_other_data(capsys):
    def misfit(x, frame, totals, queue):
        print("once")
        totals[0] += queue.pop()
        later = frame[frame["time"] > 0]
        return np.sum((later["level"].to_numpy() - x * later["time"].to_numpy()) ** 2)

    gradient = tg.gradient(misfit, 0)
    for levels in [1, 2, 3], [1, 2.5, 3], [1, 2, 3], [1, 2.5, 3.5]:
        frame, totals, queue = (
            pd.DataFrame({"time": [0, 1, 2], "level": levels}),
            np.zeros(1),
            collections.deque([1, 2]),
        )
        assert gradient(1.0, frame, totals, queue) == -2 * (levels[1] - 1) - 4 * (levels[2] - 2)
        assert (totals[0], list(queue), capsys.readouterr().out) == (2, [1], "once\n")


@pytest.mark.parametrize("tier", ["compiled", "general"])
def test_the_defaults_of_a_function_that_has_a_rule(tier, monkeypatch):
    def scaled(x, factor=2.0, *, offset=1.0):
        return (factor + offset) * x

    @tg.derivative(of=scaled, wrt="x")
    def _(x, factor=2.0, *, offset=1.0):
        return tg.ValueWithDifferential(scaled(x, factor, offset=offset), lambda change: (factor + offset) * change)

    monkeypatch.setenv("TANGENTIAL_TIER", tier)
    both = tg.value_with_gradient(lambda x: scaled(x))
    assert both(2.0) == (6.0, 3.0)
    scaled.__defaults__, scaled.__kwdefaults__ = (5.0,), {"offset": 2.0}
    assert both(2.0) == (14.0, 7.0)


def test_a_part_of_a_key_changes_its_class():
    def weighted(x, weights):
        return x * sum(weight * (1 + isinstance(key[0], float)) for key, weight in weights.items())

    for first in 1, 1.0:
        assert_gradient_agrees(weighted, 1.3, {(first, 2): 3.0})


def test_the_keys_of_groups_change_their_class():
    def total(x, frame):
        return sum(x * part.y.sum() * (1 + isinstance(key, bool | np.bool_)) for key, part in frame.groupby("k"))

    for keys in [0, 1, 1], [False, True, True]:
        assert_gradient_agrees(total, 1.3, pd.DataFrame({"k": keys, "y": [1.0, 2.0, 3.0]}))
